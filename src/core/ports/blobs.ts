import { sha256 } from '../../lib/crypto.js';

/** One tenant's immutable values, each named by its hash. One that no session's log names is collected. */
export interface Blobs {
  put(id: string, bytes: Buffer): Promise<void>;
  get(id: string): Promise<Buffer>;
}

export function blobIdOf(bytes: Buffer): string {
  return `blb_${sha256(bytes).slice(0, 40)}`;
}

export async function putBlob(blobs: Blobs, bytes: Buffer): Promise<string> {
  const id = blobIdOf(bytes);
  await blobs.put(id, bytes);
  return id;
}
