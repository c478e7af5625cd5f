import { z } from 'zod';
import { PendingAction, Resolution } from './actions.js';
import { Adjustment } from './adjustments.js';
import { SessionAgent } from './agents.js';
import { Count, idOf, JsonObject, Metadata, Seq, Time, Usage } from './common.js';
import { HookName, Repositories } from './connections.js';
import {
  blobsOf,
  CallId,
  InputBlock,
  LargeNumbers,
  Outcome,
  ReplyBlock,
  ResultBlock,
  RunByClient,
  ToolCall,
} from './content.js';
import { Parentage, SubagentEnd, SubagentStart } from './delegation.js';
import { SelectedEnvironment } from './environments.js';
import { Exchange, HistoryAdded } from './exchanges.js';
import { Artifact, Attachment, BlobId, Checkpoint, FileChange } from './files.js';
import { Grade, LiveTools, ReplayOf } from './graders.js';
import { Cost } from './models.js';
import { Service } from './previews.js';
import { Departure, Progress, Replayed, ReplayOptions, Trust } from './replays.js';
import { EndStatus, RunError, RunOverrides, Source, StopReason, Timing, WhenBusy } from './runs.js';
import { OwnSandbox, Title, UserName } from './sessions.js';
import { VolumeView } from './volumes.js';

/** The version of the shapes below, stored with each event. */
export const EVENT_VERSION = 1;

export const SessionFields = z.object({
  agent: SessionAgent.describe('The agent, with its definition'),
  title: Title.nullable().describe('A name for people to read'),
  user: UserName.nullable(),
  metadata: Metadata.describe('Yours. Sessions are found by it'),
  repositories: Repositories.optional().describe('Cloned when the first run starts'),
  sandbox: OwnSandbox.optional().describe("The session's own, whose fields are in the place of the agent's"),
  expires_at: Time.nullable().optional().describe('It is deleted at this time, or as soon after as it is idle'),
  timezone: z
    .string()
    .nullable()
    .optional()
    .describe("In which the model is told the time. Null: the tenant's, or UTC"),
});
export type SessionFields = z.infer<typeof SessionFields>;

/**
 * What a call does, which decides whether it may run beside others and again after a crash: it only reads,
 * changes only the workspace, acts outside but can be repeated, acts outside, or is left to another while the run waits.
 */
export const Effect = z.enum(['read', 'workspace', 'idempotent', 'external', 'deferred']);
export type Effect = z.infer<typeof Effect>;

export const ToolSpec = z.object({
  name: z.string().describe('What the model calls it by'),
  description: z.string().describe('What the model is told of it'),
  parameters: JsonObject.describe('A JSON Schema of its arguments'),
  effect: Effect.describe(
    'What its calls may change, which decides whether they run side by side and again after a crash',
  ),
  client: RunByClient,
});
export type ToolSpec = z.infer<typeof ToolSpec>;

export const PromptLayer = z.object({
  name: z.string().describe('Which part it is, such as `rules`'),
  text: z.string().describe('What the model is sent'),
});
export type PromptLayer = z.infer<typeof PromptLayer>;

export const ModelFailure = z.object({
  code: z
    .enum([
      'rate_limited',
      'provider_unavailable',
      'stream_cut',
      'provider_timeout',
      'provider_auth',
      'provider_quota',
      'context_overflow',
      'image_refused',
      'model_not_found',
      'model_unpriced',
      'provider_refused',
    ])
    .describe('The kind of failure'),
  message: z.string().describe('What happened, in words'),
  retry_after_ms: Count.optional().describe('The wait that the provider asked for'),
  window: Count.optional().describe('The true size of the context window, where an overflow names it'),
  adjustments: z.array(Adjustment).optional().describe('What later requests to this model do differently'),
});
export type ModelFailure = z.infer<typeof ModelFailure>;

/** Signatures and encrypted reasoning that go back to the model that made them, by the index of their block. */
export const ProviderSignatures = z.record(z.string(), JsonObject);
export type ProviderSignatures = z.infer<typeof ProviderSignatures>;

