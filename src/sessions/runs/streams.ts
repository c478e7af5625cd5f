// Reading the log: by the page, or live. All of it is as the request's token may see it.

import { cursorAt, type LogHead, timelineAt } from '../../log/branches.js';
import type { StoredEvent } from '../../log/stored-event.js';
import type { EventStream } from '../../platform/operation.js';
import type { Context } from '../../platform/services.js';
import { TokenView } from '../../platform/token-view.js';
import type { EventCursor } from '../../protocol/common.js';
import { ApiError, notFound } from '../../protocol/errors.js';
import { isDelta } from '../../protocol/events.js';
import type { Run } from '../../protocol/runs.js';
import { headOf, notPast, tokenViewOf } from '../lifecycle/sessions.js';
import { Permit } from './permit.js';
import { getRun } from './runs.js';
import type { Started } from './start.js';

export interface Selection {
  /** A seq, or a cursor that we gave out. Only the latter is refused if a failover has lost its event. */
  after: number | EventCursor;
  deltas: boolean;
  /** Only this run's events. */
  run?: string;
  /** What the cursor was given as, for errors. */
  param?: string;
}

type RunRef = Pick<Started, 'session' | 'run' | 'fresh'>;

/** Where a reading begins, in a log that was found on that database server. */
export interface Located extends LogHead {
  server: object;
  after: number;
  /** The seqs of the run's first event and, if it has ended, of its last. */
  start?: number;
  end?: number;
  /** The event after `lastSeq`, if this request has only just committed it. */
  fresh?: StoredEvent;
  view?: TokenView;
}

export async function pageOfEvents(
  context: Context,
  session: string,
  selection: Selection,
  limit: number,
): Promise<{ events: StoredEvent[]; next_cursor: string | null }> {
  const located = await locate(context, session, selection);
  const range = { ...selection, after: located.after, limit, through: located.end };
  const { events, more } = await context.store.events.page(context.tenant, session, range);
  return {
    events: located.view?.stored(events) ?? events,
    next_cursor: more ? cursorAt(located, events.at(-1)?.seq ?? 0) : null,
  };
}

/** Undefined if the cursor is at or past the end of the run. */
export async function openStream(
  context: Context,
  session: string,
  selection: Selection,
): Promise<EventStream | undefined> {
  const located = await locate(context, session, selection);
  if (located.end && located.after >= located.end) return undefined;
  return (signal) => selected(follow(context, session, located, signal), selection, located.view);
}

/** The stream of one run. For a run that has just been started, it needs no query. */
export async function openRunStream(
  context: Context,
  { session, run, fresh }: RunRef,
  after: Selection['after'] = 0,
): Promise<EventStream | undefined> {
  const selection = { after, deltas: true, run, param: 'Last-Event-ID' };
  const located = locateFresh(context, fresh);
  if (!located) return openStream(context, session, fresh ? { ...selection, after: 0 } : selection);
  return (signal) => selected(follow(context, session, located, signal), selection, located.view);
}

/** Without a query, which can be done only on a database server that has never failed over. */
export function locateFresh({ store, principal: { grant } }: Context, fresh?: StoredEvent): Located | undefined {
  const { server } = store.connections;
  if (!fresh || (server.timeline ?? 1) !== 1) return undefined;
  const before = fresh.seq - 1;
  return {
    server,
    fresh,
    start: fresh.seq,
    after: before,
    lastSeq: before,
    branches: [],
    view: grant && new TokenView(grant),
  };
}

/** The run once it has ended or is waiting, or as it stands when the signal aborts. */
export async function settledRun(
  context: Context,
  ref: RunRef,
  signal: AbortSignal,
  onEvent?: (event: StoredEvent) => void,
): Promise<Run> {
  const look = (): Promise<Run> => getRun(context, ref.session, ref.run);
  for await (const events of (await openRunStream(context, ref))?.(signal) ?? []) {
    if (onEvent) events.forEach(onEvent);
    const run = events.some((event) => event.type === 'action_required') ? await look() : undefined;
    if (run?.status === 'waiting') return run;
  }
  return look();
}

/** The run once it has ended, or as it stands after that time. */
export async function endedRun(context: Context, session: string, run: string, ms: number): Promise<Run> {
  const stream = await openStream(context, session, { after: 0, deltas: false, run });
  for await (const _ of stream?.(AbortSignal.timeout(ms)) ?? []);
  return getRun(context, session, run);
}

export async function locate(
  context: Context,
  session: string,
  selection: Omit<Selection, 'deltas'>,
): Promise<Located> {
  const { after: cursor, run, param = 'after' } = selection;
  const { store, tenant } = context;
  const [head, view] = await Promise.all([headOf(context, session), tokenViewOf(context, session)]);
  const { server } = store.connections;
  const after = notPast(head.lastSeq, typeof cursor === 'number' ? cursor : cursor.seq, param);
  if (typeof cursor !== 'number' && cursor.timeline !== timelineAt(head, after)) {
    const cure =
      "A failover of the database has lost it, or the cursor is not an event's `id` as it was sent. Read the log again from its start.";
    throw new ApiError('invalid_request', `${param}: the log no longer has this event. ${cure}`, param);
  }
  const place =
    run === undefined ? undefined : ((await store.runs.place(tenant, session, run)) ?? notFound('run', run));
  return {
    ...head,
    server,
    view,
    start: place?.seq,
    end: place?.end_seq ?? undefined,
    after: Math.max(after, (place?.seq ?? 1) - 1),
  };
}

/**
 * All of a session's events from there on, unredacted. It ends if a failover has lost one that it has given, and throws
 * once the request may no longer read the session.
 */
export async function* follow(
  context: Context,
  session: string,
  located: Located,
  signal: AbortSignal,
): AsyncGenerator<StoredEvent[]> {
  const { feed, store, tenant } = context;
  let { server, branches, after } = located;
  const { fresh, lastSeq } = located;
  const reader = feed.follow(tenant, session, { after, known: Math.max(lastSeq, after), fresh });
  const permit = new Permit(context, session, reader.close);
  if (signal.aborted) reader.close();
  signal.addEventListener('abort', reader.close);
  try {
    for (let batch = await reader.next(); batch; batch = await reader.next()) {
      if (permit.isDue(batch)) await permit.check();
      if (permit.refusal) break;
      if (server !== store.connections.server) {
        const head = await headOf(context, session);
        if (head.lastSeq < after || timelineAt(head, after) !== timelineAt({ branches }, after)) return;
        [server, branches] = [store.connections.server, head.branches];
      }
      after = batch.at(-1)?.seq ?? after;
      yield branches.length === 0
        ? batch
        : batch.map((event) => ({ ...event, cursor: cursorAt({ branches }, event.seq) }));
    }
  } finally {
    signal.removeEventListener('abort', reader.close);
    permit.close();
    reader.close();
  }
  if (permit.refusal) throw permit.refusal;
}

async function* selected(
  batches: AsyncIterable<StoredEvent[]>,
  { deltas, run }: Selection,
  view?: TokenView,
): AsyncGenerator<StoredEvent[]> {
  for await (const batch of batches) {
    const wanted = batch.filter((event) => (!run || event.run_id === run) && (deltas || !isDelta(event.type)));
    const events = view?.stored(wanted) ?? wanted;
    if (events.length > 0) yield events;
    if (run && wanted.some((event) => event.type === 'agent_end')) return;
  }
}
