import { exactJson } from '../../../lib/exact-json.js';
import { isObject, type JsonObject } from '../../../lib/json.js';
import { StreamError } from '../failure.js';
import { type Block, count, type ReplyBuilder } from '../reply.js';

interface Counts {
  input_tokens?: number | null;
  output_tokens?: number | null;
  cache_read_input_tokens?: number | null;
  cache_creation_input_tokens?: number | null;
}

interface StreamEvent {
  type?: string;
  index?: number;
  error?: unknown;
  usage?: Counts | null;
  message?: { usage?: Counts | null };
  content_block?: {
    type?: string;
    name?: string;
    text?: string;
    thinking?: string;
    signature?: string;
    data?: string;
    input?: unknown;
  };
  delta?: { text?: string; thinking?: string; partial_json?: string; signature?: string; stop_reason?: string | null };
}

const KINDS: Record<string, Block['kind']> = {
  text: 'text',
  thinking: 'thinking',
  redacted_thinking: 'thinking',
  tool_use: 'arguments',
};

export function messagesReader(reply: ReplyBuilder): (event: JsonObject) => boolean {
  const blocks = new Map<number | undefined, Block>();
  /** Arguments that came whole with a block's start. They count if no deltas follow. */
  const given = new Map<number | undefined, string>();
  let uncached = 0;

  /** Anthropic counts the cache outside the input, and reports in two parts. */
  function readUsage(usage: Counts): void {
    const cached = count(usage.cache_read_input_tokens) || reply.tokens.cached;
    const written = count(usage.cache_creation_input_tokens) || reply.tokens.written;
    uncached = count(usage.input_tokens) || uncached;
    reply.tokens = {
      input: uncached + cached + written,
      output: count(usage.output_tokens ?? reply.tokens.output),
      cached,
      written,
    };
  }

  function sign(block: Block, signature?: string): void {
    if (signature) block.replay = { signature: `${block.replay?.signature ?? ''}${signature}` };
  }

  return (event: StreamEvent) => {
    const { type, index, delta, content_block: start } = event;
    const usage = event.usage ?? event.message?.usage;
    if (usage) readUsage(usage);
    if (type === 'error' || event.error) throw new StreamError(event);

    const kind = KINDS[start?.type ?? ''];
    if (start && kind) {
      const block = reply.open(kind, start.name);
      blocks.set(index, block);
      reply.add(block, start.text ?? start.thinking);
      sign(block, start.signature);
      if (start.data) block.replay = { redacted: start.data };
      if (isObject(start.input) && Object.keys(start.input).length > 0) given.set(index, exactJson(start.input));
    }
    const block = blocks.get(index);
    if (block && delta) {
      reply.add(block, delta.text ?? delta.thinking ?? delta.partial_json);
      sign(block, delta.signature);
    }
    if (block?.text === '' && type === 'content_block_stop') reply.add(block, given.get(index));

    if (delta?.stop_reason) reply.end(delta.stop_reason);
    if (type === 'message_stop') reply.stop ??= 'end_turn';
    return type === 'message_stop';
  };
}
