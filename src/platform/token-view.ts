import { eventOf, type StoredEvent } from '../log/stored-event.js';
import type { PendingAction } from '../protocol/actions.js';
import type { ReplyBlock, ToolCall } from '../protocol/content.js';
import type { Event, EventType } from '../protocol/events.js';
import type { Run, RunError } from '../protocol/runs.js';
import { isWakeUp } from '../protocol/wakeups.js';
import type { Grant } from './principal.js';
import { showsPath } from './principal.js';

type Fields = readonly string[];
type RunBy = Pick<ToolCall, 'call_id' | 'client'>;

/** For each type that a token sees at all: the fields that it always sees, and those that take `details`. */
const SHOWN: Partial<Record<EventType, [always: Fields, detailed?: Fields]>> = {
  session_created: [['title']],
  session_updated: [['title']],
  session_forked: [['at']],
  session_rewound: [['to']],
  input_received: [['input_id', 'content', 'when_busy']],
  history_added: [['input_id', 'message']],
  input_accepted: [['input_id']],
  agent_start: [[]],
  agent_end: [
    [
      'status',
      'stop_reason',
      'output_text',
      'output',
      'usage',
      'error',
      'files',
      'files_truncated',
      'artifacts',
      'sources',
      'carried',
      'timing',
    ],
  ],
  turn_start: [['turn']],
  turn_end: [['turn', 'usage']],
  message_start: [['message_id', 'step']],
  message_update: [['message_id', 'index', 'kind', 'delta']],
  message_end: [['message_id', 'step', 'content', 'usage', 'stop']],
  message_discarded: [['message_id', 'step', 'reason', 'usage']],
  tool_execution_start: [
    ['call_id', 'name', 'client', 'attempt'],
    ['arguments', 'large_numbers'],
  ],
  tool_execution_update: [['call_id', 'delta']],
  tool_execution_end: [['call_id', 'name', 'client', 'outcome', 'duration_ms', 'sources'], ['content']],
  action_required: [
    [
      'call_id',
      'kind',
      'name',
      'arguments',
      'large_numbers',
      'expires_at',
      'idempotent',
      'subagent',
      'background',
      'url',
      'during',
    ],
  ],
  action_resolved: [
    ['call_id', 'kind', 'decision', 'output'],
    ['reason', 'arguments'],
  ],
  retry_scheduled: [['attempt', 'delay_ms', 'error']],
  runner_awaited: [[]],
  runner_found: [[]],
  run_recovered: [['crashes']],
  cancel_requested: [[]],
  context_compacted: [['strategy', 'tokens_before', 'tokens_after']],
  workspace_changed: [['checkpoint']],
  service_started: [['name', 'port'], ['command']],
  service_stopped: [['name']],
  todos_updated: [['items']],
  subagent_start: [['call_id', 'session_id', 'agent', 'background']],
  subagent_end: [['call_id', 'session_id', 'agent', 'status', 'stop_reason', 'usage'], ['output_text']],
  team_selected: [['lead', 'members']],
  node_start: [['node', 'step'], ['call']],
  node_end: [['node', 'step', 'outcome'], ['output']],
};
/** What stands in for a field that is hidden, where clients expect one. */
const BLANKS: Record<string, unknown> = { arguments: {}, content: [] };
const HIDDEN_ERROR = 'Its details are not shown to this token.';

/** What a session token sees. It lists what is shown, so whatever is added to the log later is hidden until it is named here. */
export class TokenView {
  private readonly details: boolean;

  /** `clientCalls` is for the calls of logs that do not say who runs them, as those of 0.2 do not. */
  constructor(
    private readonly grant: Grant,
    private readonly clientCalls: ReadonlySet<string> = new Set(),
  ) {
    this.details = grant.details ?? false;
  }

  /** The same for all views that show the same. */
  get key(): string {
    return JSON.stringify([this.details, this.grant.send, this.grant.approve, this.grant.files]);
  }

