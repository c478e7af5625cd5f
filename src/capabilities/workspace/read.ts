import { z } from 'zod';
import { defineTool, failed, ok, type Tool } from '../../core/ports/capability.js';
import { KIB, LIMITS, MIB } from '../../protocol/limits.js';
import { shortenLines } from './output.js';
import { failureOf, Path, pathWord, REQUIRE_FILE, runScript } from './shell.js';

const DEFAULT_LINES = 2000;
const FETCHED_BYTES = 2 * MIB;
const SHOWN_BYTES = LIMITS.resultBytes - 2 * KIB;

export const read: Tool = defineTool({
  name: 'read',
  description: 'Reads a text file, with line numbers. A long file comes in pages.',
  effect: 'read',
  parameters: z.strictObject({
    path: Path,
    offset: z.int().min(0).max(1e9).optional().describe('The first line to read, counted from 1'),
    limit: z.int().min(1).max(1e9).optional().describe(`How many lines, by default ${DEFAULT_LINES}`),
  }),
  async run({ path, offset = 1, limit = DEFAULT_LINES }, scope) {
    const first = Math.max(offset, 1);
    const page = `tail -n +${first} "$f" | head -n ${limit + 1} | head -c ${FETCHED_BYTES} | base64`;
    const ran = await runScript(scope, `f=${pathWord(path)}${REQUIRE_FILE}\n${page}`);
    if (ran.status !== 0) return failureOf(ran);
    const bytes = Buffer.from(ran.output, 'base64');
    if (bytes.subarray(0, 8 * KIB).includes(0)) return failed(`${path} is a binary file. Use bash to look into it.`);
    if (bytes.length === 0) return ok(first === 1 ? `${path} is empty.` : `${path} has fewer than ${first} lines.`);

    const lines = scope.mask
      .text(bytes.toString())
      .replace(/^\ufeff/, '')
      .replace(/\r?\n$/, '')
      .split(/\r?\n/);
    const isPartial = bytes.length === FETCHED_BYTES;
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
  },
});
