import type {
  Compactor,
  FlowRunner,
  PlanScope,
  Plugin,
  Scope,
  SubagentTask,
  Tool,
  ToolResult,
} from '../core/ports/capability.js';
import type { ModelCatalog } from '../core/ports/model.js';
import type { BuiltEnvironment, VolumeChange } from '../core/ports/sandbox.js';
import type { Secrets, SecretsOwner } from '../core/secrets.js';
import type { ChildState } from '../core/state.js';
import type { Saved } from '../core/workspace/editor.js';
import type { JsonObject } from '../lib/json.js';
import type { Folded } from '../log/snapshots.js';
import type { Transaction } from '../log/store.js';
import type { TenantProfile } from '../log/tenants.js';
import type { HookName } from '../protocol/connections.js';
import type { SelectedEnvironment } from '../protocol/environments.js';
import type { DataOf, Draft } from '../protocol/events.js';
import type { Checkpoint } from '../protocol/files.js';
import type { RunError } from '../protocol/runs.js';
import type { TenantLimits } from '../protocol/tenants.js';

/** What the runtime needs from the features above it. Each is given by one feature's `ports`. */
export interface RuntimePorts {
  /** `given` names the secrets that the session's agents refer to. */
  secrets(tenant: string, session: SecretsOwner, given: readonly string[]): Promise<Secrets>;
  signingSecret(tenant: string): Promise<string>;
  models(tenant: string, profile: TenantProfile, secrets: () => Promise<Secrets>): Promise<ModelCatalog>;
  /** Which monthly limit on cost has been reached, in words, if any has. */
  spentLimit(tenant: string, user: string | null, limits: TenantLimits): Promise<string | undefined>;
  /** Sets a call's cost aside until it ends. False if it must wait, since the calls in flight may use up a monthly limit. */
  reserveCost(call: PlannedCall, limits: TenantLimits): Promise<boolean>;
  prepareSubagent(parent: ParentCall, task: SubagentTask): Promise<NewChildSession>;
  /** Brings a parent's log up to date with this subagent. */
  reportToParent(tenant: string, session: string): Promise<void>;
  /** The report of a background subagent that has ended, with the merge of its files. */
  collectSubagent(child: ChildState, scope: Scope): Promise<ToolResult>;
  /** Those that have the hook, in the order in which they are asked. */
  plugins(hook: HookName, scope: Scope): Promise<Plugin[]>;
  replayer: Replayer;
  selectLead(request: string, scope: PlanScope): Promise<DataOf<'team_selected'> | RunError>;
  /** The version of that environment that the session is to keep. */
  selectEnvironment(name: string, scope: Scope): Promise<EnvironmentChoice>;
  environment(tenant: string, selected: SelectedEnvironment): Promise<BuiltEnvironment>;
  compactor: Compactor;
  flows: FlowRunner;
  volumes: Volumes;
}

/** The compiler keeps this whole, so that a port which no feature gives stops the start, and not a run. */
export const PORT_NAMES = Object.keys({
  secrets: true,
  signingSecret: true,
  models: true,
  spentLimit: true,
  reserveCost: true,
  prepareSubagent: true,
  reportToParent: true,
  collectSubagent: true,
  plugins: true,
  replayer: true,
  selectLead: true,
  selectEnvironment: true,
  environment: true,
  compactor: true,
  flows: true,
  volumes: true,
} satisfies Record<keyof RuntimePorts, true>) as (keyof RuntimePorts)[];

/** What stands in for the outside in a replay. The runtime asks it only there. */
export interface Replayer {
  /** The tool, answering from the recordings where it would otherwise reach outside. */
  tool(tool: Tool, scope: Scope): Tool;
  /** `diverge` is told where the replay goes on without knowing what would have been answered. */
  plugin(plugin: Plugin, scope: Scope, diverge: (reason: string) => void): Plugin;
  /** For a call that would wait for a person: the recorded denial, or else the arguments to run it with. */
  approval(
    name: string,
    args: JsonObject,
    scope: Scope,
    diverge: (reason: string) => void,
  ): Promise<ToolResult | { args: JsonObject }>;
  /** The files after a clone or a setup script that the original ran over the network, if they still hold. */
  script(script: string, scope: Scope): Promise<Saved | undefined>;
  /** What the original had of each mount by now, by `mountKey`. */
  volumes(scope: Scope): Promise<Map<string, RecordedVolume>>;
}

export interface RecordedVolume {
  first: Checkpoint;
  /** Those of other sessions, in order. */
  changes: { from: Checkpoint; to: Checkpoint }[];
}

export interface Volumes {
  /** The events for the mounts that are not as the state has them. The session holds their blobs from the event `seq` on. */
  see(scope: Scope, seq: number, recorded?: Map<string, RecordedVolume>): Promise<Draft[]>;
  /** Merges the changes into the volumes as they are now, and again for as long as `attempt` gives false. */
  commit(scope: Scope, changes: VolumeChange[], attempt: (merged: MergedVolumes) => Promise<boolean>): Promise<void>;
}

export interface MergedVolumes {
  events: Draft[];
  blobs: string[];
  /** For the model: what could not be kept, and why. */
  fault?: string;
  /** In the transaction of the events, which follow `seq`. False if another has changed one of the volumes meanwhile. */
  write(tx: Transaction, seq: number): Promise<boolean>;
}

export type EnvironmentChoice =
  | { status: 'building' }
  | { status: 'failed'; message: string }
  /** The version is kept for as long as a session holds the blob `pin`. */
  | { status: 'ready'; selected: SelectedEnvironment; pin: string };

/** A model call that is about to be made. */
export interface PlannedCall {
  tenant: string;
  user: string | null;
  session: string;
  run: string;
  /** A flow's step, or 0 for an agent's turn. */
  step: number;
  /** The session's last event before it. */
  seq: number;
  /** The most that it may cost. */
  usd: number;
}

export interface ParentCall {
  tenant: string;
  session: string;
  folded: Folded;
  callId: string;
  traceparent?: string;
}

export interface NewChildSession {
  session: string;
  /** In the transaction of the parent's `subagent_start`. */
  write(tx: Transaction): Promise<unknown>;
}