const Stop = z.enum(['end_turn', 'tool_use', 'length', 'refusal', 'cancelled']);
export type Stop = z.infer<typeof Stop>;

/** What a hook answered. `pass` stands for no answer. */
export const Verdict = z.object({
  action: z.enum(['pass', 'block', 'modify', 'ask']).describe('What the hook answered. `pass` stands for no answer'),
  reason: z.string().max(100_000).optional().describe('Why it blocks or asks'),
  text: z.string().optional().describe('The input or result that takes the place of the original'),
  inject_text: z.string().optional().describe("What is added to the model's request"),
  arguments: JsonObject.optional().describe("What takes the place of the call's arguments"),
  outcome: z.enum(['ok', 'error']).optional().describe("What takes the place of the result's outcome"),
});
export type Verdict = z.infer<typeof Verdict>;

export const TodoItem = z.strictObject({
  text: z.string().min(1).max(500).describe('The task'),
  status: z.enum(['pending', 'active', 'done']).describe('How far it is'),
});

const scratch = z
  .string()
  .optional()
  .describe('If it used the network: a digest of the files outside the workspace after it, for replays');
const ScriptEnd = z.object({
  ok: z.boolean().describe('Whether it succeeded'),
  output: z.string().describe('What it printed'),
  duration_ms: Count.describe('How long it took'),
  scratch,
});

const message_id = z.string().describe('Is the same in all events of one message');
const model = z.string().describe('The model, as `provider/id`');
const step = Seq.optional().describe('In a flow, the step whose message it is');
const call_id = CallId;
const input_id = idOf('inp').describe('The id of the input');

