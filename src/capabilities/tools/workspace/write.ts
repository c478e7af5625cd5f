import { z } from 'zod';
import { defineTool, maskRefusal, ok, type Tool } from '../../../core/ports/capability.js';
import { firstMarkerIn, foreignMarkerIn } from '../../../lib/mask.js';
import { KIB } from '../../../protocol/limits.js';
import { locate } from './locate.js';
import { failureOf, Path, readToEdit, writeFile } from './shell.js';

const SAMPLE_BYTES = 16 * KIB;
const BOM = '\uFEFF';

export const write: Tool = defineTool({
  name: 'write',
  description: 'Writes a whole file, and makes its folders.',
  effect: 'workspace',
  parameters: z.strictObject({ path: Path, content: z.string() }),
  restoresMasks: true,
  async run({ path: given, content }, scope) {
    const path = await locate(scope, given);
    const hasMarker = Boolean(firstMarkerIn(content));
    const start = (await readToEdit(scope, path, hasMarker ? undefined : SAMPLE_BYTES)).bytes.toString();
    const old = hasMarker ? start : '';
    const unmasked = scope.mask.restore(content, old);
    const marker = foreignMarkerIn(unmasked, old);
    if (marker) return maskRefusal(marker);
    const { text, note } = inFormOf(scope.agent.kind === 'flow' ? '' : start, unmasked);
    const bytes = Buffer.from(text);
    const ran = await writeFile(scope, path, bytes);
    return ran.status === 0 ? ok(`Wrote ${bytes.length} bytes to ${path}.${note}`) : failureOf(ran);
  },
});

/** `read` shows neither a byte order mark nor CRLF, so a model that rewrites a file would drop them without knowing. */
function inFormOf(old: string, content: string): { text: string; note: string } {
  const lacksMark = old.startsWith(BOM) && !content.startsWith(BOM) && content !== '';
  const lacksCrlf =
    old.includes('\r\n') && !/(?<!\r)\n|\0/.test(old) && content.includes('\n') && !content.includes('\r');
  const kept = [lacksMark && 'byte order mark', lacksCrlf && 'CRLF line endings'].filter(Boolean).join(' and ');
  return {
    text: (lacksMark ? BOM : '') + (lacksCrlf ? content.replaceAll('\n', '\r\n') : content),
    note: kept && ` It keeps its ${kept}. To change that, remove the file first.`,
  };
}
