import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Step } from '../core/decide.js';
import { decide } from '../core/decide.js';
import { deadlineOf, isOverdue } from '../core/limits.js';
import { isRunnersFault } from '../core/ports/placement.js';
import type { RunState } from '../core/state.js';
import { sleep } from '../lib/time.js';
import type { Lease } from '../log/leases.js';
import type { Folded } from '../log/snapshots.js';
import { draft } from '../protocol/events.js';
import type { HeadStart } from './head-start.js';
import { Journal, LeaseLost } from './journal.js';
import { Network } from './network.js';
import { Observer } from './observer.js';
import { Placement } from './placement.js';
import type { Plan } from './plan.js';
import { Hosting } from './previews/hosting.js';
import { openForVisitors, prepareForVisitors, siteOf } from './previews/live.js';
import type { Site, Stay } from './previews/stay.js';
import { isWorthRetrying, retryingBlobs, retryOnOutage } from './retry-on-outage.js';
import { RunningNodes } from './running-nodes.js';
import type { SessionContext, WorkerParts } from './session-context.js';
import { CANCELLED } from './session-context.js';
import { nextFlowStep } from './steps/flow.js';
import type { PlannedStep } from './steps/index.js';
import { planStep } from './steps/index.js';
import { awaitRunner } from './steps/runner.js';
import { stageBackgroundWrites } from './steps/workspace.js';
import { viewTenant } from './tenant-view.js';

/** A back-off up to this long is sat out. A longer one gives the slot back. */
const SHORT_WAIT_MS = 1500;
/** Steps that wait for nothing, such as refused calls, would otherwise hold the event loop. */
const STEPS_BEFORE_YIELD = 16;
const USER_LIMIT_WAIT_MS = 1000;
const OUTAGE_PAUSE_MS = 250;
/** How often a session that only has visitors looks whether its service's files are due to be saved. */
const HOSTING_MS = 1000;
/** The steps that a run's `max_seconds` cuts short. The others only close what is open. */
const TIMED_STEPS = new Set<Step['type']>([
  'accept_input',
  'select_lead',
  'clone',
  'set_up',
  'call_model',
  'run_calls',
]);

/**
 * - `driving`: it takes one step after another.
 * - `handing_over`: the worker is stopping, so the step in progress is the last. `handOver` leads here.
 * - `released`: it has let go in good order, because the session waits or is idle, or at a hand-over.
 * - `lost`: another has the lease, the session is gone, or a step failed. The next holder recovers from the log.
 */
export type LeaseState = 'driving' | 'handing_over' | 'released' | 'lost';

/** The sessions that wait for one of the worker's slots. */
export interface Crowd {
  isWaiting(): boolean;
  /** Whether one of them has a better right to a slot than this tenant. Each is counted once. */
  outranks(tenant: string): boolean;
}

/** Drives one session for one lease: decide, plan, commit, carry out the effect, and again. */
export class Driver {
  readonly journal: Journal;
  state: LeaseState = 'driving';
  /** The last run that it started. A `limited` one used a `concurrent_runs` slot, so the tenant's queued runs are woken at the release. */
  lastRun: 'none' | 'unlimited' | 'limited' = 'none';
  /** Whose it was, if it is `lost` because its runner is. The next holder then need not wait for the lease to run out. */
  lostRunner?: 'tenant' | 'operator';
  /** It has nothing to do, and keeps the lease for visitors. */
  isOnlyHosting = false;
  private readonly session: SessionContext;
  /** Aborts the step in progress. */
  private step = new AbortController();
  private turnsBegun = 0;
  private shortWait?: AbortController;
  /** When the first of the plannings that have met an outage in a row began. */
  private outageSince?: number;

