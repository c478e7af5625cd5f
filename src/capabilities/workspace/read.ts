import { z } from 'zod';
import { putBlob } from '../../core/ports/blobs.js';
import { type CallScope, defineTool, failed, ok, type Tool, type ToolResult } from '../../core/ports/capability.js';
import { TenantError } from '../../lib/errors.js';
import { imageTypeOf } from '../../lib/images.js';
import { KIB, LIMITS, MIB } from '../../protocol/limits.js';
import type { Documents } from './documents/index.js';
import { shortenLines } from './output.js';
import { failureOf, Path, pathWord, REQUIRE_FILE, runScript } from './shell.js';

const DEFAULT_LINES = 2000;
const FETCHED_BYTES = 2 * MIB;
const SHOWN_BYTES = LIMITS.resultBytes - 2 * KIB;
const DOCUMENT_BYTES = 10 * MIB;
/** The most that every provider takes, which is 5 MiB in base64. */
const IMAGE_BYTES = 3.75 * MIB;

interface Range {
  path: string;
  first: number;
  limit: number;
}

export function readTool(documents: Documents): Tool {
  async function readWhole(range: Range, scope: CallScope): Promise<ToolResult> {
    const { path, first, limit } = range;
    const ran = await runScript(scope, `head -c ${DOCUMENT_BYTES + 1} ${pathWord(path)} | base64`);
    if (ran.status !== 0) return failureOf(ran);
    const bytes = Buffer.from(ran.output, 'base64');
    const media_type = imageTypeOf(bytes);
    if (media_type && bytes.length > IMAGE_BYTES)
      return failed(`${path} is over 3.75 MiB, too large to show. Scale it down first.`);
    if (media_type)
      return { outcome: 'ok', content: [{ type: 'image', media_type, blob_id: await putBlob(scope.blobs, bytes) }] };
    if (bytes.length > DOCUMENT_BYTES)
      return failed(`${path} is over 10 MiB, too large for read. Use bash to look into it.`);
    try {
      const text = await documents.textOf(scope.tenant, bytes);
      if (text === undefined) return binary(path);
      return pageOf(
        range,
        scope.mask
          .text(text)
          .split('\n')
          .slice(first - 1, first + limit)
          .join('\n'),
        false,
      );
    } catch (error) {
      if (!(error instanceof TenantError)) throw error;
      return failed(`The text of ${path} could not be read: ${error.message.replace(/ at line \d+$/, '')}.`);
    }
  }

  return defineTool({
    name: 'read',
    description:
      'Reads a text file, with line numbers, or the text of a PDF, Word or Excel file, or shows an image. A long file comes in pages.',
    effect: 'read',
    parameters: z.strictObject({
      path: Path,
      offset: z.int().min(0).max(1e9).optional().describe('The first line to read, counted from 1'),
      limit: z.int().min(1).max(1e9).optional().describe(`How many lines, by default ${DEFAULT_LINES}`),
    }),
    async run({ path, offset = 1, limit = DEFAULT_LINES }, scope) {
      const range = { path, first: Math.max(offset, 1), limit };
      const page = `head -c 12 "$f" | base64; echo ,; tail -n +${range.first} "$f" | head -n ${limit + 1} | head -c ${FETCHED_BYTES} | base64`;
      const ran = await runScript(scope, `f=${pathWord(path)}${REQUIRE_FILE}\n${page}`);
      if (ran.status !== 0) return failureOf(ran);
      const [start = Buffer.of(), bytes = Buffer.of()] = ran.output
        .split(',')
        .map((part) => Buffer.from(part, 'base64'));
      if (imageTypeOf(start) || /^(255044462d|504b0304)/.test(start.toString('hex'))) return readWhole(range, scope);
      if (bytes.subarray(0, 8 * KIB).includes(0)) return binary(path);
      return pageOf(range, scope.mask.text(bytes.toString()), bytes.length === FETCHED_BYTES);
    },
  });
}

function binary(path: string): ToolResult {
  return failed(`${path} is a binary file. Use bash to look into it.`);
}

/** `text` begins at the first line that is wanted. If it is partial, its last line may be too. */
function pageOf({ path, first, limit }: Range, text: string, isPartial: boolean): ToolResult {
  if (text === '') return ok(first === 1 ? `${path} is empty.` : `${path} has fewer than ${first} lines.`);
  const lines = text
    .replace(/^\ufeff/, '')
    .replace(/\r?\n$/, '')
    .split(/\r?\n/);
  if (isPartial && lines.length > 1) lines.pop();
  const shown: string[] = [];
  let size = 0;
  for (const line of lines.slice(0, limit)) {
    const numbered = `${first + shown.length}\t${shortenLines(line)}`;
    size += Buffer.byteLength(numbered) + 1;
    if (size > SHOWN_BYTES) break;
    shown.push(numbered);
  }
  const more = isPartial || shown.length < lines.length;
  return ok(shown.join('\n') + (more ? `\n[There is more. Go on with offset ${first + shown.length}.]` : ''));
}
