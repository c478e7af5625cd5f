import type { ModelDelta, RawBlock } from '../core/ports/model.js';
import { tokensIn, tokensInView } from '../core/tokens.js';
import type { View } from '../core/view.js';
import type { JsonObject } from '../lib/json.js';
import type { Replay, Stop } from '../protocol/events.js';
import { MIB } from '../protocol/limits.js';
import { ProviderError } from './failure.js';

const MAX_CHARACTERS = 8 * MIB;
const MAX_BLOCKS = 1000;

export interface Block {
  index: number;
  kind: ModelDelta['kind'];
  text: string;
  /** The first half of a surrogate pair, kept back until the second arrives. */
  held: string;
  name: string;
  replay?: JsonObject;
}

export interface Tokens {
  input: number;
  output: number;
  cached: number;
  written: number;
}

/** A message as it streams in, whatever the wire format. */
export class ReplyBuilder {
  /** Set once the provider has said that it is done, by a finish reason or an end marker. */
  stop?: Exclude<Stop, 'tool_use' | 'cancelled'>;
  tokens: Tokens = { input: 0, output: 0, cached: 0, written: 0 };
  private readonly blocks: Block[] = [];
  private characters = 0;

  constructor(private readonly onDelta: (delta: ModelDelta) => void) {}

  open(kind: Block['kind'], name = ''): Block {
    const block = { index: this.blocks.length, kind, text: '', held: '', name };
    if (this.blocks.push(block) > MAX_BLOCKS) throw tooLong();
    return block;
  }

  add(block: Block, piece: unknown): void {
    if (typeof piece !== 'string' || piece === '') return;
    this.characters += piece.length;
    if (this.characters > MAX_CHARACTERS) throw tooLong();
    const text = block.held + piece;
    const last = text.charCodeAt(text.length - 1);
    block.held = last >= 0xd800 && last <= 0xdbff ? text.slice(-1) : '';
    this.emit(block, block.held ? text.slice(0, -1) : text);
  }

  /** For a server that sends a block's whole text at its end, with or without deltas before it. */
  complete(block: Block, whole: unknown): void {
    const seen = block.text + block.held;
    if (typeof whole === 'string' && whole.startsWith(seen)) this.add(block, whole.slice(seen.length));
  }

  /**
   * For a message that we have cut short. Providers report at the end, and bill what they began, so what they have not
   * reported is guessed. Otherwise a cancel just before the end would make any answer free.
   */
  tokensSoFar(view: View): Tokens {
    const { tokens, blocks } = this;
    if (blocks.length === 0 || (this.stop && tokens.input > 0)) return tokens;
    const written = blocks.reduce((sum, block) => sum + tokensIn(block.text), 0);
    return { ...tokens, input: tokens.input || tokensInView(view), output: Math.max(tokens.output, written) };
  }

  /** A cancelled message keeps its words and loses its calls. */
  finish(cancelled: boolean): { blocks: RawBlock[]; stop: Stop; replay?: Replay } {
    for (const block of this.blocks) if (!cancelled) this.emit(block, block.held);
    const kept = this.blocks.filter((block) => !cancelled || block.kind !== 'arguments');
    const blocks = kept.map((block): RawBlock => {
      if (block.kind !== 'arguments') return { type: block.kind, text: block.text };
      const cutOff = this.stop === 'length' && block === kept.at(-1);
      return { type: 'tool_call', name: block.name.toWellFormed(), json: block.text.trim() || (cutOff ? null : '{}') };
    });
    if (cancelled) return { blocks, stop: 'cancelled' };
    const signed = kept.flatMap(({ index, replay }) => (replay ? [[index, replay] as const] : []));
    const calls = blocks.some((block) => block.type === 'tool_call');
    const stop = this.stop === 'end_turn' && calls ? 'tool_use' : (this.stop ?? 'end_turn');
    return { blocks, stop, ...(signed.length > 0 && { replay: Object.fromEntries(signed) }) };
  }

  private emit(block: Block, piece: string): void {
    if (piece === '') return;
    const delta = piece.toWellFormed();
    block.text += delta;
    this.onDelta({ index: block.index, kind: block.kind, delta });
  }
}

function tooLong(): ProviderError {
  return new ProviderError({ code: 'provider_refused', message: 'The provider sent a message of unreasonable size.' });
}

/** A count as a provider reports it, or 0 if it is anything else. */
export function count(value: unknown): number {
  return typeof value === 'number' && value > 0 ? Math.min(Math.round(value), 1e9) : 0;
}
