import { type Saved, TreeEditor } from '../../core/workspace/editor.js';
import { PackReader, PackWriter } from '../../core/workspace/packs.js';
import { toBytes, toText } from '../../core/workspace/tree.js';
import { lookUp, walk } from '../../core/workspace/walk.js';
import { sleep } from '../../lib/time.js';
import { type Page, type PageQuery, pageOf } from '../../protocol/common.js';
import { ApiError, notFound } from '../../protocol/errors.js';
import { draft } from '../../protocol/events.js';
import { type Checkpoint, type FileInfo, namesOf, pathFault } from '../../protocol/files.js';
import { LIMITS } from '../../protocol/limits.js';
import type { PlatformParts } from '../parts.js';
import { lock, requireIdle, type Sessions } from '../sessions.js';
import { bounded } from './bounded.js';
import { patchBetween } from './patch.js';
import { readTar } from './read-tar.js';
import { writeTar } from './write-tar.js';

const MAX_TRIES = 200;

/** A session's files, as of any event. It reads checkpoints, so it needs no worker and no disk. */
export class Files {
  constructor(
    private readonly parts: PlatformParts,
    private readonly sessions: Sessions,
  ) {}

  async list(
    tenant: string,
    session: string,
    { at, limit, cursor = '' }: PageQuery & { at?: number },
  ): Promise<Page<FileInfo>> {
    const checkpoint = await this.checkpointAt(tenant, session, at);
    const found: FileInfo[] = [];
    for await (const { path, node } of walk(
      this.packs(tenant),
      checkpoint,
      Buffer.from(cursor, 'base64url').toString('latin1'),
    )) {
      if (node.kind === 'folder') continue;
      const file =
        node.kind === 'file'
          ? { path, size: node.size }
          : { path, size: node.target.length, target: toText(node.target) };
      if (found.push(file) > limit) break;
    }
    const page = pageOf(found, limit, ({ path }) => Buffer.from(path, 'latin1').toString('base64url'));
    return { ...page, data: page.data.map((file) => ({ ...file, path: toText(file.path) })) };
  }

  /** A link is not followed: its content is its target, as in git. */
  async read(
    tenant: string,
    session: string,
    path: string,
    at?: number,
  ): Promise<{ size: number; content: AsyncIterable<Buffer> | Buffer[] }> {
    const packs = this.packs(tenant);
    const node = await lookUp(packs, await this.checkpointAt(tenant, session, at), checked(path));
    if (node?.kind === 'link') return { size: node.target.length, content: [Buffer.from(node.target, 'latin1')] };
    return node?.kind === 'file' ? { size: node.size, content: packs.content(node) } : notFound('file', path);
  }

  async write(tenant: string, session: string, path: string, content: AsyncIterable<Buffer>): Promise<FileInfo> {
    const blobs = this.parts.store.blobs.of(tenant);
    const name = checked(path);
    await this.requireWritable(tenant, session);
    const writer = new PackWriter(blobs);
    const file = await writer.addFile(
      bounded(content, LIMITS.fileBytes, `${JSON.stringify(path)} is over the limit of 100 MiB for a file.`),
      0o644,
    );
    const contents = await writer.finish();
    await this.change(tenant, session, async (base) => {
      const editor = await TreeEditor.open(blobs, base);
      const old = await editor.leafAt(name);
      await editor.set(name, old?.kind === 'file' ? { ...file, mode: old.mode } : file);
      const saved = await editor.save();
      return { ...saved, blobs: [...contents, ...saved.blobs] };
    });
    return { path: namesOf(path).join('/'), size: file.size };
  }

  /** Removes a file, a link, or a folder with all that is in it. */
  remove(tenant: string, session: string, path: string): Promise<void> {
    return this.change(tenant, session, async (base) => {
      if (!(await lookUp(this.packs(tenant), base, checked(path)))) notFound('file', path);
      const editor = await TreeEditor.open(this.parts.store.blobs.of(tenant), base);
      await editor.remove(toBytes(path));
      return editor.save();
    });
  }

  async tar(tenant: string, session: string, at?: number): Promise<AsyncIterable<Buffer>> {
    return writeTar(this.packs(tenant), await this.checkpointAt(tenant, session, at));
  }

  /** Replaces the whole workspace with an archive's contents. */
  async replace(tenant: string, session: string, archive: AsyncIterable<Buffer>): Promise<void> {
    await this.requireWritable(tenant, session);
    const saved = await readTar(this.parts.store.blobs.of(tenant), archive);
    await this.change(tenant, session, async () => saved);
  }

  async diff(tenant: string, session: string, from = 1, to?: number): Promise<AsyncIterable<Buffer>> {
    const before = await this.checkpointAt(tenant, session, from, 'from');
    return patchBetween(this.packs(tenant), before, await this.checkpointAt(tenant, session, to, 'to'));
  }

  private packs(tenant: string): PackReader {
    return new PackReader(this.parts.store.blobs.of(tenant));
  }

  private async checkpointAt(tenant: string, session: string, at?: number, param?: string): Promise<Checkpoint> {
    return this.parts.store.events.checkpointAt(tenant, session, await this.sessions.seq(tenant, session, at, param));
  }

  /** Before an upload is read, so that its sender hears early. It is checked again under the lock. */
  private async requireWritable(tenant: string, session: string): Promise<void> {
    await this.sessions.seq(tenant, session);
    await requireIdle(this.parts.store, tenant, session);
  }

  /** The edit is made outside the lock, and made again if another has changed the files meanwhile. */
  private async change(tenant: string, session: string, edit: (base: Checkpoint) => Promise<Saved>): Promise<void> {
    for (let tries = 0; tries < MAX_TRIES; await sleep(Math.random() * Math.min(++tries * 10, 200))) {
      const base = await this.checkpointAt(tenant, session);
      const { checkpoint, blobs } = await edit(base);
      const done = await this.parts.store.transaction(async (tx) => {
        const { lastSeq } = await lock(tx, tenant, session);
        await requireIdle(tx, tenant, session);
        if ((await tx.events.checkpointAt(tenant, session, lastSeq)) !== base) return false;
        await tx.sessions.fence(tenant, session);
        await tx.append(tenant, { session, events: [draft('workspace_changed', null, { checkpoint })], blobs });
        return true;
      });
      if (done) return;
    }
    throw new ApiError('conflict', 'The files are being changed by too many requests at once. Try again.');
  }
}

function checked(path: string): string {
  const fault = pathFault(path);
  if (fault) throw new ApiError('invalid_request', `${JSON.stringify(path)}: ${fault}.`, 'path');
  return toBytes(path);
}