export const EVENT_DATA = {
  session_created: SessionFields.extend({ checkpoint: Checkpoint }),
  session_updated: SessionFields.partial(),
  session_forked: z.object({
    from: z.string().describe('The id of the session that it was forked from'),
    at: Seq.describe('The last event that it has from that session'),
  }),
  session_rewound: z.object({
    to: Seq.describe('The event to which the conversation and the files go back'),
    checkpoint: Checkpoint,
  }),
  session_replayed: z.object({
    of: ReplayOf.describe('The original run'),
    recordings_id: BlobId.nullable().describe('The blob with what the original got from outside'),
    ...ReplayOptions.shape,
    live_tools: LiveTools,
    time: z.string().max(200).optional().describe("The original's, as the model is told it"),
    ...Progress.shape,
  }),
  input_received: z.object({
    input_id,
    content: z.array(InputBlock).describe('The text, images and files that were sent'),
    when_busy: WhenBusy,
    ...RunOverrides.shape,
    traceparent: z.string().max(100).optional().describe('The W3C trace context of the request that sent it'),
    after_turns: Count.optional().describe('In a replay: it is read once so many turns have begun, or the model stops'),
    exchange: Exchange.optional().describe('Set by the OpenAI gateway. The content is then empty if only results came'),
  }),
  history_added: HistoryAdded,
  input_accepted: z.object({
    input_id,
    content: z.array(InputBlock).optional().describe('Set if a hook changed it'),
    history: z
      .record(z.string(), z.string())
      .optional()
      .describe('The texts of its history that a hook changed, by seq'),
  }),
  agent_start: z.object({}),
  agent_end: z.object({
    status: EndStatus,
    stop_reason: StopReason,
    output_text: z.string().describe("The last message's text"),
    output: z.unknown().optional().describe('The last message as JSON, under an `output_schema`'),
    usage: Usage,
    error: RunError.nullable().describe('Why it failed, or null'),
    files: z.array(FileChange).describe('What the run changed: 1,000 paths, ignored ones last'),
    files_truncated: z.literal(true).optional().describe('It changed more than `files` lists'),
    artifacts: z.array(Artifact).optional().describe('What it added or changed under `outputs/`'),
    sources: z.array(Source).optional().describe('The passages and pages that a search showed the model'),
    carried: z
      .array(input_id)
      .optional()
      .describe('Unread inputs that join the next run, once its `on_input` hooks have seen them'),
    timing: Timing.optional(),
    ...Trust.partial().shape,
  }),
  turn_start: z.object({
    turn: Seq.describe('Its number in the run, from 1'),
    model,
    context: z
      .object({
        tokens: Count.describe('A count of tokens'),
        window: Count.describe("The size of the model's context window, in tokens"),
      })
      .describe("How full the model's window is"),
  }),
  turn_end: z.object({ turn: Seq.describe('Its number in the run, from 1'), usage: Usage }),
  message_start: z.object({
    message_id,
    model,
    step,
    estimate: z
      .object({ input_tokens: Count.describe("The request's size"), cost: Cost })
      .optional()
      .describe("The request's size and the model's prices, by which the call is charged if its worker dies"),
  }),
  message_update: z.object({
    message_id,
    index: Count.describe('The position in the message of the block that it extends'),
    kind: z.enum(['text', 'thinking', 'arguments']).describe('The kind of that block'),
    delta: z.string().describe('The text to append'),
  }),
  message_end: z.object({
    message_id,
    model,
    content: z.array(ReplyBlock).describe("The message's blocks, in order"),
    usage: Usage,
    stop: Stop.describe('Why the model stopped'),
    replay: ProviderSignatures.optional().describe(
      'Signatures that go back to the provider with this message, by the index of their block',
    ),
    step,
  }),
  message_discarded: z.object({
    message_id,
    model,
    reason: z.enum(['error', 'interrupted']).describe('`interrupted`: its worker died'),
    usage: Usage,
    error: ModelFailure.optional().describe('How the request failed'),
    step,
  }),
  tool_execution_start: z.object({
    call_id,
    name: z.string().describe('The tool'),
    arguments: JsonObject.describe('What the tool is given'),
    large_numbers: LargeNumbers,
    client: RunByClient,
    attempt: Seq.describe('Which try this is, from 1'),
    effect: Effect.optional().describe("Set where it is not the tool's usual one"),
  }),
  tool_execution_update: z.object({ call_id, delta: z.string().describe('The text to append') }),
  tool_execution_paused: z
    .object({
      call_id,
      handle: JsonObject.describe("What finds the work again, such as a remote task's id"),
      resume_at: Time.describe('When it is looked at next'),
    })
    .describe("The call's work goes on elsewhere, such as in a remote agent, and is looked at again at that time"),
  tool_execution_abandoned: z
    .object({ call_id })
    .describe('A paused call outlived its run, and its remote side has been asked to stop'),
  tool_execution_end: z.object({
    call_id,
    name: z.string().describe('The tool'),
    content: z.array(ResultBlock).describe('The result, as the model gets it'),
    client: RunByClient,
    outcome: Outcome,
    duration_ms: Count.describe('How long it took'),
    changed_files: z.literal(true).optional().describe('It changed the workspace'),
    waited: z.literal(true).optional().describe('It spent its time waiting, so it does not count towards `stuck`'),
    sources: z.array(Source).optional().describe('The passages and pages that a search showed the model'),
    cached: z.literal(true).optional().describe('The tool was not asked. This is its earlier result'),
    replayed: Replayed.optional(),
    recording: Count.optional().describe("Which of the original's answers it was"),
    divergence: z.string().optional().describe('Why a live run may have got another result'),
    departed: Departure.optional(),
    scratch,
    cache_key: z.string().max(64).optional().describe('Later calls with this key may be given this result'),
    background: z.string().nullable().optional().describe('The sandbox that has background processes from here on'),
  }),
  job_started: z.object({
    job_id: z.string().describe("The job's name in its sandbox, such as job_1"),
    call_id,
    command: z.string().describe('Its beginning'),
  }),
  job_ended: z.object({
    job_id: z.string().describe("The job's name in its sandbox, such as job_1"),
    end: z
      .union([z.int(), z.enum(['cancelled', 'timeout', 'flooded', 'killed', 'lost'])])
      .describe('Its exit code, or why it has none. A job is `lost` with its sandbox'),
    told_by: call_id.optional().describe('The call whose result tells of it'),
  }),
  service_started: z.object(Service.shape),
  service_stopped: z.object({ name: Service.shape.name }),
  action_required: PendingAction,
  action_resolved: Resolution,
  hook_result: z.object({
    plugin: z.string().describe("The plugin's name"),
    hook: HookName.describe('Which of its hooks was asked'),
    subject: z.string().describe('The input, turn or call that it was asked about'),
    ...Verdict.shape,
    digest: z.string().optional().describe("Of the plugin's source or URL"),
    failed: z.literal(true).optional().describe('The plugin gave no verdict, so this one is ours'),
  }),
  network_request: z.object({
    host: z.string().describe('The host that was asked for'),
    port: Count.describe('Its port'),
    allowed: z.boolean().describe('Whether the connection was let through'),
  }),
  environment_selected: SelectedEnvironment,
  clone_finished: ScriptEnd,
  setup_finished: ScriptEnd,
  retry_scheduled: z.object({
    attempt: Seq.describe('Which try this is, from 1'),
    delay_ms: Count.describe('The wait before that try'),
    error: ModelFailure.describe('How the request failed'),
    model: model.optional().describe('Set when the run moves on to a fallback model'),
  }),
  runner_awaited: z.object({ runner: z.string().describe('Its name') }),
  runner_found: z.object({ runner: z.string().describe('Its name') }),
  run_recovered: z.object({ crashes: Count.describe('How many workers in a row have died with this session') }),
  cancel_requested: z.object({ actor: z.string().describe('Who asked for it, such as the id of a key') }),
  context_updated: z
    .object({
      layers: z.array(PromptLayer).describe('The parts of the system prompt, in order'),
      tools: z.array(ToolSpec).describe('Those that the model is offered'),
      withheld: z.array(ToolSpec).describe('Those that rules always deny, and those that `find_tools` has to find'),
      notes: z
        .array(PromptLayer)
        .describe('What the model is told after the last message, of things that have changed'),
      recalled: z.string().describe("What the model is shown with the run's input"),
    })
    .partial(),
  compaction_requested: z.object({}),
  compaction_finished: z.object({}).describe('The request has been dealt with, whether or not anything was compacted'),
  context_compacted: z.object({
    strategy: z.enum(['spill', 'micro', 'snip', 'summary']).describe('How the conversation was made shorter'),
    tokens_before: Count.describe('Its size before'),
    tokens_after: Count.describe('Its size afterwards'),
    results: z.record(z.string(), z.string()).optional().describe('What stands for the results of these calls'),
    removed: z.array(Seq).optional().describe('The messages that the model no longer sees, with their results'),
    note: z.string().optional().describe('What stands for all that has been removed so far'),
    summary: z.string().optional().describe("The model's summary of what was removed"),
    window: z
      .object({ model, tokens: Count.describe('A count of tokens') })
      .optional()
      .describe('What an overflow has shown of the true window'),
  }),
  files_attached: z.object({ files: z.array(Attachment).describe('They are read-only, under /context') }),
  model_called: z
    .object({
      purpose: z
        .enum(['summary', 'embedding', 'routing', 'grader', 'simulation'])
        .describe('What the model was asked for'),
      model,
      usage: Usage,
    })
    .describe('A call outside a turn'),
  model_selected: z.object({
    model,
    route: z.string().nullable().describe("Null: none was picked, so it is the agent's own model"),
  }),
  output_rejected: z.object({ reason: z.string().describe('As the model is told it') }),
  run_graded: z.object({
    grades: z.array(Grade).describe("Each required grader's score"),
    feedback: z.string().optional().describe('What the model is told, if it is sent back to work'),
  }),
  session_delegated: Parentage,
  subagent_start: SubagentStart,
  subagent_end: SubagentEnd,
  subagent_reported: z
    .object({ call_id, text: z.string().describe('The report, as the model gets it') })
    .describe("A background subagent's result enters the conversation"),
  team_selected: z.object({
    lead: z.string().describe('The name of the member that answers'),
    members: z.array(z.string()).describe('The lead first'),
    agent: SessionAgent.optional().describe('The lead, unless it is as in the run before'),
  }),
  node_start: z.object({
    node: z.string().describe("The node's name"),
    step: Seq.describe('Its number among the nodes that the run has started'),
    call: ToolCall.optional().describe('For a node that is a call'),
  }),
  node_end: z.object({
    node: z.string().describe("The node's name"),
    step: Seq.describe('Its number among the nodes that the run has started'),
    outcome: Outcome,
    output: z.unknown().describe('Unless the outcome is ok, what went wrong'),
    next: z.array(z.string()).describe('The nodes that follow'),
  }),
  tools_found: z.object({ names: z.array(z.string()).describe('The tools that are offered from now on') }),
  todos_updated: z.object({ items: z.array(TodoItem).describe('The whole list') }),
  warning: z.object({
    code: z.string().describe('The kind of warning, such as `setting_dropped`'),
    message: z.string().describe('What happened, in words'),
  }),
  volume_seen: VolumeView,
  volume_changed: VolumeView.extend({ before: Checkpoint.describe('The files that the change was merged into') }),
  workspace_changed: z.object({
    checkpoint: Checkpoint,
    replaced: z.literal(true).optional().describe('An archive or a clone is the new beginning, so `setup` runs again'),
  }),
};

