// What a program sends to a session: messages, outcomes, answers and interrupts.

import { z } from 'zod';
import { newId } from '../../lib/ids.js';
import { sleep } from '../../lib/time.js';
import type { Answer } from '../../protocol/actions.js';
import { ApiError, notFound, refuse } from '../../protocol/errors.js';
import type { Input, RunOverrides } from '../../protocol/runs.js';
import type { Caller, Kept, SessionHandle } from '../../sessions/index.js';
import { ourModelOf } from './agents.js';
import { answerIdOf } from './calls.js';
import { bytesOf, inputOf, MessageContent, ResultContent, resultOf, Stored } from './content.js';
import { eventIdOf, interruptIdOf } from './events.js';
import { runForOutcome } from './outcomes.js';
import { type SessionRecord, sessionsOf } from './session-record.js';
import { Id, onlyTypes, renamed, unsupported } from './wire.js';

const [PATIENCE_MS, PAUSE_MS] = [10_000, 25];

const Message = z.strictObject({ type: z.literal('user.message'), content: MessageContent });
const Outcome = z.strictObject({
  type: z.literal('user.define_outcome'),
  description: z.string().min(1),
  rubric: z.discriminatedUnion('type', [
    Stored,
    z.strictObject({ type: z.literal('text'), content: z.string().min(1).max(100_000) }),
  ]),
  max_iterations: z.int().min(1).max(20).nullish(),
});
/** A subagent's call is answered on its parent, so the thread that an answer names does not matter. */
const session_thread_id = Id.nullish();
const Confirmation = z.strictObject({
  type: z.literal('user.tool_confirmation'),
  tool_use_id: Id,
  result: z.enum(['allow', 'deny']),
  deny_message: z.string().max(4000).nullish(),
  session_thread_id,
});
const Result = z.strictObject({
  type: z.literal('user.custom_tool_result'),
  custom_tool_use_id: Id,
  content: ResultContent,
  is_error: z.boolean().nullish(),
  session_thread_id,
});
const Interrupt = z.strictObject({
  type: z.literal('user.interrupt'),
  session_thread_id: unsupported('An interrupt stops all threads'),
});

export const Opening = z.discriminatedUnion(
  'type',
  [Message, Outcome],
  onlyTypes('user.message', 'user.define_outcome'),
);
const SENT = [Message, Outcome, Confirmation, Result, Interrupt] as const;
export const Sent = z.discriminatedUnion('type', SENT, onlyTypes(...SENT.map(({ shape }) => shape.type.value)));
type Sent = z.output<typeof Sent>;
type SentAnswer = z.output<typeof Confirmation | typeof Result>;

const isAnswer = (event: Sent): event is SentAnswer =>
  event.type === 'user.tool_confirmation' || event.type === 'user.custom_tool_result';
const useOf = (event: SentAnswer): string =>
  event.type === 'user.custom_tool_result' ? event.custom_tool_use_id : event.tool_use_id;

/** Takes them in order, and returns them with their ids. All that they name is read first, so that a bad one stops them all. */
export async function sendEvents(caller: Caller, kept: Kept<SessionRecord>, events: Sent[]): Promise<object[]> {
  if (kept.archived_at)
    throw new ApiError('invalid_request', `The session ${kept.id} has been archived, which is final.`);
  const interrupt = events.findIndex(({ type }) => type === 'user.interrupt');
  if (interrupt >= 0 && events.slice(interrupt).some(isAnswer))
    refuse('events', 'an interrupt closes the calls that wait, so no answer can follow it. Put answers first');
  const session = caller.sessions.open(kept.id);
  const runs: ([Input, RunOverrides] | undefined)[] = [];
  for (const event of events) runs.push(await runOf(caller, session, kept.data, event));
  const answered = await answerDoubtful(session, events);
  const taken: object[] = [];
  for (const [i, event] of events.entries()) {
    const [run, processed_at] = [runs[i], new Date().toISOString()];
    if (run) {
      // One commit stops the run and begins the next, so that no idle comes between them.
      const isAfterInterrupt = events[i - 1]?.type === 'user.interrupt';
      const when_busy = isAfterInterrupt ? 'interrupt' : event.type === 'user.message' ? 'steer' : 'queue';
      const { id, inputSeq = 0 } = await session.send(run[0], { ...run[1], when_busy });
      const outcome = event.type === 'user.define_outcome' && {
        outcome_id: renamed(id, 'outc'),
        max_iterations: run[1].limits?.max_attempts,
        processed_at,
      };
      if (outcome) await sessionsOf(caller).change(kept.id, (record) => ({ outcomesAfter: inputSeq - 1, ...record }));
      taken.push({ ...event, id: eventIdOf(kept.id, inputSeq), processed_at: null, ...outcome });
    } else if (event.type === 'user.interrupt') {
      const [current] = await (runs[i + 1] ? session.openRuns() : session.cancel());
      taken.push({ ...event, id: interruptIdOf(current ?? newId('run')), processed_at });
    } else if (isAnswer(event))
      taken.push({ ...event, id: answered.get(event) ?? (await answer(session, event)), processed_at });
  }
  return taken;
}

