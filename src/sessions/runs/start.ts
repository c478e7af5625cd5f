import type { Saved } from '../../core/workspace/editor.js';
import type { Whose } from '../../infra/blobs/blob-store.js';
import { newId } from '../../lib/ids.js';
import { faultInSchema } from '../../lib/json-schema.js';
import type { Row } from '../../log/append.js';
import { currentRunTag } from '../../log/runs.js';
import type { Transaction } from '../../log/store.js';
import { eventBytes, type StoredEvent } from '../../log/stored-event.js';
import { createOnce, resultOf } from '../../platform/idempotency.js';
import type { Context } from '../../platform/services.js';
import type { InputBlock } from '../../protocol/content.js';
import { ApiError, notFound, refuseIf } from '../../protocol/errors.js';
import type { Draft, SessionFields } from '../../protocol/events.js';
import { draft } from '../../protocol/events.js';
import type { Exchange } from '../../protocol/exchanges.js';
import { RunOverrides, type WhenBusy } from '../../protocol/runs.js';
import { checkAgent, checkModel, refusalOfRun } from '../../tenancy/index.js';
import type { Origin } from '../lifecycle/forks.js';
import { prepareFork, takeRoomForFork } from '../lifecycle/forks.js';
import type { SessionOptions } from '../lifecycle/sessions.js';
import { insertSession, lockSession, takeRoomForSession } from '../lifecycle/sessions.js';
import { cancelEvents, endCancelled } from './cancel.js';

const OVERRIDES = RunOverrides.keyof().options;
const MAX_TRIES = 50;

/** Where a run starts. */
export type RunTarget =
  /** `join` runs under the session's lock. If it returns a run's id, the input belongs to that run. */
  | { session: string; join?(tx: Transaction): Promise<string | undefined> }
  /** The session was seen idle with `idleAt` as its last event. If anything has come since, `Overtaken` is thrown. */
  | { session: string; idleAt: number }
  | { create: SessionFields; files?: Saved; options?: Partial<SessionOptions> }
  | { fork: Origin; options?: Partial<SessionOptions> };

export interface RunInput extends RunOverrides {
  content: InputBlock[];
  when_busy?: WhenBusy;
  exchange?: Exchange;
  /** It only answers a run that is waiting, so no quota refuses it. */
  isAnswer?: boolean;
  /** Events to go before and after the `input_received`. */
  before?: Draft[];
  after?(run: string, input_id: string): Draft[];
  /** For a replay: the inputs that join the run later. */
  steering?: (Pick<RunInput, 'content' | 'exchange' | 'after'> & { after_turns?: number })[];
  /** A row by which the input is found again. It commits with it. */
  row?(started: Started): Row;
  /** More to write in the transaction. */
  alongWith?(tx: Transaction, started: Started): Promise<unknown>;
}

export interface Started {
  session: string;
  run: string;
  /** Of its `input_received`. */
  seq: number;
  /** That event, if this very request has just begun a run with it and appended nothing else. */
  fresh?: StoredEvent;
}

/** Another request has changed the session since this one looked at it. */
export class Overtaken extends Error {}

/** The one way to start a run, or to add an input to one. A request that is sent again gets what the first one got. */
export async function startRun(context: Context, target: RunTarget, input: RunInput): Promise<Started> {
  await checkModel(context, input.model, 'model', typeof input.limits?.max_cost_usd === 'number');
  if (input.graders) await checkAgent(context, { graders: input.graders });
  const message = input.output_schema && faultInSchema(input.output_schema);
  if (message) refuseIf({ param: 'output_schema', message });
  const whose =
    'options' in target && target.options?.replayOf
      ? { user: null }
      : 'create' in target
        ? { user: target.create.user }
        : { session: 'fork' in target ? target.fork.from : target.session };
  const refusal = input.isAnswer ? undefined : await refusalOf(context, target, input, whose);
  // A retry of a request that was taken gets its run, whatever has been spent since.
  if (refusal) return startedIn(await createOnce(context, () => Promise.reject(refusal)));
  if ('idleAt' in target) return appendAfter(context, target, input);
  if ('session' in target && !target.join && !input.alongWith && !input.row)
    return appendInput(context, target.session, input);
  const { write } = await prepareRun(context, target, input);
  return startedIn(
    await createOnce(context, (tx) => write(tx).then(({ session, run, seq }) => `${session} ${run} ${seq}`)),
  );
}

async function refusalOf(
  context: Context,
  target: RunTarget,
  input: RunInput,
  whose: Whose,
): Promise<ApiError | undefined> {
  const refusal = await refusalOfRun(context, whose);
  // A message that steers or replaces the session's run needs no place of its own in the queue.
  const isIntoRun = refusal?.code === 'rate_limited' && 'session' in target && input.when_busy === 'steer';
  if (refusal && !(isIntoRun && (await context.store.runs.current(context.tenant, target.session)))) return refusal;
  return takeRoom(context, target, input, whose).catch(asRefusal);
}

