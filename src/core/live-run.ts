import type { JsonObject } from '../lib/json.js';
import type { DataOf, Event } from '../protocol/events.js';

/** What a door says after a discarded attempt, where its protocol cannot take text back. */
export const RESTART = '\n\n[The answer was cut off, and starts again.]';

/** A stretch of one message's text or reasoning. */
export interface Passage {
  /** Unique in the session. */
  key: string;
  message: string;
  kind: 'text' | 'thinking';
  text: string;
  /** It was part of an attempt that failed. */
  isDiscarded?: boolean;
}

export interface LiveCall {
  call_id: string;
  name: string;
  arguments: JsonObject;
  large_numbers?: string[];
  /** The message that made it, if that was read. */
  message?: string;
}

export type TextChange =
  | { type: 'began' }
  | { type: 'opened' | 'closed'; passage: Passage }
  | { type: 'grew'; passage: Passage; delta: string }
  | { type: 'finished'; message: string }
  | { type: 'discarded'; message: string; passages: Passage[] };

export type RunChange =
  | TextChange
  | { type: 'turn' }
  | { type: 'called'; call: LiveCall }
  | { type: 'returned'; call: LiveCall; result: DataOf<'tool_execution_end'> }
  | { type: 'ended'; end: DataOf<'agent_end'> };

/**
 * The fold from a run's events to what it says and does, which all doors share. It reads the same once the deltas have
 * expired. A message whose start it has not read is given whole at its end.
 */
export class LiveRun {
  readonly passages: Passage[] = [];
  private open?: Passage;
  private message: { id: string; seq: number; passages: Passage[] } = { id: '', seq: 0, passages: [] };
  private readonly made = new Map<string, LiveCall>();
  private isFlow = false;

  /** `heldBack` is a kind that the reader is not told of as it comes. For text, it gets the run's output at the end. */
  constructor(private readonly heldBack?: Passage['kind']) {}

  *take({ type, data, seq }: Event): Generator<RunChange> {
    this.isFlow ||= type === 'node_start' || type === 'node_end';
    // A flow's nodes speak at the same time, and none of them is its answer.
    if ('message_id' in data && 'step' in data && data.step !== undefined) return;
    switch (type) {
      case 'turn_start':
        return yield { type: 'turn' };
      case 'message_start':
        return yield this.begin(data.message_id, seq);
      case 'message_update':
        if (data.message_id === this.message.id && data.kind !== 'arguments' && data.kind !== this.heldBack)
          yield* this.add(data.kind, data.delta);
        return;
      case 'message_end':
        return yield* this.finish(data, seq);
      case 'message_discarded': {
        const { id, passages } = this.message;
        if (data.message_id !== id) return;
        for (const passage of passages) passage.isDiscarded = true;
        yield* this.close();
        return yield { type: 'discarded', message: id, passages };
      }
      case 'tool_execution_start':
        return yield { type: 'called', call: this.callOf(data) };
      case 'tool_execution_end':
        yield {
          type: 'returned',
          call: this.made.get(data.call_id) ?? this.callOf({ ...data, arguments: {} }),
          result: data,
        };
        return void this.made.delete(data.call_id);
      case 'agent_end':
        if (this.isFlow || this.heldBack === 'text') {
          const text = this.isFlow || data.output === undefined ? data.output_text : JSON.stringify(data.output);
          yield* this.say(`end_${seq}`, seq, text);
        }
        this.isFlow = false;
        return yield { type: 'ended', end: data };
    }
  }

  /** A whole message that is not the model's. */
  *say(message: string, seq: number, text: string): Generator<TextChange> {
    this.begin(message, seq);
    yield* this.add('text', text);
    yield* this.close();
    yield { type: 'finished', message };
  }

  callOf({ call_id, name, arguments: args, large_numbers }: Omit<LiveCall, 'message'>): LiveCall {
    return { call_id, name, arguments: args, large_numbers, message: this.made.get(call_id)?.message };
  }

  private begin(id: string, seq: number): TextChange {
    this.message = { id, seq, passages: [] };
    return { type: 'began' };
  }

  private *finish({ message_id: message, content }: DataOf<'message_end'>, seq: number): Generator<TextChange> {
    if (message !== this.message.id) yield this.begin(message, seq);
    const isUntold = this.message.passages.length === 0;
    for (const block of content) {
      if (block.type === 'tool_call')
        this.made.set(block.call_id, { ...block, arguments: block.arguments ?? {}, message });
      else if (isUntold && block.type !== this.heldBack) yield* this.add(block.type, block.text);
    }
    yield* this.close();
    yield { type: 'finished', message };
  }

  private *add(kind: Passage['kind'], delta: string): Generator<TextChange> {
    if (!delta) return;
    const { id, seq, passages } = this.message;
    if (this.open?.kind !== kind) {
      yield* this.close();
      this.open = { key: `${seq}_${passages.length}`, message: id, kind, text: '' };
      passages.push(this.open);
      this.passages.push(this.open);
      yield { type: 'opened', passage: this.open };
    }
    this.open.text += delta;
    yield { type: 'grew', passage: this.open, delta };
  }

  private *close(): Generator<TextChange> {
    const passage = this.open;
    this.open = undefined;
    if (passage) yield { type: 'closed', passage };
  }
}
