import type { Checkpoint } from '../../protocol/files.js';
import type { Blobs } from '../ports/blobs.js';
import type { Saved } from './editor.js';
import { PackReader, PackWriter } from './packs.js';
import { checkpointOf, checkTotals, type Listing, type Node, type Ref, refOf, sameNode, toText } from './tree.js';

/** Brings what `theirs` changed since `base` into `ours`. Where both changed a path, ours stays, and the path is a conflict. */
export async function merge(
  blobs: Blobs,
  base: Checkpoint,
  ours: Checkpoint,
  theirs: Checkpoint,
): Promise<Saved & { conflicts: string[] }> {
  const conflicts: string[] = [];
  if (theirs === base || ours === base) return { checkpoint: theirs === base ? ours : theirs, blobs: [], conflicts };
  const [reader, writer] = [new PackReader(blobs), new PackWriter(blobs)];
  const inside = (node?: Node): Ref | undefined => (node?.kind === 'folder' ? node.ref : undefined);

  async function listing(prefix: string, ...refs: (Ref | undefined)[]): Promise<Listing> {
    const [old, mine, other] = await Promise.all(refs.map((ref) => reader.listing(ref)));
    const merged: Listing = new Map();
    for (const name of [...new Set([...(mine?.keys() ?? []), ...(other?.keys() ?? [])])].sort()) {
      const chosen = await node(prefix + name, old?.get(name), mine?.get(name), other?.get(name));
      if (chosen) merged.set(name, chosen);
    }
    return merged;
  }

  async function node(path: string, old?: Node, mine?: Node, other?: Node): Promise<Node | undefined> {
    if (sameNode(old, other) || sameNode(mine, other)) return mine;
    if (sameNode(old, mine)) return other;
    if (mine?.kind !== 'folder' || other?.kind !== 'folder') {
      conflicts.push(toText(path));
      return mine;
    }
    const mode = old?.kind === 'folder' && old.mode === mine.mode ? other.mode : mine.mode;
    return writer.addFolder(await listing(`${path}/`, inside(old), mine.ref, other.ref), mode);
  }

  const root = await writer.addFolder(await listing('', refOf(base), refOf(ours), refOf(theirs)), 0o755);
  checkTotals(root);
  const written = await writer.finish();
  return { checkpoint: checkpointOf(root), blobs: written, conflicts };
}
