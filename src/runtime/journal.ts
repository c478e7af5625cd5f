import { advance } from '../core/fold.js';
import type { SessionState } from '../core/state.js';
import { Serial, sleep } from '../lib/time.js';
import type { Appended, Write } from '../log/append.js';
import type { Lease } from '../log/leases.js';
import { type Folded, SNAPSHOT_EVENTS, UNFOLDED } from '../log/snapshots.js';
import type { Store, Transaction } from '../log/store.js';
import { type Delta, type Draft, type Event, isDelta, isProgress } from '../protocol/events.js';
import type { DeltaClock } from './delta-clock.js';
import type { HeadStart } from './head-start.js';
import type { Plan } from './plan.js';
import { retryOnOutage } from './retry-on-outage.js';

type Work = Plan['alongWith'];

export class LeaseLost extends Error {}
/** Every lease ends with it, and a stack is costly to take. */
const LOST = new LeaseLost();
/** Rolls the transaction of an `emitIf` back. */
const REFUSED = new Error('its condition does not hold');

/**
 * A worker's end of one session's log. It stages two kinds of event. A fact (what the model said, what a tool did)
 * is committed whatever else has happened. A decision commits only if nothing was appended since it was taken.
 * Both usually share one commit.
 */
export class Journal {
  folded: Folded;
  /** Crashes since the session last made progress. */
  crashes: number;
  /** Events of others have been read since the last decision. */
  hasExternalEvents = false;
  /** Called when events of others have been read. */
  onExternalEvents: () => void = () => {};

  onCommit: (events: Draft[], before: SessionState, after: SessionState) => void = () => {};

  private facts: Draft[] = [];
  private factBlobs: string[] = [];
  private decisions: Draft[] = [];
  private decisionBlobs: string[] = [];
  /** How many of the facts are being committed, and so must not be added to. */
  private sending = 0;
  private staged?: SessionState;
  private writes = 0;
  private heard = 0;
  /** The model's first words after a `commit` go out at once. Other deltas wait for the clock, or ride with the next commit. */
  private isStreaming = false;
  private isFlushDue = false;
  private externalEvents?: AbortController;
  private readonly turns = new Serial();
  private readonly losing = new AbortController();
  /** Aborts when this worker may do no more for the session. */
  readonly lost: AbortSignal = this.losing.signal;

  constructor(
    private readonly store: Store,
    private readonly clock: DeltaClock,
    readonly lease: Lease,
    cached?: Folded,
    /** Until it has proved right, the lease is only a guess. */
    private headStart?: HeadStart,
  ) {
    this.folded = cached ?? UNFOLDED;
    this.crashes = lease.crashes;
  }

  /** The state with all that is staged. */
  get state(): SessionState {
    this.staged ??= advance(this.folded.state, numbered([...this.facts, ...this.decisions], this.folded.cursor));
    return this.staged;
  }

  /** The state to take the next decision on. Decisions that external events have overtaken are dropped first. */
  stateForDecision(): SessionState {
    this.lost.throwIfAborted();
    if (this.hasExternalEvents) this.dropDecisions();
    this.hasExternalEvents = false;
    return this.state;
  }

  stage({ facts = [], decisions = [], blobs = [] }: Plan): void {
    if (facts.length + decisions.length === 0) return;
    this.facts.push(...facts);
    this.decisions.push(...decisions);
    (decisions.length > 0 ? this.decisionBlobs : this.factBlobs).push(...blobs);
    this.staged = undefined;
  }

  /** Commits facts that cannot wait for the end of their step. */
  emit(facts: Draft[], blobs?: string[]): Promise<void> {
    this.stage({ facts, blobs });
    return this.flush();
  }

  /** Commits facts in one transaction with `work`. If that gives false, neither happens. */
  emitIf(facts: Draft[], blobs: string[], work: (tx: Transaction) => Promise<boolean>): Promise<boolean> {
    return this.inTurn(async () => {
      const [at, blobsAt] = [this.facts.length, this.factBlobs.length];
      this.stage({ facts, blobs });
      try {
        return await this.write(false, async (tx) => (await work(tx)) || Promise.reject(REFUSED));
      } catch (error) {
        if (error !== REFUSED) throw error;
        this.facts.splice(at, facts.length);
        this.factBlobs.splice(blobsAt, blobs.length);
        this.sending = 0;
        this.staged = undefined;
        return false;
      }
    });
  }