/**
 * Gives those answers first that no call seems to wait for, so that a refusal comes before anything is changed.
 * Returns the ids of those that were taken all the same.
 */
async function answerDoubtful(session: SessionHandle, events: Sent[]): Promise<Map<Sent, string>> {
  const [answers, ids] = [events.filter(isAnswer), new Map<Sent, string>()];
  if (events.length === 1 || answers.length === 0) return ids;
  const open = new Map((await session.openActions()).map(({ call_id, kind }) => [call_id, kind]));
  const earlier = new Map<string, SentAnswer>();
  const doubtful = answers.filter((event) => {
    const [call, isConfirmation] = [renamed(useOf(event), 'call'), event.type === 'user.tool_confirmation'];
    const before = earlier.get(call);
    earlier.set(call, event);
    if (!before) return !open.has(call) || (open.get(call) === 'approval') !== isConfirmation;
    // A custom tool's result may follow its confirmation.
    if (isConfirmation || before.type !== 'user.tool_confirmation' || before.result === 'deny')
      refuse('events', `${useOf(event)} is answered twice`);
    return false;
  });
  for (const event of doubtful) ids.set(event, await answer(session, event));
  return ids;
}

async function runOf(
  caller: Caller,
  session: SessionHandle,
  { budget, agent }: SessionRecord,
  event: Sent,
): Promise<[Input, RunOverrides] | undefined> {
  if (event.type !== 'user.message' && event.type !== 'user.define_outcome') return undefined;
  const left = budget && Number(budget.max_list_cost.amount) / 100 - (await session.get()).usage.cost_usd;
  if (left !== null && left <= 0) refuse('budget', 'the session has spent it. Raise it, or set it to null');
  const limits = left === null ? undefined : { max_cost_usd: left };
  if (event.type === 'user.message') return [await inputOf(caller, event.content), { limits }];
  const { description, rubric, max_iterations } = event;
  const text = rubric.type === 'text' ? rubric.content : (await bytesOf(caller, rubric.file_id)).bytes.toString();
  if (!text || text.length > 100_000) refuse('rubric', 'it must have 1 to 100,000 characters');
  const judge = agent.model.id ? await ourModelOf(caller, agent.model.id) : undefined;
  const [input, overrides] = runForOutcome(description, text, max_iterations ?? 3, judge);
  return [input, { ...overrides, limits: { ...overrides.limits, ...limits } }];
}

async function answer(session: SessionHandle, event: SentAnswer): Promise<string> {
  const isResult = event.type === 'user.custom_tool_result';
  const named = useOf(event);
  const call = renamed(named, 'call');
  const given: Answer = isResult
    ? { output: resultOf(event.content), is_error: event.is_error ?? undefined }
    : { decision: event.result, reason: event.deny_message ?? undefined };
  for (const deadline = Date.now() + PATIENCE_MS; ; await sleep(PAUSE_MS)) {
    try {
      await session.answer(call, given);
      return answerIdOf(call, isResult);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (error.code === 'not_found') notFound('call that waits for an answer with the id', named);
      if (error.param !== 'decision' && error.param !== 'output') throw error;
      // A program sends a result right after it has allowed the call, and a worker has yet to ask for it.
      const isEarly = isResult && Date.now() < deadline && (await session.get()).status === 'running';
      if (
        !isEarly &&
        !(await session.openActions()).some(
          ({ call_id, kind }) => call_id === call && isResult === (kind !== 'approval'),
        )
      )
        refuse('type', `${named} takes a ${isResult ? 'user.tool_confirmation' : 'user.custom_tool_result'}`);
      if (Date.now() > deadline) throw error;
    }
  }
}
