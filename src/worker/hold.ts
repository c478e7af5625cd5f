import type { Blobs } from '../core/ports/blobs.js';
import type { Capability, Scope } from '../core/ports/capability.js';
import type { ModelCatalog } from '../core/ports/model.js';
import type { SandboxLimits, Workspace, Workspaces } from '../core/ports/sandbox.js';
import { agentOf } from '../core/state.js';
import type { Log } from '../lib/log.js';
import type { AgentDefinition } from '../protocol/agents.js';
import type { Store } from '../store/store.js';
import type { Journal } from './journal.js';

export interface WorkerParts {
  store: Store;
  models: ModelCatalog;
  workspaces: Workspaces;
  /** In the order of their prompt layers and tools. */
  capabilities: Capability[];
  log: Log;
}

/** All that a step needs, for as long as this worker holds the session. */
export interface Hold extends WorkerParts {
  journal: Journal;
  workspace: Workspace;
  blobs: Blobs;
}

/** The reason of a step's signal when its run was cancelled. With any other, the step's outcome is not wanted. */
export const CANCELLED = 'cancelled';

export function isAbandoned(signal: AbortSignal): boolean {
  return signal.aborted && signal.reason !== CANCELLED;
}

export function scopeOf({ journal, workspace, workspaces }: Hold, signal: AbortSignal): Scope {
  const { state, lease } = journal;
  const agent = agentOf(state);
  return {
    tenant: lease.tenant,
    session: lease.session,
    state,
    agent,
    signal,
    sandboxKind: workspaces.kind,
    sandbox: () => workspace.open(state.checkpoint, limitsOf(agent)),
  };
}

function limitsOf({ sandbox }: AgentDefinition): SandboxLimits {
  return { memoryMb: sandbox?.memory_mb ?? 1024, cpus: sandbox?.cpus ?? 1 };
}
