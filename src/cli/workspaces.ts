import { join } from 'node:path';
import { isLoopback } from '../infra/egress/rules.js';
import { chooseDriver, type SandboxChoice } from '../infra/sandbox/choose.js';
import { makeScratch, sweepIfFull } from '../infra/sandbox/disk/scratch.js';
import { WorkspacePool } from '../infra/sandbox/pool.js';
import type { Log } from '../lib/log.js';
import type { DataFolder } from './data-folder.js';
import type { Settings } from './settings.js';

const workspacesIn = (folder: DataFolder): string => join(folder.cache, 'workspaces');

export function makeRoomForStart(folder: DataFolder): Promise<void> {
  return sweepIfFull(workspacesIn(folder));
}

/** The sandboxes of this machine, for a worker or a runner. */
export async function openWorkspaces(
  choice: Pick<SandboxChoice, 'wanted' | 'mayEmulate' | 'root' | 'say'>,
  folder: DataFolder,
  log: Log,
): Promise<WorkspacePool> {
  const scratch = makeScratch(workspacesIn(folder));
  return new WorkspacePool(await chooseDriver({ ...choice, scratch, hidden: [folder.root] }), scratch, log);
}

/** False for an API node, and for a worker that leaves all sandboxes to runners. */
export function hasOwnWorkspaces(
  settings: Settings,
): settings is Settings & { REPRISE_SANDBOX: SandboxChoice['wanted'] } {
  return settings.role !== 'api' && settings.REPRISE_SANDBOX !== 'runner';
}

/** A worker's, if it has any. */
export async function openOwnWorkspaces(
  settings: Settings,
  folder: DataFolder,
  log: Log,
  say: (message: string) => void,
): Promise<WorkspacePool | undefined> {
  if (!hasOwnWorkspaces(settings)) return undefined;
  const { REPRISE_SANDBOX: wanted, REPRISE_SANDBOX_ROOT: root, HOST: host, role } = settings;
  return openWorkspaces({ wanted, root, say, mayEmulate: role === 'all' && isLoopback(host) }, folder, log);
}