  addDelta(delta: Delta): void {
    const last = this.facts.length > this.sending ? this.facts.at(-1) : undefined;
    if (last && continues(last, delta)) last.data.delta += delta.data.delta;
    else this.facts.push(delta);
    const isWords = delta.type === 'message_update' && delta.data.kind !== 'arguments';
    if (this.isStreaming || !isWords) this.clock.wait(this.flushDeltas);
    else this.flushDeltas();
    this.isStreaming ||= isWords;
  }

  /** Commits the facts. */
  flush(): Promise<void> {
    return this.inTurn(() => this.writeFacts());
  }

  /**
   * Commits all that is staged, and `work` in one transaction with the decisions. False: something was appended
   * meanwhile, and only the facts went in.
   */
  commit(work?: Work): Promise<boolean> {
    this.isStreaming = false;
    return this.inTurn(async () => {
      const current = !this.hasExternalEvents && (this.decisions.length === 0 || (await this.write(true, work)));
      this.dropDecisions();
      await this.writeFacts();
      return current;
    });
  }

  /** Commits the staged decisions and lets go of the session, in one write. False: it is still held. */
  commitAndRelease(): Promise<boolean> {
    return this.inTurn(
      async () => !this.hasExternalEvents && this.decisions.length > 0 && this.write(true, undefined, true),
    );
  }

  /** Reads what others have appended, if the log is known to be past the cursor. */
  catchUpTo(lastSeq: number): Promise<void> {
    this.heard = Math.max(this.heard, lastSeq);
    return this.inTurn(() => this.read(this.heard));
  }

  /** The same without waiting. A failure gives the journal up, and the driver logs it. */
  catchUpSoon(lastSeq: number): void {
    this.catchUpTo(lastSeq).catch((error: unknown) => this.lose(error));
  }

  /** Waits until events of others have been read, but no longer than that, or than until the signal aborts. */
  untilExternalEvents(ms: number, signal: AbortSignal): Promise<void> {
    this.externalEvents ??= new AbortController();
    return sleep(ms, AbortSignal.any([signal, this.externalEvents.signal]));
  }

  /** Saves the fold once more events have come since the last time than it has messages and queued runs, which bounds the cost of both. */
  async saveIfDue(): Promise<void> {
    const { state, cursor, unsaved } = this.folded;
    if (unsaved < Math.max(SNAPSHOT_EVENTS, state.messages.length + state.queue.length)) return;
    this.folded.unsaved = 0;
    const size = await this.store.snapshots.put(this.lease.session, cursor, state);
    this.folded.size = size;
  }

  /** An upload or a rewind takes the lease from an idle session, which would otherwise learn of it only at its next write. */
  async requireLease(): Promise<void> {
    const held = await retryOnOutage(() => this.store.leases.renew([this.lease]), this.lost);
    if (!held.has(this.lease.session)) throw new LeaseLost();
  }

  lose(reason: unknown = LOST): void {
    this.losing.abort(reason);
  }

  /** While one such flush waits for its turn, another would have nothing to add. */
  private readonly flushDeltas = (): void => {
    if (this.isFlushDue || this.facts.length === 0) return;
    this.isFlushDue = true;
    // A failure has given the journal up already.
    this.inTurn(() => {
      this.isFlushDue = false;
      return this.writeFacts();
    }).catch(() => {});
  };

  private dropDecisions(): void {
    this.decisions = [];
    this.decisionBlobs = [];
    this.staged = undefined;
  }

  /** After any failure the journal no longer knows the log, so it is given up. */
  private inTurn<T>(task: () => Promise<T>): Promise<T> {
    return this.turns.run(async () => {
      this.lost.throwIfAborted();
      try {
        return await task();
      } catch (error) {
        this.lose(error);
        throw error;
      }
    });
  }