export type EventType = keyof typeof EVENT_DATA;
export const EVENT_TYPES = Object.keys(EVENT_DATA) as EventType[];
export type DataOf<T extends EventType> = z.infer<(typeof EVENT_DATA)[T]>;

/** An event before the log has given it a place. */
export type Draft = { [T in EventType]: { type: T; run_id: string | null; data: DataOf<T> } }[EventType];
export type Event = Draft & { seq: number; at: string };
export type EventOf<T extends EventType> = Extract<Event, { type: T }>;
export type Delta = Extract<Draft, { type: 'message_update' | 'tool_execution_update' }>;

export function draft<T extends EventType>(
  type: T,
  runId: string | null,
  data: DataOf<T>,
): Extract<Draft, { type: T }> {
  return { type, run_id: runId, data } as Extract<Draft, { type: T }>;
}

/** Deltas are for live readers only: they expire, and no state depends on them. */
export function isDelta(type: string): boolean {
  return type === 'message_update' || type === 'tool_execution_update';
}

const variants = Object.entries(EVENT_DATA).map(([type, data]) =>
  z.object({
    seq: Seq.describe("Its place in the session's log, from 1"),
    type: z.literal(type).describe('What happened, which decides the fields of `data`'),
    run_id: idOf('run').nullable().describe('Null for an event outside any run'),
    at: Time.describe('When it was committed'),
    data: data.describe('The details'),
  }),
);
export const Event = z
  .discriminatedUnion('type', variants as never)
  .meta({ id: 'Event' }) as unknown as z.ZodType<Event>;

/** Whether the event shows that the session has got past whatever it was doing when its worker last crashed. */
export function isProgress(type: string): boolean {
  return type === 'message_end' || type === 'tool_execution_end' || type === 'node_end' || type === 'agent_end';
}

/** The blobs that an event names, apart from those of its checkpoint. */
export function blobsNamedBy({ data, type }: Draft): string[] {
  if (type === 'session_replayed') return data.recordings_id ? [data.recordings_id] : [];
  const holder = type === 'history_added' ? data.message : data;
  const named = type === 'files_attached' ? data.files : ('content' in holder && holder.content) || [];
  return named.flatMap((item) => ('blob_id' in item ? blobsOf(item) : []));
}
