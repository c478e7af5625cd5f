import type { Reprise } from '../../../../src/client/index.js';
import { path, type Query } from '../../../../src/client/transport.js';
import { type FilePatch, parsePatch } from '../../../lib/patch.js';

const MAX_CHARS = 4_000_000;
const MAX_FILES = 300;

export interface Patch {
  files: FilePatch[];
  isCut: boolean;
}

/** The beginning of a session's diff. The whole can be as large as the workspace. */
export async function readPatch({ http }: Reprise, session: string, query: Query, signal: AbortSignal): Promise<Patch> {
  const { body } = await http.open('GET', path`/sessions/${session}/diff`, { query, signal });
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = '';
  while (reader && text.length < MAX_CHARS) {
    const { done, value } = await reader.read();
    if (done) break;
    text += value;
  }
  await reader?.cancel();
  const files = parsePatch(text);
  return { files: files.slice(0, MAX_FILES), isCut: text.length >= MAX_CHARS || files.length > MAX_FILES };
}