  stored(events: StoredEvent[]): StoredEvent[] {
    return events.flatMap((stored) => {
      const event = stored.type in SHOWN ? this.event(eventOf(stored)) : undefined;
      return event ? [{ ...stored, data: JSON.stringify(event.data) }] : [];
    });
  }

  event(whole: Event): Event | undefined {
    const [always, detailed = []] = SHOWN[whole.type] ?? [];
    const event = always && this.reworded(whole);
    if (!event) return undefined;
    const isOpen = this.details || (event.type.startsWith('tool_execution_') && this.isClients(event.data as RunBy));
    const fields = Object.entries(event.data).flatMap(([name, value]) => {
      if (always.includes(name) || (isOpen && detailed.includes(name))) return [[name, value]];
      return detailed.includes(name) && name in BLANKS ? [[name, BLANKS[name]]] : [];
    });
    return { ...event, data: Object.fromEntries(fields) };
  }

  run(run: Run): Run {
    const pending = run.pending.map((action) => this.action(action));
    const { feedback } = run.scores;
    return {
      ...run,
      ...this.files(run),
      pending,
      metadata: {},
      scores: feedback === undefined ? {} : { feedback },
      error: this.error(run.error),
    };
  }

  private files({ files, artifacts = [] }: Pick<Run, 'files'> & Partial<Run>): Pick<Run, 'files' | 'artifacts'> {
    const isShown = ({ path }: { path: string }): boolean => showsPath(this.grant, path);
    return { files: files.filter(isShown), artifacts: artifacts.filter(isShown) };
  }

  private reworded(event: Event): Event | undefined {
    if (event.type === 'agent_end')
      return { ...event, data: { ...event.data, ...this.files(event.data), error: this.error(event.data.error) } };
    if (event.type === 'retry_scheduled')
      return { ...event, data: { ...event.data, error: this.error(event.data.error) } } as Event;
    // An answer to a question is the user's own words.
    if (event.type === 'action_resolved' && event.data.kind !== 'question')
      return { ...event, data: { ...event.data, output: undefined } };
    if (event.type === 'action_required') return { ...event, data: this.action(event.data) };
    // A wake-up is the agent's note to itself, which a page would show as its user's message.
    if (event.type === 'input_received' && isWakeUp(event)) return { ...event, data: { ...event.data, content: [] } };
    if (this.details) return event;
    switch (event.type) {
      case 'message_update':
        return event.data.kind === 'text' ? event : undefined;
      case 'tool_execution_update':
      case 'todos_updated':
        return undefined;
      case 'message_end':
        return { ...event, data: { ...event.data, content: this.reply(event.data.content) } };
      case 'history_added': {
        const { input_id, message: whole } = event.data;
        if (whole.role === 'user') return event;
        const message =
          whole.role === 'tool' ? { ...whole, content: [] } : { ...whole, content: this.reply(whole.content) };
        return { ...event, data: { input_id, message } };
      }
      default:
        return event;
    }
  }

  /** What a model said, without the details. */
  private reply(content: ReplyBlock[]): ReplyBlock[] {
    return content.flatMap((block) => {
      if (block.type === 'thinking') return [];
      return block.type === 'tool_call' && !this.isClients(block)
        ? { ...block, arguments: {}, large_numbers: undefined }
        : block;
    });
  }

  action(action: PendingAction): PendingAction {
    // Whoever opens the link signs in as the session's user.
    if (action.url && !this.grant.send) return { ...action, url: undefined };
    return this.details || this.grant.approve || action.kind === 'client_tool' || action.kind === 'question'
      ? action
      : { ...action, arguments: {}, large_numbers: undefined };
  }

  private isClients({ call_id, client }: RunBy): boolean {
    return client ?? this.clientCalls.has(call_id);
  }

  /** An error's words may quote a command's output or the prompt. */
  private error(error: RunError | null): RunError | null {
    return error && { code: error.code, message: this.details ? error.message : HIDDEN_ERROR };
  }
}
