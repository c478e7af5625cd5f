import { z } from 'zod';
import { codeOf, messageOf, rootCause, TenantError } from '../../lib/errors.js';
import type { JsonObject } from '../../lib/json.js';
import type { Mask } from '../../lib/mask.js';
import type { PendingAction, Resolution } from '../../protocol/actions.js';
import type { AgentDefinition, SessionAgent } from '../../protocol/agents.js';
import type { HookName, Permission } from '../../protocol/connections.js';
import { type Outcome, type ResultBlock, type TextBlock, text } from '../../protocol/content.js';
import type { Guard } from '../../protocol/delegation.js';
import { type Fault, faultOf } from '../../protocol/errors.js';
import type { DataOf, Draft, Effect, PromptLayer, ToolSpec, Verdict } from '../../protocol/events.js';
import type { Checkpoint } from '../../protocol/files.js';
import type { Planned } from '../../protocol/projects.js';
import type { Question } from '../../protocol/questions.js';
import type { Source } from '../../protocol/runs.js';
import type { TenantSettings } from '../../protocol/tenants.js';
import type { Step } from '../decide.js';
import type { Ending } from '../ending.js';
import { NOTICES } from '../notices.js';
import type { Secrets } from '../secrets.js';
import type { OpenNode, RunState, SessionState } from '../state.js';
import type { Blobs } from './blobs.js';
import type { ModelAnswer, ModelCatalog, ModelClient, ModelQuestion } from './model.js';
import type { Gate, Outbound } from './network.js';
import type { Sandbox, SandboxKind, VolumeChange } from './sandbox.js';

/** The session, as a capability sees it. */
export interface Scope {
  tenant: string;
  session: string;
  state: SessionState;
  agent: AgentDefinition;
  sandboxKind: SandboxKind;
  signal: AbortSignal;
  /** Starts the sandbox if it is not warm. */
  sandbox(): Promise<Sandbox>;
  /** The same if it is warm, without starting or waking it. */
  warmSandbox(): Promise<Sandbox | undefined>;
  /** The only way out for that tool or plugin. In a replay, unless the name is among its `live_tools`, it takes only trips through the call's `gate`. */
  egressFor(name: string): Outbound;
  blobs: Blobs;
  secrets(): Promise<Secrets>;
  /** What the tenant checks our requests against. */
  signingSecret(): Promise<string>;
  settings(): Promise<TenantSettings>;
  models(): Promise<ModelCatalog>;
  /** A model call outside a turn. It is retried, held to the budget and charged. */
  askModel(question: ModelQuestion): Promise<ModelAnswer>;
  /** The same for the operator's embedding model. It throws what went wrong. */
  embed(texts: string[]): Promise<Float32Array[]>;
}

/** The scope while a turn or a call is being prepared. */
export interface PlanScope extends Scope {
  /** Logs a warning, once for each run. */
  warn(code: string, message: string): void;
}

export interface CallScope extends Scope {
  callId: string;
  /** JSON Pointers to the strings among the arguments that stand for numbers above 2^53. */
  largeNumbers?: string[];
  /** Live output for the session's readers. */
  report(delta: string): void;
  /** Results are masked in any case. A tool that cuts its output masks it first, or half a secret would show. */
  mask: Mask;
  /** For connections to where the model says. */
  gate: Gate;
  /** Those of the paths, or for `fetch` the URLs, that the permissions let this call open. */
  permitted(paths: string[]): Promise<string[]>;
  /** What the call paused with, if it is being resumed. */
  handle?: JsonObject;
  /** `state` is as it was when the call began. This has the results of the calls beside it too. */
  currentState(): SessionState;
  /** The client's answer, when a deferred call is run. */
  output?: Resolution;
  approval?: Resolution;
  /**
   * Puts a question from `name` to the user, for a call that cannot be paused. One at a time. The answer is undefined if
   * the signal aborts first, or if nobody can be asked.
   */
  ask(name: string, question: Question, signal: AbortSignal): Promise<Resolution | undefined>;
}

export interface ToolResult {
  outcome: Outcome;
  content: ResultBlock[];
  /** The call left processes running in the sandbox. */
  background?: boolean;
  /** The call spent its time waiting, so making it again is no sign of being stuck. */
  waited?: boolean;
  /** The documents that the result quotes. */
  sources?: Source[];
  /** Committed with the call's end. */
  events?: Draft[];
  /** What a replay made of the call or, in any other run, what a later replay needs to know of it. */
  replay?: Pick<DataOf<'tool_execution_end'>, 'replayed' | 'recording' | 'divergence' | 'departed' | 'scratch'>;
  /** Set on a recorded result, which has been through its original's `after_tool` hooks. */
  screening?: Screening;
  blobs?: string[];
  /** Merged into their volumes in the commit of the call's end. */
  volumes?: VolumeChange[];
  /** This is no result yet. The call holds no worker, and is run again with this handle after that time. */
  pause?: { handle: JsonObject; ms: number };
}

export interface Screening {
  /** Each plugin's digest, or its name where the log has none. Unset if they are not known. */
  by?: string[];
  /** One of them changed or withheld the result, so what the tool said is lost. */
  isAltered: boolean;
}

