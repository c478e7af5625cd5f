import { LRUCache } from 'lru-cache';
import type { Blobs } from '../../core/ports/blobs.js';
import type { OnConnection } from '../../core/ports/network.js';
import type { SandboxKind, Workspace, Workspaces } from '../../core/ports/sandbox.js';
import type { Log } from '../../lib/log.js';
import { coalesced, every, type Routine } from '../../lib/time.js';
import { Bases } from './disk/bases.js';
import type { Watched } from './disk/guard.js';
import { DiskGuard } from './disk/guard.js';
import { removeTree } from './disk/home.js';
import { Watches } from './disk/tracker.js';
import type { SandboxDriver } from './driver.js';
import { EnvironmentCache } from './environment-cache.js';
import { forwardedTo } from './held-workspace.js';
import { type IdleSandbox, idleMemoryOfWorker, overIdleMemory } from './idle-memory.js';
import { type Host, LocalWorkspace } from './local-workspace.js';

export const WARM_MS = 600_000;
/** A process can have a timer wake it from its suspension, so what an idle sandbox holds may grow. */
const REMEASURE_MS = 30_000;

interface Warm {
  workspace: LocalWorkspace;
  epoch: number;
  /** Unset until it has been measured, and null if it has no sandbox. */
  memory?: IdleSandbox | null;
}

/** This worker's workspaces. One that its session has let go of stays warm for a while. */
export class WorkspacePool implements Workspaces {
  private readonly warm: LRUCache<string, Warm>;
  readonly disk: DiskGuard;
  private readonly host: Host;
  private readonly held = new Set<LocalWorkspace>();
  private readonly discarding = new Set<Promise<void>>();
  private readonly idleBytes = idleMemoryOfWorker();
  private readonly boundMemory = coalesced(() => this.stopThoseOverMemory());
  private readonly remeasuring: Routine;
  private readonly warn: (error: unknown) => void;

  constructor(
    private readonly driver: SandboxDriver,
    private readonly scratch: string,
    log: Log,
    warmMs: number = WARM_MS,
  ) {
    const watched = (): Watched[] => [...this.held].flatMap((workspace) => workspace.watched ?? []);
    this.disk = new DiskGuard(scratch, { watched, dropIdle: () => this.dropIdle() }, log);
    this.host = {
      driver,
      scratch,
      disk: this.disk,
      environments: new EnvironmentCache(scratch, this.disk, driver.owner),
      bases: new Bases(scratch, log, driver.owner),
      watches: new Watches(log),
    };
    this.warm = new LRUCache({
      max: driver.mostWarm,
      ttl: warmMs,
      ttlAutopurge: true,
      dispose: ({ workspace }, _, reason) => reason !== 'delete' && this.discard(workspace),
    });
    this.warn = (error) => log.warn({ err: error }, 'the memory of idle sandboxes was not bounded');
    const remeasure = (): Promise<unknown> => {
      for (const warm of this.warm.values()) warm.memory = undefined;
      return this.boundMemory();
    };
    this.remeasuring = every(REMEASURE_MS, remeasure, this.warn);
  }

  /** Those that are warm or in use. */
  get size(): number {
    return this.warm.size + [...this.held].filter((workspace) => workspace.isWarm).length;
  }

  get kind(): SandboxKind {
    return this.driver.kind;
  }

  /** What is slow with large workspaces on this host, and why, in sentences for its operator. */
  async slowPaths(): Promise<string[]> {
    const { driver, watches, bases } = this.host;
    const emulated = !driver.kind.runsPrograms && 'the shell is emulated';
    const blind = !driver.seesOpenFiles && "Reprise may not look at its sandboxes' processes in /proc";
    const [saves, forks] = [emulated || blind || (await watches.fault()), emulated || (await bases.fault())];
    return [
      ...(saves ? [`Each save scans all files, because ${saves}.`] : []),
      ...(forks ? [`Each fork and subagent copies all files, because ${forks}.`] : []),
    ];
  }

  hold(session: string, epoch: number, blobs: Blobs, onConnection?: OnConnection): Workspace {
    const warm = this.warm.get(session);
    if (warm && warm.epoch !== epoch - 1 && !warm.workspace.keepAsStale()) this.drop(session);
    const workspace = this.take(session) ?? new LocalWorkspace(this.host, blobs);
    workspace.onConnection = onConnection;
    this.held.add(workspace);
    return {
      ...forwardedTo(workspace),
      prepare: (...args) => this.held.has(workspace) && workspace.prepare(...args),
      release: (keep, lastEpoch = epoch) => {
        workspace.onConnection = undefined;
        this.held.delete(workspace);
        if (!keep || !workspace.isWarm) return this.discard(workspace);
        this.warm.set(session, { workspace, epoch: lastEpoch });
        this.boundMemory().catch(this.warn);
      },
    };
  }

  drop(session: string): void {
    const workspace = this.take(session);
    if (workspace) this.discard(workspace);
  }

  private async stopThoseOverMemory(): Promise<void> {
    for (const warm of [...this.warm.values()])
      if (warm.memory === undefined) warm.memory = (await warm.workspace.measure()) ?? null;
    // Listed anew, since a session may have taken its workspace back meanwhile.
    const idle = [...this.warm.values()].flatMap((warm) => (warm.memory ? [{ ...warm.memory, warm }] : []));
    const over = overIdleMemory(idle, this.idleBytes);
    for (const { warm } of over) warm.memory = null;
    await Promise.all(over.map(({ warm }) => warm.workspace.stopSandbox()));
  }

  private async dropIdle(): Promise<void> {
    for (const session of [...this.warm.keys()]) this.drop(session);
    await Promise.all(this.discarding);
    await Promise.all([this.host.environments.shrink(), this.host.bases.shrink()]);
  }

  async close(): Promise<void> {
    await Promise.all([this.disk.stop(), this.remeasuring.stop(), this.dropIdle()]);
    this.host.watches.close();
    await this.driver.close();
    await removeTree(this.scratch);
  }

  private take(session: string): LocalWorkspace | undefined {
    const workspace = this.warm.get(session)?.workspace;
    this.warm.delete(session);
    return workspace;
  }

  private discard(workspace: LocalWorkspace): void {
    const done = workspace.discard().finally(() => this.discarding.delete(done));
    this.discarding.add(done);
  }
}