  constructor(
    parts: WorkerParts,
    lease: Lease,
    private readonly crowd: Crowd,
    cached?: Folded,
    private readonly headStart?: HeadStart,
  ) {
    const blobs = retryingBlobs(parts.store.blobs.of(lease.tenant));
    const journal = new Journal(parts.store, parts.clock, lease, cached, headStart);
    const log = parts.log.child({ tenant: lease.tenant, session: lease.session });
    const tenant = viewTenant(parts.store, parts.ports, journal);
    const network = new Network(parts.proxy, journal, tenant.secrets, () => placement.dial);
    const limited = retryingBlobs(parts.store.blobs.withinLimit(lease.tenant, { session: lease.session }));
    const placement: Placement = new Placement(parts.placer, journal, (host) =>
      host.hold(lease.session, lease.epoch, limited, network.accept),
    );
    const nodes = new RunningNodes(journal);
    const observer = new Observer({ ...parts, log }, lease);
    this.journal = journal;
    this.session = {
      ...parts,
      observer,
      log,
      journal,
      blobs,
      network,
      hosting: new Hosting(
        () => openForVisitors(this.session),
        () => stageBackgroundWrites(this.session),
        () => this.shortWait?.abort(),
      ),
      nodes,
      placement,
      get workspace() {
        return placement.workspace;
      },
      tenant,
    };

    nodes.onNodeFinished = () => this.shortWait?.abort();
    journal.onCommit = (...commit) => observer.see(...commit);
    journal.onExternalEvents = () => {
      this.shortWait?.abort();
      if (journal.folded.state.active?.cancelRequested) this.step.abort(CANCELLED);
    };
    journal.lost.addEventListener('abort', () => {
      this.step.abort(journal.lost.reason);
      this.session.hosting.close();
    });
  }

  /** Resolves once the state is `released` or `lost`. */
  async drive(): Promise<void> {
    const { journal, placement, log, observer, hosting } = this.session;
    let isWarmKept = false;
    try {
      await journal.catchUpTo(journal.lease.lastSeq);
      const run = journal.state.active;
      if (journal.lease.crashed && run) {
        const crashes = journal.lease.isExcused ? run.crashes + 1 : journal.crashes;
        log.warn({ run: run.id, crashes }, 'recovering a run whose worker or runner was lost');
        await journal.emit([draft('run_recovered', run.id, { crashes })]);
      }
      for (let steps = 1; this.state !== 'released'; steps++) {
        if (steps % STEPS_BEFORE_YIELD === 0) await nextTurn();
        isWarmKept = this.state === 'driving';
        await this.advance();
        journal.saveIfDue().catch((error: unknown) => log.warn({ err: error }, 'a snapshot was not saved'));
      }
    } catch (error) {
      [this.state, isWarmKept] = ['lost', false];
      if ([error, journal.lost.reason].some(isRunnersFault))
        this.lostRunner = placement.isOnTenantsRunner ? 'tenant' : 'operator';
      if (!(error instanceof LeaseLost))
        log[this.lostRunner ? 'warn' : 'error'](
          { err: error, run: journal.folded.state.active?.id },
          'gave up a session',
        );
    }
    await hosting.close();
    // Nothing was committed on a wrong guess, so the sandbox still fits the lease before.
    if (this.headStart && !(await this.headStart.isRight)) placement.release(true, journal.lease.epoch - 1);
    else placement.release(isWarmKept);
    observer.close();
    journal.lose();
  }

  /** A running call waits for a person's answer. */
  get isAsking(): boolean {
    return this.journal.folded.state.active?.actions.some((action) => action.during) ?? false;
  }

  /** Keeps the sandbox awake, and the lease, until the stay ends. Undefined if it is letting go. */
  host(stay: Stay): Site | undefined {
    return this.state === 'driving' && this.session.hosting.admit(stay) ? siteOf(this.session, stay) : undefined;
  }

  handOver(): void {
    if (this.state === 'driving') this.state = 'handing_over';
  }

  /** Cuts the step in progress short. The next worker takes it from the log, as after a crash. */
  abandonStep(): void {
    this.step.abort('handed over');
    // What the step has half written must never be saved.
    this.session.placement.release(false);
    void this.session.nodes.abortAll();
  }