export interface Tool {
  spec: ToolSpec;
  /** What is wrong with these arguments, if anything. */
  check(args: JsonObject, scope: Scope): Promise<string | undefined>;
  /** For a tool whose effect depends on its arguments. */
  effectOf?(args: JsonObject): Effect;
  /** It passes its arguments on as JSON text, in which the scope's `largeNumbers` are numbers. */
  takesLargeNumbers?: boolean;
  /** It puts back what masks in its arguments stand for. Any other call that changes files is refused with one. */
  restoresMasks?: boolean;
  /** Whether the call is carried out elsewhere than in the sandbox or in Reprise. A replay answers it from the log. */
  isRemote?(args: JsonObject): boolean;
  /** Stops the work of a paused call whose run has ended. It may be asked twice. */
  abandon?(args: JsonObject, handle: JsonObject, scope: Scope): Promise<void>;
  /** It waits for a person whatever the permissions say, and is not put to them. */
  alwaysAsks?: boolean;
  /** Its deferred call is a `Question` for the user, and no work for their client. */
  isQuestion?: boolean;
  /** It reads and changes nothing outside the conversation, so the permissions' mode lets it run. Rules still hold. */
  isHarmless?: boolean;
  /** Why it is not offered from the start. A call to it still takes the usual path. */
  withheld?: 'denied' | 'deferred';
  /** It is deferred, and is offered since the model has looked it up. */
  isFound?: boolean;
  /** For a deferred call that a subagent carries out. `run` follows once that has ended, or at once if it is in the background. */
  delegate?(args: JsonObject, scope: Scope): Promise<SubagentTask | ToolResult>;

  run(args: JsonObject, scope: CallScope): Promise<ToolResult>;
}

/** A subagent's task. */
export interface SubagentTask {
  name: string;
  agent: SessionAgent;
  input: string;
  background: boolean;
  fork: boolean;
  /** Besides those of its parent. */
  guards: Guard[];
}

/** The order of a flow's nodes, and the work of those that are no calls. */
export interface FlowRunner {
  /** Like the core's `decide`. `isRunning` says which steps this worker has in progress. */
  decide(state: SessionState, isRunning: (step: number) => boolean, now: number): Step;
  /** Returns the events of the node's end, or none if the signal aborts first. */
  run(node: OpenNode, scope: Scope): Promise<Draft[]>;
}

export interface Plugin {
  name: string;
  /** Of its source or URL. */
  digest?: string;
  /** True if it runs outside Reprise, so that a replay must not ask it. */
  isRemote?: boolean;
  /** Throws if the plugin fails or overruns. */
  ask(hook: HookName, event: JsonObject): Promise<Verdict>;
}

/** The model that a conversation has to fit. */
export interface CompactionTarget {
  model: ModelClient;
  reason: 'threshold' | 'overflow' | 'manual';
}

export interface Compactor {
  isNeeded(scope: Scope, model: ModelClient): boolean;
  /** The events that make the conversation smaller. None, if it cannot be. */
  compact(scope: PlanScope, fit: CompactionTarget): Promise<Draft[]>;
}

/** A call as it is about to run. */
export interface CheckedCall {
  name: string;
  arguments: JsonObject;
  effect: Effect;
  isHarmless?: boolean;
}

export interface CallOutcome extends ToolResult {
  /** The workspace after the call. */
  checkpoint: Checkpoint;
  /** Our own words, to go after the result. */
  notices: TextBlock[];
  /** It is an earlier result from the log, which has passed the hooks already. */
  isCached?: boolean;
  /** If it ends well, it may answer later calls with this key. */
  cacheKey?: string;
}

/** What a capability adds to a run before its first turn. */
export interface RunStart {
  /** Shown to the model with the input. */
  recalled?: string;
  /** Committed with the first turn's start. */
  events?: Draft[];
}

/** With `sendBack` or `ending` the run does not complete. `events` are logged in any case. */
export interface StopReview {
  output?: unknown;
  /** Events that send the model back to work. */
  sendBack?: Draft[];
  ending?: Ending;
  events?: Draft[];
}

export interface PermissionDecision {
  permission: Permission;
  /** Why, for the model. */
  reason: string;
  /** With `ask`: the conversation goes on meanwhile. */
  background?: boolean;
}