  /** With or without facts, the lease is then known to be real. */
  private async writeFacts(): Promise<void> {
    if (this.facts.length > 0) await this.write(false);
    else if (this.headStart) await this.endHeadStart(this.headStart);
  }

  /** Resolves to the result of that write, if it could go in with the input. */
  private async endHeadStart(headStart: HeadStart, write?: Write): Promise<Appended | undefined> {
    const result = await headStart.sendWith(write);
    if (!(await headStart.isRight)) throw LOST;
    this.headStart = undefined;
    return result;
  }

  private async write(withDecisions: boolean, work?: Work, release?: boolean): Promise<boolean> {
    const { tenant, session, epoch } = this.lease;
    const [facts, factBlobs] = [this.facts.length, this.factBlobs.length];
    const events = [...this.facts, ...(withDecisions ? this.decisions : [])];
    const write = {
      session,
      events,
      release,
      model: this.folded.state.context.model,
      metadata: [this.folded.state.active?.overrides.metadata, this.folded.state.fields.metadata],
      blobs: [...this.factBlobs, ...(withDecisions ? this.decisionBlobs : [])],
      expect: withDecisions ? this.folded.cursor : undefined,
      // The log takes each number once, and in order. So a commit of unknown outcome can be sent again, and none follows
      // one that a failover has lost.
      lease: { epoch, write: this.writes + 1, ms: this.store.leases.ms },
    };
    this.sending = facts;
    const append = (): Promise<Appended> =>
      work ? this.store.appendWith(tenant, write, work) : this.store.append(tenant, write);
    const result =
      (this.headStart && (await this.endHeadStart(this.headStart, withDecisions && !work ? write : undefined))) ??
      (await retryOnOutage(append, this.lost));
    const isCutShort = result.lastSeq - result.events.length < this.folded.cursor;
    if (result.outcome === 'fenced' || result.outcome === 'missing' || isCutShort) throw new LeaseLost();
    if (result.outcome === 'behind') {
      this.sending = 0;
      await this.read(result.lastSeq);
      return false;
    }

    this.writes++;
    const [first] = result.events;
    const preceding = first ? first.seq - 1 : result.lastSeq;
    if (preceding > this.folded.cursor) await this.read(preceding);
    const before = this.folded.state;
    if (first) {
      const folding = numbered(events, preceding, first.at);
      this.folded = {
        state: advance(before, folding),
        cursor: result.lastSeq,
        size: result.events.reduce((sum, { type, data }) => sum + (isDelta(type) ? 0 : data.length), this.folded.size),
        unsaved: this.folded.unsaved + folding.length,
      };
    }
    this.facts.splice(0, facts);
    this.factBlobs.splice(0, factBlobs);
    this.sending = 0;
    this.staged = undefined;
    this.onCommit(events, before, this.folded.state);
    if (events.some((event) => isProgress(event.type))) this.crashes = 0;
    return true;
  }

  private async read(through: number): Promise<void> {
    if (through <= this.folded.cursor) return;
    const known = this.folded.cursor > 0 ? this.folded : undefined;
    this.folded = await retryOnOutage(
      () => this.store.foldTo(this.lease.tenant, this.lease.session, through, known),
      this.lost,
    );
    this.staged = undefined;
    this.hasExternalEvents = true;
    this.externalEvents?.abort();
    this.externalEvents = undefined;
    this.onExternalEvents();
  }
}

/** Drafts as the events that they become if they follow that seq, without the deltas. */
function numbered(drafts: Draft[], after: number, at: string = new Date().toISOString()): Event[] {
  const events: Event[] = [];
  drafts.forEach(({ type, run_id, data }, i) => {
    if (!isDelta(type)) events.push({ seq: after + i + 1, type, run_id, at, data } as Event);
  });
  return events;
}

function continues(last: Draft, next: Delta): last is Delta {
  if (last.type === 'tool_execution_update' && next.type === last.type) return last.data.call_id === next.data.call_id;
  if (last.type !== 'message_update' || next.type !== last.type) return false;
  return last.data.message_id === next.data.message_id && last.data.index === next.data.index;
}