  private async advance(): Promise<void> {
    const { journal, network, nodes, hosting, placement } = this.session;
    if (this.isOnlyHosting && journal.hasExternalEvents) await journal.requireLease();
    this.isOnlyHosting = false;
    const controller = new AbortController();
    this.step = controller;
    nodes.hasFinishedNode = false;
    network.reopen();
    hosting.begin('between');
    placement.beginStep();

    const decided = decide(journal.stateForDecision(), Date.now());
    if (decided.type === 'follow_flow' && (await this.waitsForRunner(decided))) return;
    const step =
      decided.type === 'follow_flow'
        ? await this.unlessOutage(() => nextFlowStep(this.session, decided.run, controller.signal))
        : decided;
    if (!step) return;
    // These are not planned, so whatever met an outage has got past it.
    if (step.type === 'rest' || step.type === 'start_run') this.outageSince = undefined;
    if (step.type === 'rest') return this.rest(step.until === null ? null : Math.max(step.until - Date.now(), 0));
    if (step.type === 'start_run') return this.admit(step.run);
    if (this.state === 'handing_over' && step.type !== 'record' && step.type !== 'end_run') return this.rest(0);

    if (await this.waitsForRunner(step)) return;
    // A run may go on for long without a call that saves the files.
    if (step.type === 'call_model' && hosting.isSaveDue) {
      if (await journal.commit()) await hosting.saveIfDue(journal);
      return;
    }
    const visitorsOpening = placement.hasHost && hosting.begin(step.type);
    if (visitorsOpening) await visitorsOpening;
    if (hosting.hasVisitors && step.type === 'call_model') await hosting.refresh();

    // After a turn of its own, a long run gives its slot to a tenant that has fewer.
    if (
      step.type === 'call_model' &&
      !step.run.turn &&
      this.turnsBegun++ > 0 &&
      this.crowd.outranks(journal.lease.tenant)
    )
      return this.release(0);

    const deadline = TIMED_STEPS.has(step.type) ? deadlineOf(journal.state) : undefined;
    // The run's clock stands still while a call of this step waits for an answer, which moves the deadline.
    const onDeadline = (): void => {
      if (isOverdue(journal.state, Date.now())) controller.abort(CANCELLED);
      else timer = setTimeout(onDeadline, SHORT_WAIT_MS);
    };
    let timer = deadline && setTimeout(onDeadline, deadline - Date.now() + 2);
    try {
      const plan = await this.unlessOutage(() => planStep(this.session, step as PlannedStep, controller.signal));
      if (!plan) return;
      this.outageSince = undefined;
      await (plan.waitMs ? this.release(plan.waitMs) : this.commitStep(plan));
    } finally {
      clearTimeout(timer);
    }
  }

  /** True if something else has been done in the step's place, so that it must be decided anew. */
  private async waitsForRunner(step: Step): Promise<boolean> {
    const plan = await this.unlessOutage(async () => (await awaitRunner(this.session, step)) ?? null);
    if (plan) await (plan.waitMs ? this.rest(plan.waitMs, { keepsSlot: false }) : this.commitStep(plan));
    return plan !== null;
  }

  /** Undefined if the planning met an outage. The step is then decided anew, since giving up would count as a crash. */
  private async unlessOutage<T>(plan: () => T | Promise<T>): Promise<T | undefined> {
    const began = Date.now();
    try {
      return await plan();
    } catch (error) {
      this.outageSince ??= began;
      if (!isWorthRetrying(error, this.outageSince)) throw error;
      await sleep(OUTAGE_PAUSE_MS, this.journal.lost);
      return undefined;
    }
  }

  /** The one place where a step is committed. An effect runs only if the decisions before it went in. */
  private async commitStep(plan: Plan): Promise<void> {
    const { journal } = this.session;
    const { facts, blobs, alongWith, effect, startsEarly } = plan;
    if (this.step.signal.aborted) return journal.stage({ facts, blobs });
    journal.stage(plan);
    if (!effect && !alongWith) return;
    const committed = journal.commit(alongWith);
    const started = (startsEarly ? nextTurn(true) : committed).then((mayStart) =>
      mayStart ? effect?.(committed) : undefined,
    );
    const [isCommitted, next] = await Promise.all([committed, started]);
    if (isCommitted && next) await this.commitStep(next);
  }

