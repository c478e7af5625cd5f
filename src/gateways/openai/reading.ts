import type { PendingAction } from '../../protocol/actions.js';
import { addUsage, NO_USAGE, type Usage } from '../../protocol/common.js';
import type { DataOf, Event, EventOf } from '../../protocol/events.js';
import type { Exchange } from '../../protocol/exchanges.js';
import type { ExchangePlace } from '../../store/exchanges.js';

export interface Passage {
  /** Unique in the exchange. */
  key: string;
  kind: 'text' | 'thinking';
  text: string;
  /** It was part of an attempt that failed. */
  isDiscarded?: boolean;
}

/** What has just changed of a reading. */
export type Change =
  | { type: 'started' }
  | { type: 'opened' | 'closed'; passage: Passage }
  | { type: 'grew'; passage: Passage; delta: string }
  | { type: 'discarded'; passages: Passage[] }
  | { type: 'over' };

/** What a caller is told of an exchange: a pure fold over its events, so it reads the same on any node and at any time. */
export class Reading {
  readonly run: string;
  readonly exchange: Exchange;
  readonly passages: Passage[] = [];
  usage: Usage = NO_USAGE;
  isStarted = false;
  /** Set once it is over: the run's end, or the calls that it waits for. */
  outcome?: { seq: number; at: string; calls: PendingAction[]; end?: DataOf<'agent_end'> };
  private isFlow = false;
  private open?: Passage;
  private message = { seq: 0, passages: [] as Passage[] };

  constructor(
    readonly place: ExchangePlace,
    readonly input: EventOf<'input_received'>,
  ) {
    this.run = input.run_id ?? '';
    this.exchange = input.data.exchange ?? { terms: {}, echo: {} };
  }

  get kept(): Passage[] {
    return this.passages.filter(({ isDiscarded }) => !isDiscarded);
  }

  *take(event: Event): Generator<Change> {
    const { type, data, seq, at } = event;
    if (!this.isStarted && (type === 'agent_start' || this.exchange.echo.is_answer)) {
      this.isStarted = true;
      yield { type: 'started' };
    }
    if (type === 'message_end' || type === 'message_discarded' || type === 'model_called' || type === 'subagent_end')
      this.usage = addUsage(this.usage, data.usage);
    this.isFlow ||= type === 'node_start' || type === 'node_end';
    if (type === 'message_start') this.message = { seq, passages: [] };
    // Output under a schema may be refused and asked for again, and a flow's messages are not its answer.
    const isHeldBack = (kind: string): boolean =>
      this.isFlow || (kind === 'text' && this.exchange.terms.output_schema !== undefined);

    if (type === 'message_update' && data.kind !== 'arguments' && !isHeldBack(data.kind))
      yield* this.add(data.kind, data.delta);
    if (type === 'message_end') {
      // Without passages, the deltas have expired.
      for (const block of this.message.passages.length > 0 ? [] : data.content) {
        if (block.type !== 'tool_call' && !isHeldBack(block.type)) yield* this.add(block.type, block.text);
      }
      yield* this.close();
    }
    if (type === 'message_discarded') {
      for (const passage of this.message.passages) passage.isDiscarded = true;
      yield* this.close();
      yield { type: 'discarded', passages: this.message.passages };
    }
    if (type === 'agent_end') {
      this.message = { seq, passages: [] };
      const whole = data.output === undefined || this.isFlow ? data.output_text : JSON.stringify(data.output);
      if (isHeldBack('text')) yield* this.add('text', whole);
      yield* this.close();
      this.outcome = { seq, at, calls: [], end: data };
      yield { type: 'over' };
    }
  }

  /** Without parallel calls the caller gets one, and the next in answer to its result. */
  waitFor(calls: PendingAction[], { seq, at }: Event): Change {
    this.outcome = { seq, at, calls: this.exchange.echo.parallel_tool_calls === false ? calls.slice(0, 1) : calls };
    return { type: 'over' };
  }

  private *add(kind: Passage['kind'], delta: string): Generator<Change> {
    if (!delta) return;
    const { seq, passages } = this.message;
    if (this.open?.kind !== kind) {
      yield* this.close();
      this.open = { key: `${seq}_${passages.length}`, kind, text: '' };
      passages.push(this.open);
      this.passages.push(this.open);
      yield { type: 'opened', passage: this.open };
    }
    this.open.text += delta;
    yield { type: 'grew', passage: this.open, delta };
  }

  private *close(): Generator<Change> {
    const passage = this.open;
    this.open = undefined;
    if (passage) yield { type: 'closed', passage };
  }
}
