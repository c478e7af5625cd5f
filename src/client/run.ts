import type { Answer, PendingAction } from '../protocol/actions.js';
import type { Event } from '../protocol/events.js';
import type { Run } from '../protocol/runs.js';
import { RepriseError } from './errors.js';
import { type FollowOptions, follow } from './follow.js';
import { callTool, type Tools } from './tools.js';
import { path, type Transport } from './transport.js';

export interface Handlers {
  tools?: Tools;
  /** Decides approvals. Without it the run waits until someone else does. */
  approve?: (call: PendingAction) => boolean | Answer | Promise<boolean | Answer>;
}

/** A run. While it is being read, its client tools and approvals are answered. */
export class RunHandle implements AsyncIterable<Event> {
  private readonly route: string;
  /** Calls that this handle has taken on, so that reading again does not make them again. */
  private readonly taken = new Set<string>();

  constructor(
    private readonly transport: Transport,
    readonly sessionId: string,
    readonly id: string,
    private readonly handlers: Handlers,
  ) {
    this.route = path`/sessions/${sessionId}/runs/${id}`;
  }

  get(): Promise<Run> {
    return this.transport.json('GET', this.route);
  }

  cancel(): Promise<Run> {
    return this.transport.json('POST', `${this.route}/cancel`, { body: {} });
  }

  [Symbol.asyncIterator](): AsyncGenerator<Event> {
    return this.events();
  }

  async *events({ after, signal }: FollowOptions = {}): AsyncGenerator<Event> {
    const failed = new AbortController();
    const fail = (error: unknown): void => failed.abort(error);
    const either = signal ? AbortSignal.any([signal, failed.signal]) : failed.signal;
    if (after) for (const call of (await this.get()).pending) this.answer(call).catch(fail);
    for await (const event of follow(this.transport, `${this.route}/events`, { after, signal: either })) {
      if (event.type === 'action_required') this.answer(event.data).catch(fail);
      yield event;
      if (event.type === 'agent_end') return;
    }
  }

  /** Reads to the end, and gives the run as it ended, which may be as `failed`. */
  async result(options?: FollowOptions): Promise<Run> {
    for await (const _ of this.events(options));
    return this.get();
  }

  private async answer(call: PendingAction): Promise<void> {
    const handler = this.handlerOf(call);
    if (!handler || this.taken.has(call.call_id + call.kind)) return;
    // The event may be an old one, whose call was answered long ago.
    const { pending } = await this.get();
    const isOpen = pending.some(({ call_id, kind }) => call_id === call.call_id && kind === call.kind);
    if (!isOpen || this.taken.has(call.call_id + call.kind)) return;
    this.taken.add(call.call_id + call.kind);
    const body = await handler();
    await this.transport
      .json('POST', path`/sessions/${this.sessionId}/actions/${call.call_id}`, { body })
      .catch((error: unknown) => {
        // A conflict means that it has its answer: ours, from an earlier attempt, or another's.
        if (!(error instanceof RepriseError && error.code === 'conflict')) throw error;
      });
  }

  private handlerOf(call: PendingAction): (() => Promise<Answer>) | undefined {
    const { tools = {}, approve } = this.handlers;
    const tool = Object.hasOwn(tools, call.name) ? tools[call.name] : undefined;
    if (call.kind === 'client_tool') return tool && (() => callTool(tool, call));
    if (call.kind !== 'approval' || !approve) return undefined;
    return async () => {
      const answer = await approve(call);
      return typeof answer === 'boolean' ? { decision: answer ? 'allow' : 'deny' } : answer;
    };
  }
}
