import { once } from 'node:events';
import type { Step } from '../../core/decide.js';
import type { Sandbox } from '../../core/ports/sandbox.js';
import { Serial } from '../../lib/time.js';
import type { Journal } from '../journal.js';
import type { Stay } from './stay.js';

/** These open the sandbox with settings of their own, or decide what it will have. */
const PREPARING = new Set<string>(['select_environment', 'clone', 'set_up']);
const SAVE_MS = { least: 2000, most: 30_000 };

/**
 * Shares a session's sandbox between its steps and its visitors. Opening a workspace at a checkpoint that a step has just
 * left behind would throw it away, so a visitor opens it only in turn, and otherwise takes the sandbox that the step has.
 */
export class Hosting {
  /** Held from the start of a save until its checkpoint is staged, and while the workspace is being opened. */
  readonly turns = new Serial();
  /** Visitors may have woken the sandbox during this lease, so it is suspended and saved before the lease is let go. */
  hasHadVisitors = false;
  private save = { pauseMs: SAVE_MS.least, dueAt: 0 };
  private stay?: Stay;
  /** `between` steps the sandbox may move to another host. `closed`: the driver is letting go. */
  private step: Step['type'] | 'between' | 'closed' = 'between';
  private ofStep?: Sandbox;
  private ofVisitors?: Sandbox;
  private readonly steps = new EventTarget();

  /** `open` opens the workspace as the log has it now. `onChange` tells a driver that waits of a stay's start and end. */
  constructor(
    private readonly open: () => Promise<Sandbox>,
    private readonly stageWrites: () => Promise<void>,
    private readonly onChange: () => void,
  ) {}

  get hasVisitors(): boolean {
    return this.stay !== undefined && !this.stay.ended.aborted;
  }

  get isSaveDue(): boolean {
    return this.hasHadVisitors && performance.now() >= this.save.dueAt;
  }

  /** False if the driver is letting go. */
  admit(stay: Stay): boolean {
    if (this.step === 'closed') return false;
    if (this.stay === stay) return true;
    [this.stay, this.hasHadVisitors] = [stay, true];
    stay.ended.addEventListener('abort', this.onChange);
    this.onChange();
    return true;
  }

  /** Ends the stay at once, and admits no other until the next step. Resolves once no visitor is opening the workspace. */
  close(): Promise<void> | undefined {
    [this.step, this.ofVisitors] = ['closed', undefined];
    this.stay?.end();
    return this.stay && this.turns.run(async () => {});
  }

  /** A service may write all the time, as to its own log. So each save that finds a change doubles the time to the next. */
  async saveIfDue(journal: Journal): Promise<void> {
    if (!this.isSaveDue) return;
    const before = journal.state.checkpoint;
    await this.stageWrites();
    await journal.flush();
    const pauseMs = journal.state.checkpoint === before ? SAVE_MS.least : Math.min(2 * this.save.pauseMs, SAVE_MS.most);
    this.save = { pauseMs, dueAt: performance.now() + pauseMs };
  }

  /** A step that prepares the sandbox has to wait for what this returns, which is a visitor's opening of it. */
  begin(step: Step['type'] | 'between'): Promise<void> | undefined {
    [this.step, this.ofStep] = [step, undefined];
    if (!this.stay) return undefined;
    this.steps.dispatchEvent(new Event('step'));
    if (!PREPARING.has(step)) return undefined;
    return this.turns.run(async () => {
      this.ofVisitors = undefined;
    });
  }

  openForStep(open: () => Promise<Sandbox>): Promise<Sandbox> {
    return this.turns.run(async () => (this.ofStep = await open()));
  }

  async forVisitor({ ended }: Stay): Promise<Sandbox> {
    for (;;) {
      ended.throwIfAborted();
      const sandbox = this.ofVisitors?.alive ? this.ofVisitors : await this.openForVisitors();
      if (sandbox) return sandbox;
      if (this.isTaken) await once(this.steps, 'step', { signal: ended });
    }
  }

  /** Between steps: the last one may have suspended the sandbox, or changed the files from outside. A failure is the next visitor's. */
  async refresh(): Promise<void> {
    if (!this.hasVisitors || !this.ofVisitors) return;
    await this.openForVisitors().catch(() => {
      this.ofVisitors = undefined;
    });
  }

  /** The step in progress has the workspace, and no sandbox to share. */
  private get isTaken(): boolean {
    return (
      this.step === 'closed' || this.step === 'between' || PREPARING.has(this.step) || this.ofStep?.alive === false
    );
  }

  private openForVisitors(): Promise<Sandbox | undefined> {
    return this.turns.run(async () => {
      if (this.isTaken || !this.hasVisitors) return undefined;
      this.ofVisitors = this.ofStep ?? (await this.open());
      return this.ofVisitors;
    });
  }
}