async function takeRoom(context: Context, target: RunTarget, input: RunInput, whose: Whose): Promise<undefined> {
  const size = (): number =>
    eventsOf(context, '', input).reduce((sum, { data }) => sum + eventBytes(JSON.stringify(data)), 0);
  await context.store.storage.take(context.tenant, size, whose);
  if ('create' in target) await takeRoomForSession(context, { ...target.create, ...('user' in whose && whose) });
  if ('fork' in target) await takeRoomForFork(context, target.fork, whose);
}

function asRefusal(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  throw error;
}

/** The same for a caller that has its own transaction. A new session commits with its first input, so none is left empty. */
export async function prepareRun(
  context: Context,
  target: RunTarget,
  input: RunInput,
): Promise<{ session: string; write(tx: Transaction): Promise<Started> }> {
  const { tenant } = context;
  const session = 'session' in target ? target.session : newId('ses');
  const writeFork = 'fork' in target ? await prepareFork(context, target.fork) : undefined;
  const open = async (tx: Transaction): Promise<string | undefined> => {
    if ('session' in target)
      return lockSession(tx, tenant, session).then(() => ('join' in target ? target.join?.(tx) : undefined));
    const options = { ...target.options, id: session };
    await ('create' in target
      ? insertSession(tx, tenant, options, target.create, target.files)
      : writeFork?.(tx, options));
    return undefined;
  };
  return {
    session,
    async write(tx) {
      const run = (await open(tx)) ?? newId('run');
      const { events } = await tx.append(tenant, { session, events: eventsOf(context, run, input), wake: true });
      const started = { session, run, seq: inputAmong(events).seq };
      const row = input.row?.(started);
      if (row) await tx.db.insert(row.table).values(row.values);
      await input.alongWith?.(tx, started);
      return started;
    },
  };
}

/** One statement takes the idempotency key, checks what `when_busy` was decided on, appends and claims the lease. */
async function appendInput(context: Context, session: string, input: RunInput): Promise<Started> {
  const { store, tenant, once } = context;
  const { when_busy = 'queue' } = input;
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    // Most sessions are idle, so the first try takes that for granted and saves a query.
    const current = when_busy === 'queue' || tries === 0 ? undefined : await store.runs.current(tenant, session);
    if (current && when_busy === 'reject') {
      const busy = new ApiError(
        'conflict',
        `The session is busy with ${current.id}, and when_busy is "reject".`,
        'when_busy',
      );
      return startedIn(await createOnce(context, () => Promise.reject(busy)));
    }
    const run = current && !current.cancelling && when_busy === 'steer' ? current.id : newId('run');
    const cancel = current && when_busy === 'interrupt' ? cancelEvents(current, context.principal.actor) : [];
    const { outcome, earlier, events } = await context.appendWork(tenant, {
      session,
      events: [...cancel, ...eventsOf(context, run, input)],
      expectRun: when_busy === 'queue' ? undefined : currentRunTag(current),
      once,
      wake: true,
    });
    if (earlier) return startedIn(resultOf(earlier, once));
    if (outcome === 'missing') notFound('session', session);
    if (outcome !== 'ok') continue;
    if (cancel.length > 0) await endCancelled(context, session);
    const received = inputAmong(events);
    return { session, run, seq: received.seq, fresh: current || events.length > 1 ? undefined : received };
  }
  throw new ApiError('conflict', "The session's runs are changing too fast to apply when_busy. Try again.");
}

/** Also one statement. The input's seq is known beforehand, so its row can go along. */
async function appendAfter(
  context: Context,
  { session, idleAt }: { session: string; idleAt: number },
  input: RunInput,
): Promise<Started> {
  const { tenant, once } = context;
  const started = { session, run: newId('run'), seq: idleAt + 1 + (input.before?.length ?? 0) };
  const write = { session, events: eventsOf(context, started.run, input), expect: idleAt, once, wake: true };
  const { outcome, earlier, events } = await context.appendWork(tenant, { ...write, row: input.row?.(started) });
  if (earlier) return startedIn(resultOf(earlier, once));
  if (outcome !== 'ok') throw new Overtaken();
  return { ...started, fresh: events.length === 1 ? events[0] : undefined };
}

function eventsOf({ traceparent }: Context, run: string, input: RunInput): Draft[] {
  const { content, when_busy = 'queue', exchange, before = [], after } = input;
  const overrides = Object.fromEntries(OVERRIDES.map((name) => [name, input[name]]));
  const input_id = newId('inp');
  const data = { input_id, content, when_busy, ...overrides, traceparent, exchange };
  const later = (input.steering ?? []).flatMap(({ content, exchange, after_turns, after }) => {
    const joining = { input_id: newId('inp'), content, when_busy: 'steer' as const, exchange, after_turns };
    return [draft('input_received', run, joining), ...(after?.(run, joining.input_id) ?? [])];
  });
  return [...before, draft('input_received', run, data), ...(after?.(run, input_id) ?? []), ...later];
}

function inputAmong(events: StoredEvent[]): StoredEvent {
  return events.find(({ type }) => type === 'input_received') as StoredEvent;
}

/** From an idempotency key's result. */
function startedIn(result: string): Started {
  const [session = '', run = '', seq] = result.split(' ');
  return { session, run, seq: Number(seq) };
}
