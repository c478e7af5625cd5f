import { runnerOf } from '../core/agent.js';
import type { Dial, HostedWorkspace, Place, Placer, SandboxHost } from '../core/ports/placement.js';
import type { SandboxKind, Workspace } from '../core/ports/sandbox.js';
import { TenantError } from '../lib/errors.js';
import type { Journal } from './journal.js';

/** For an agent that needs no sandbox, and so has not waited for one. */
const USUAL_KIND: SandboxKind = { driver: 'bubblewrap', limits: 'rlimits', hasJobs: true, runsPrograms: true };

const refuse = (): Promise<never> => Promise.reject(new TenantError('its runner is not connected'));

/** The workspace of a session that is on no host. */
const NOWHERE: Workspace = {
  open: refuse,
  save: refuse,
  prepare() {},
  warmSandbox: () => undefined,
  mayHaveChanged: () => false,
  pause: async () => {},
  undoIfDiskWasFull: async () => false,
  release() {},
};

/** Where a session's sandbox is during one lease. It moves only between steps. */
export class Placement {
  private held?: { host: SandboxHost; workspace: HostedWorkspace };
  private hasBegun = false;
  private isInUse = false;

  constructor(
    private readonly placer: Placer,
    private readonly journal: Journal,
    private readonly hold: (host: SandboxHost) => HostedWorkspace,
  ) {}

  get workspace(): Workspace {
    return this.held?.workspace ?? NOWHERE;
  }

  get hasHost(): boolean {
    return this.held !== undefined;
  }

  get kind(): SandboxKind {
    return this.held?.host.kind ?? USUAL_KIND;
  }

  get isOnTenantsRunner(): boolean {
    return this.held?.host.runner?.isOperators === false;
  }

  /** From the network of the session's runner, if that is its tenant's own. */
  get dial(): Dial | undefined {
    return this.held?.host.runner?.dial;
  }

  /** Before each step. The first takes up whatever is warm, which a lease without a hold would make stale. */
  beginStep(): void {
    this.isInUse = false;
    if (this.hasBegun) return;
    this.hasBegun = true;
    this.moveTo(this.placer.nearest(this.place, this.journal.lease.session));
  }

  /** This step uses the sandbox. If its runner is lost now, the step's outcome is unknown, as after a crash. */
  use(): Workspace {
    this.isInUse = true;
    this.giveUpIfLost();
    return this.workspace;
  }

  /** Goes to where the agent's sandbox belongs now, after `leave`. Returns whether it can be used. */
  async settle(leave: () => Promise<void>): Promise<boolean> {
    const host = await this.placer.find(this.place, this.journal.lease.session);
    if (host !== this.held?.host || this.held?.workspace.lost?.aborted) {
      await leave();
      this.release(false);
      this.moveTo(host);
    }
    return host !== undefined && host.runner?.state !== 'away';
  }

  release(keep: boolean, epoch?: number): void {
    const { held } = this;
    this.held = undefined;
    held?.workspace.lost?.removeEventListener('abort', this.giveUpIfLost);
    held?.workspace.release(keep, epoch);
  }

  private get place(): Place {
    return { tenant: this.journal.lease.tenant, runner: runnerOf(this.journal.state) };
  }

  private moveTo(host: SandboxHost | undefined): void {
    this.held = host && { host, workspace: this.hold(host) };
    this.held?.workspace.lost?.addEventListener('abort', this.giveUpIfLost);
  }

  private readonly giveUpIfLost = (): void => {
    const lost = this.held?.workspace.lost;
    if (lost?.aborted && this.isInUse) this.journal.lose(lost.reason);
  };
}
