import { createHash } from 'node:crypto';
import { type Passage, RESTART } from '../../core/live-run.js';
import { canonicalJson } from '../../lib/json.js';
import type { Said, Sessions } from '../../sessions/index.js';
import { withoutClock } from './clock.js';
import { begin, readingOf, readWhole } from './read.js';
import type { Reading } from './reading.js';

/** An element in which front ends keep reasoning, such as `<think>` or `<details type="reasoning">`, or an unclosed one. */
const REASONING = /<(?=[^<>]{0,40}(?:think|thought|reasoning))([\w:]{1,40})(?:\s[^<>]{0,500})?>.*?(<\/\1>\s*|$)/gis;

/**
 * Finds the exchange that a whole history goes on from, so that the agent keeps its files, its own calls and its prompt
 * cache. That is one which was asked exactly what precedes the last answer, and gave that answer. Returns what is new.
 */
export async function recognise(
  sessions: Sessions,
  whole: Said[],
  { instructions = '', ...like }: Parameters<Sessions['lastExchange']>[1] & { instructions?: string },
  digest: string,
): Promise<{ reading?: Reading; said: Said[]; isLast?: boolean }> {
  const at = lastAnswerIn(whole);
  const answer = whole[at];
  if (answer?.role !== 'assistant' || at === 0) return { said: whole };
  const calls = answer.calls.map(({ id }) => id);
  const [ours] = calls.filter((id) => /^call_\w+$/.test(id));
  const now = new Date();
  const said = whole.slice(at + 1);
  const isAlike = ({ exchange: { terms } }: Reading): boolean =>
    (terms.instructions ?? '') === instructions ||
    withoutClock(terms.instructions ?? '', now) === withoutClock(instructions, now);

  const last = calls.length === 0 ? await sessions.lastExchange(digest, like) : undefined;
  const usual = last && readingOf(sessions, last.session, last.events[0]);
  for (const event of last?.events ?? []) Array.from(usual?.take(event) ?? []);
  if (usual && isAlike(usual) && isAnswer(answer.text, usual.kept)) return { reading: usual, said, isLast: true };

  let underOtherInstructions: Reading | undefined;
  for (const place of await sessions.findExchanges(digest, ours)) {
    const reading = await begin(sessions, place);
    if (!reading) continue;
    const isInstructedAlike = isAlike(reading);
    // Without a user or a call's id, instructions may be all that tells two people's conversations apart.
    if (!isInstructedAlike && !ours && like.user === undefined) continue;
    const { outcome } = await readWhole(reading);
    if (!outcome || `${outcome.calls.map(({ call_id }) => call_id)}` !== `${calls}`) continue;
    if (![reading.kept, reading.passages].some((passages) => isAnswer(answer.text, passages))) continue;
    if (isInstructedAlike) return { reading, said };
    underOtherInstructions ??= reading;
  }
  return underOtherInstructions ? { reading: underOtherInstructions, said } : { said: whole };
}

/** Those of a whole history, and of what precedes its last answer. Each is the SHA-256 of `[agentId, user, messages]` as JSON. */
export function digestsOf(agentId: string, user: string | undefined, whole: Said[]): { all: string; asked: string } {
  const at = Math.max(lastAnswerIn(whole), 0);
  const listOf = (messages: Said[]): string => canonicalJson(messages.map(comparable));
  // The long beginning that they share is hashed once.
  const shared = createHash('sha256')
    .update(`[${JSON.stringify(agentId)},${JSON.stringify(user ?? null)},`)
    .update(listOf(whole.slice(0, at)).slice(0, -1));
  return {
    asked: shared.copy().update(']]').digest('hex'),
    all: shared.update(`${at > 0 ? ',' : ''}${listOf(whole.slice(at)).slice(1)}]`).digest('hex'),
  };
}

function lastAnswerIn(whole: Said[]): number {
  return whole.findLastIndex(({ role }) => role === 'assistant');
}

/** A message as it counts in a digest. A front end may send an answer's reasoning back in one request and not in the next. */
function comparable(message: Said): Said {
  return message.role === 'assistant' ? { ...message, text: withoutReasoning(message.text) } : message;
}

/** Whether a text is these passages' answer, with or without their reasoning in any wrapping before it. */
function isAnswer(text: string, passages: Passage[]): boolean {
  const [sent, answer, thinking] = [gist(text), gist(textOf(passages)), gist(textOf(passages, 'thinking'))];
  if (sent === answer) return true;
  return thinking !== '' && sent.endsWith(answer) && sent.slice(0, sent.length - answer.length).includes(thinking);
}

function withoutReasoning(text: string): string {
  return text.replace(REASONING, (element, _name, closing) => (closing ? '' : element));
}

export function textOf(passages: Passage[], kind: Passage['kind'] = 'text'): string {
  return passages.flatMap((passage) => (passage.kind === kind ? passage.text : [])).join('\n\n');
}

/** Clients trim and join text in their own ways. */
function gist(text: string): string {
  return withoutReasoning(text).replaceAll(RESTART, '').replace(/\s+/g, '');
}
