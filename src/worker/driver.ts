import { decide, type Step } from '../core/decide.js';
import { finishRun } from '../core/ending.js';
import { placeFiles } from '../core/workspace/inputs.js';
import { sleep } from '../lib/time.js';
import { draft } from '../protocol/events.js';
import type { Lease } from '../store/leases.js';
import { CANCELLED, type Hold, type WorkerParts } from './hold.js';
import { type Folded, Journal, LeaseLost } from './journal.js';
import { callModel } from './model-step.js';
import { patientBlobs, patiently } from './patience.js';
import { runCalls } from './tool-step.js';

/** A back-off up to this long is sat out. A longer one gives the slot back. */
const SHORT_WAIT_MS = 1500;

/** Drives one session for one lease: decide, carry the step out, append, and again until there is nothing to do. */
export class Driver {
  readonly journal: Journal;
  private readonly hold: Hold;
  private step = new AbortController();
  private handingOver = false;

  constructor(parts: WorkerParts, lease: Lease, cached?: Folded) {
    const blobs = patientBlobs(parts.store.blobs.of(lease.tenant));
    const journal = new Journal(parts.store, lease, cached);
    const log = parts.log.child({ tenant: lease.tenant, session: lease.session });
    this.journal = journal;
    this.hold = { ...parts, log, journal, blobs, workspace: parts.workspaces.hold(lease.session, lease.epoch, blobs) };
    journal.onNews = () => journal.folded.state.active?.cancelRequested && this.step.abort(CANCELLED);
    journal.lost.addEventListener('abort', () => this.step.abort(journal.lost.reason));
  }

  /** True if it let go in good order. Otherwise the lease runs out, and whoever comes next recovers from the log. */
  async drive(): Promise<boolean> {
    const { journal, workspace, log } = this.hold;
    try {
      await journal.hear(journal.lease.lastSeq);
      const run = journal.state.active;
      if (journal.lease.crashed && run) {
        log.warn({ run: run.id, crashes: journal.crashes }, 'recovering a run whose worker was lost');
        journal.addFacts([draft('run_recovered', run.id, { crashes: journal.crashes })]);
        await journal.flush();
      }
      while (await this.advance());
      workspace.release(!this.handingOver);
      return true;
    } catch (error) {
      if (!(error instanceof LeaseLost)) log.error({ err: error }, 'gave up a session');
      workspace.release(false);
      return false;
    } finally {
      journal.lose();
    }
  }

  /** Lets go after the step in progress. */
  handOver(): void {
    this.handingOver = true;
  }

  /** Cuts the step in progress short. The next worker takes it from the log, as after a crash. */
  abandonStep(): void {
    this.step.abort('handed over');
  }

  /** False once the lease has been released. */
  private async advance(): Promise<boolean> {
    const step = decide(this.journal.look(), Date.now());
    this.step = new AbortController();
    if (step.type === 'rest') return this.rest(step.until === null ? null : step.until - Date.now());
    if (this.handingOver && (step.type === 'call_model' || step.type === 'run_calls')) return this.rest(0);
    await this.carryOut(step, this.step.signal);
    return true;
  }

  private async carryOut(step: Exclude<Step, { type: 'rest' }>, signal: AbortSignal): Promise<void> {
    const { journal, store, blobs } = this.hold;
    const { tenant, session } = journal.lease;
    switch (step.type) {
      case 'record':
        return journal.addDecisions(step.events);
      case 'accept_input': {
        const placed = await placeFiles(blobs, journal.state.checkpoint, step.run.id, [step.input]);
        return journal.addDecisions(
          [...placed.events, draft('input_accepted', step.run.id, { input_id: step.input.id })],
          placed.blobs,
        );
      }
      case 'call_model':
        return callModel(this.hold, step.run, signal);
      case 'run_calls':
        return runCalls(this.hold, step.run, step.calls, signal);
      case 'end_run': {
        const batch = await finishRun(journal.state, step.run, step.ending, {
          blobs,
          deltasOf: (id) => patiently(() => store.events.deltasOf(tenant, session, id), journal.lost),
        });
        return journal.addDecisions(batch.events, batch.blobs);
      }
    }
  }

  private async rest(waitMs: number | null): Promise<boolean> {
    const { journal, store } = this.hold;
    if (!(await journal.commit())) return true;
    if (waitMs !== null && waitMs <= SHORT_WAIT_MS && !this.handingOver) {
      await sleep(waitMs, this.step.signal);
      return true;
    }
    if (journal.hasNews) return true;
    const seen = journal.folded.cursor;
    const lastSeq = await patiently(() => store.leases.release(journal.lease, seen, waitMs), journal.lost);
    if (lastSeq === undefined) throw new LeaseLost();
    if (lastSeq === seen) return false;
    await journal.hear(lastSeq);
    return true;
  }
}
