import type { Said } from '../../platform/exchanges/history.js';
import type { Platform } from '../../platform/platform.js';
import type { Terms } from '../../protocol/exchanges.js';
import { begin, readWhole } from './read.js';
import type { Passage, Reading } from './reading.js';

/** A chat stream cannot take text back, so it says this after a discarded attempt. */
export const RESTART = '\n\n[The answer was cut off, and starts again.]';

/**
 * Finds the exchange that a whole history goes on from, so that the agent keeps its files, its own calls and its prompt
 * cache. That is one which was asked exactly what precedes the last answer, and gave that answer. Returns what is new.
 */
export async function recognise(
  platform: Platform,
  tenant: string,
  whole: Said[],
  { instructions }: Terms,
  digestOf: (said: Said[]) => string,
): Promise<{ reading?: Reading; said: Said[] }> {
  const at = whole.findLastIndex(({ role }) => role === 'assistant');
  const answer = whole[at];
  if (answer?.role !== 'assistant' || at === 0) return { said: whole };
  const calls = answer.calls.map(({ id }) => id);
  const [ours] = calls.filter((id) => /^call_\w+$/.test(id));
  for (const place of await platform.exchanges.find(tenant, digestOf(whole.slice(0, at)), ours)) {
    const reading = await begin(platform, tenant, place);
    // Instructions may be all that tells two people's conversations apart. A call's id does that by itself.
    if (!ours && reading?.exchange.terms.instructions !== instructions) continue;
    if (!reading || !(await readWhole(platform, tenant, reading)).outcome) continue;
    const isSameText = [reading.kept, reading.passages].some(
      (passages) => gist(textOf(passages)) === gist(answer.text),
    );
    if (isSameText && `${reading.outcome?.calls.map(({ call_id }) => call_id)}` === `${calls}`)
      return { reading, said: whole.slice(at + 1) };
  }
  return { said: whole };
}

export function textOf(passages: Passage[], kind: Passage['kind'] = 'text'): string {
  return passages.flatMap((passage) => (passage.kind === kind ? passage.text : [])).join('\n\n');
}

/** Clients trim and join text in their own ways. */
function gist(text: string): string {
  return text.replaceAll(RESTART, '').replace(/\s+/g, '');
}