  /** A run starts only in its turn, and within its tenant's limits. A subagent's run is part of its parent's. */
  private async admit(run: RunState): Promise<void> {
    const { journal, store, tenant } = this.session;
    const othersGoFirst = this.lastRun === 'limited' || (this.lastRun !== 'none' && this.crowd.isWaiting());
    if (this.state === 'handing_over' || othersGoFirst) return this.hostOrRelease(0);
    const limits = await tenant.limits();
    const isLimited =
      typeof (limits.concurrent_runs ?? limits.user_concurrent_runs) === 'number' && !journal.state.parent;
    if (isLimited) {
      const { tenant: id, session } = journal.lease;
      // After a head start, the run may not be in the log yet.
      await journal.flush();
      const answer = await retryOnOutage(
        () => store.transaction((tx) => tx.admission.admit(id, session, run.id, limits)),
        journal.lost,
      );
      if (answer !== 'admitted')
        return answer === 'user' ? this.hostOrRelease(USER_LIMIT_WAIT_MS) : this.hostOrRelease(0, true);
    }
    this.lastRun = isLimited ? 'limited' : 'unlimited';
    return this.commitStep({ decisions: [draft('agent_start', run.id, {})] });
  }

  /** There is nothing to do for that long or, given null, until something is appended. */
  private async rest(waitMs: number | null, { keepsSlot = true } = {}): Promise<void> {
    const { journal, nodes, network, ports, hosting } = this.session;
    const { tenant, session } = journal.lease;
    if (
      waitMs === null &&
      !journal.state.parent &&
      nodes.size === 0 &&
      !nodes.hasFinishedNode &&
      !hosting.hasHadVisitors
    ) {
      void hosting.close();
      network.close();
      if (await journal.commitAndRelease()) return this.markReleased();
    }
    if (!(await journal.commit())) return;
    if (journal.state.parent) await retryOnOutage(() => ports.reportToParent(tenant, session), journal.lost);
    if (journal.hasExternalEvents || nodes.hasFinishedNode) return;
    const isShort = keepsSlot && waitMs !== null && waitMs <= SHORT_WAIT_MS && this.state === 'driving';
    if (nodes.size === 0 && !isShort) return this.hostOrRelease(waitMs);
    await this.wait(isShort ? waitMs : SHORT_WAIT_MS);
  }

  /** Visitors are served meanwhile. False if something has cut it short. */
  private async wait(ms: number): Promise<boolean> {
    const wait = new AbortController();
    this.shortWait = wait;
    if (this.session.hosting.hasVisitors && !(await this.tendVisitors())) return false;
    await sleep(ms, wait.signal);
    return !wait.signal.aborted;
  }

  /** Wakes the sandbox for them. False if something has been appended meanwhile. */
  private async tendVisitors(): Promise<boolean> {
    const { journal, hosting } = this.session;
    if (!(await journal.commit())) return false;
    await prepareForVisitors(this.session);
    if (!(await journal.commit())) return false;
    hosting.begin('rest');
    await hosting.refresh();
    return true;
  }

  /** With visitors it waits a moment and decides again, since letting go would suspend their service. */
  private async hostOrRelease(waitMs: number | null, isParked = false): Promise<void> {
    const { journal, hosting } = this.session;
    if (!hosting.hasVisitors || this.state !== 'driving') return this.release(waitMs, isParked);
    this.isOnlyHosting = true;
    if (!(await this.wait(Math.min(waitMs || HOSTING_MS, HOSTING_MS)))) return;
    // Other sessions have had their chance at its place.
    this.lastRun = 'none';
    await hosting.saveIfDue(journal);
  }

  /** Lets go, unless something has been appended meanwhile. */
  private async release(waitMs: number | null, isParked = false): Promise<void> {
    const { journal, store, network, workspace, hosting } = this.session;
    await hosting.close();
    if (journal.state.active || hosting.hasHadVisitors) {
      // Another worker may go on with the run, so what a process wrote here from now on would be lost.
      await workspace.pause();
      await stageBackgroundWrites(this.session);
    }
    if (!(await journal.commit())) return;
    // A connection logged after the release would look like a lease that is still held.
    network.close();
    await journal.flush();
    if (journal.hasExternalEvents) return;
    const seen = journal.folded.cursor;
    const lastSeq = await retryOnOutage(
      () => store.leases.release(journal.lease, seen, waitMs, isParked),
      journal.lost,
    );
    if (lastSeq === undefined || lastSeq < seen) throw new LeaseLost();
    return lastSeq === seen ? this.markReleased() : journal.catchUpTo(lastSeq);
  }

  private markReleased(): void {
    this.state = 'released';
  }
}