/** What a capability adds to a session. The runtime knows capabilities by this interface alone. */
export interface Capability {
  /** Asked at the start of each run. An answer that differs from the last is logged, and costs the prompt cache. */
  prompt?(scope: PlanScope): PromptLayer[] | Promise<PromptLayer[]>;
  /** The same, before each turn. */
  tools?(scope: PlanScope): Tool[] | Promise<Tool[]>;
  /** Given all the tools of a turn, returns them with those marked that the model is not to be offered. */
  offer?(tools: Tool[], scope: Scope): Tool[] | Promise<Tool[]>;
  /**
   * Asked before each turn: what the model should know now. A note that differs from the last of its name that the model
   * can see is added after the last message, so it costs no prompt cache.
   */
  notes?(scope: PlanScope): PromptLayer[] | Promise<PromptLayer[]>;
  /** The work to do for this run's input, if there is any. If it calls a model, it waits until the run's start is in the log. */
  onRunStart?(
    scope: Scope,
  ): { run(input: string, scope: PlanScope): Promise<RunStart>; callsModel: boolean } | undefined;
  /** Asked before each turn: where the user must sign in first. `call_id` is that of the action which will wait for it. */
  signIns?(scope: Scope): Promise<Pick<PendingAction, 'call_id' | 'name' | 'url'>[]> | undefined;
  /** Whether a call may run. The strictest answer counts. */
  beforeCall?(call: CheckedCall, scope: Scope): Promise<PermissionDecision>;
  /** Middleware around a call. `next` runs the tool and saves the workspace. */
  aroundCall?(
    call: CheckedCall,
    scope: CallScope,
    next: (scope: CallScope) => Promise<CallOutcome>,
  ): Promise<CallOutcome>;
  /** Looks at the message with which the model would end the run. */
  beforeStop?(run: RunState, scope: Scope, output: unknown): Promise<StopReview | undefined>;
  /** Whether `beforeStop` will take time or money. It is then asked only once the message and the files are in the log. */
  isStopSlow?(scope: Scope): boolean;
  /** What is wrong with an agent that is being saved, if anything. What is `planned` counts as if it existed. */
  check?(agent: AgentDefinition, tenant: string, planned: Planned): Fault | undefined | Promise<Fault | undefined>;
}

/** For each slot, what all capabilities put in it, in the order in which they are asked. */
export type Capabilities = { [Slot in keyof Capability]-?: NonNullable<Capability[Slot]>[] };

/** `havingIn` gives the capabilities to ask for a slot, in order. */
export function combine(havingIn: (slot: keyof Capability) => Capability[]): Capabilities {
  const filled = <Slot extends keyof Capability>(slot: Slot): NonNullable<Capability[Slot]>[] =>
    havingIn(slot)
      .map((capability) => capability[slot])
      .filter((each) => each !== undefined);
  return {
    prompt: filled('prompt'),
    tools: filled('tools'),
    offer: filled('offer'),
    notes: filled('notes'),
    onRunStart: filled('onRunStart'),
    signIns: filled('signIns'),
    beforeCall: filled('beforeCall'),
    aroundCall: filled('aroundCall'),
    beforeStop: filled('beforeStop'),
    isStopSlow: filled('isStopSlow'),
    check: filled('check'),
  };
}

export function defineTool<T extends z.ZodObject>(tool: {
  name: string;
  description: string;
  effect: Effect;
  parameters: T;
  /** What the model is shown, where that is only some of what `parameters` takes. */
  offers?: z.ZodObject;
  restoresMasks?: boolean;
  effectOf?(args: z.output<T>): Effect;
  run(args: z.output<T>, scope: CallScope): Promise<ToolResult>;
}): Tool {
  const { $schema: _, ...parameters } = z.toJSONSchema(tool.offers ?? tool.parameters, { io: 'input' });
  // Models often write null for an argument that they mean to leave out.
  const given = (args: JsonObject): JsonObject =>
    Object.fromEntries(Object.entries(args).filter(([, v]) => v !== null));
  return {
    spec: { name: tool.name, description: tool.description, parameters, effect: tool.effect },
    restoresMasks: tool.restoresMasks,
    async check(args) {
      const { error } = tool.parameters.safeParse(given(args));
      return error && faultOf(error).message;
    },
    effectOf: (args) => tool.effectOf?.(tool.parameters.parse(given(args))) ?? tool.effect,
    run: (args, scope) => tool.run(tool.parameters.parse(given(args)), scope),
  };
}

export function ok(message: string): ToolResult {
  return { outcome: 'ok', content: [text(message)] };
}

export function failed(message: string): ToolResult {
  return { outcome: 'error', content: [text(message)] };
}

export function cutShort(): ToolResult {
  return { outcome: 'cancelled', content: [text(NOTICES.cutShort)] };
}

export function strictest(judgements: PermissionDecision[]): PermissionDecision {
  const having = (permission: Permission): PermissionDecision | undefined =>
    judgements.find((j) => j.permission === permission);
  const waits = judgements.find((j) => j.permission === 'ask' && !j.background);
  return having('deny') ?? waits ?? having('ask') ?? { permission: 'allow', reason: '' };
}

/** The result of a call that was sent outside and got no answer. */
export function unanswered(what: string, error: unknown, { signal }: Scope): ToolResult {
  if (signal.aborted) return cutShort();
  const neverLeft = rootCause(error) instanceof TenantError || codeOf(error) === 'ECONNREFUSED';
  const caveat = neverLeft ? '' : ' It was not sent again, and may or may not have taken effect.';
  return failed(`${what} failed: ${messageOf(error).replace(/\.$/, '')}.${caveat}`);
}

export function maskRefusal(marker: string): ToolResult {
  return failed(
    `Nothing was changed: ${marker} is a mask for a secret, and would be saved in its place. write and edit keep the ` +
      'secret only in the file that has it. Otherwise leave that text untouched, as with cp or sed, or use a variable.',
  );
}
