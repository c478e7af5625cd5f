import { type Checkpoint, namesOf } from '../../protocol/files.js';
import type { PackReader } from './packs.js';
import { type Node, type Ref, refOf } from './tree.js';

const MAX_LINKS = 8;

export interface Found {
  /** In bytes, like a name. */
  path: string;
  node: Node;
}

/** Every node of a checkpoint in order, a folder before its contents. With `after`, only those past that path. */
export function walk(packs: PackReader, checkpoint: Checkpoint, after = ''): AsyncGenerator<Found> {
  return walkFolder(packs, refOf(checkpoint), '', namesOf(after));
}

async function* walkFolder(
  packs: PackReader,
  ref: Ref | undefined,
  prefix: string,
  after: string[],
): AsyncGenerator<Found> {
  const [from = '', ...deeper] = after;
  for (const [name, node] of await packs.listing(ref)) {
    if (name < from) continue;
    const path = prefix + name;
    if (name !== from) yield { path, node };
    if (node.kind === 'folder') yield* walkFolder(packs, node.ref, `${path}/`, name === from ? deeper : []);
  }
}

/** The node at a path, given in bytes. Links are not followed. */
export async function lookUp(packs: PackReader, checkpoint: Checkpoint, path: string): Promise<Node | undefined> {
  let ref = refOf(checkpoint);
  let node: Node | undefined;
  for (const name of namesOf(path)) {
    node = (await packs.listing(ref)).get(name);
    ref = node?.kind === 'folder' ? node.ref : undefined;
  }
  return node;
}

/** The same, following links as long as they stay in the workspace. */
export async function resolve(packs: PackReader, checkpoint: Checkpoint, path: string): Promise<Node | undefined> {
  const [ahead, trail]: [string[], Node[]] = [namesOf(path), []];
  for (let links = 0, name = ahead.shift(); name !== undefined; name = ahead.shift()) {
    const here = trail.at(-1);
    if (here && here.kind !== 'folder') return undefined;
    if (name === '..') {
      if (!trail.pop()) return undefined;
      continue;
    }
    const node = (await packs.listing(here?.ref ?? refOf(checkpoint))).get(name);
    if (!node || (node.kind === 'link' && (++links > MAX_LINKS || /^\/(?!workspace\/)/.test(node.target))))
      return undefined;
    if (node.kind !== 'link') trail.push(node);
    else {
      if (node.target.startsWith('/')) trail.length = 0;
      ahead.unshift(...namesOf(node.target.replace(/^\/workspace/, '')));
    }
  }
  return trail.at(-1);
}
