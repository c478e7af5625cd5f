import { exactJson } from '../../../lib/exact-json.js';
import { isObject, type JsonObject } from '../../../lib/json.js';
import { StreamError } from '../failure.js';
import type { Block, ReplyBuilder } from '../reply.js';
import { type ChunkUsage, withChunkUsage } from '../usage.js';

/** A chunk as servers really send it: anything may be missing or null. */
interface Chunk {
  error?: unknown;
  object?: string;
  usage?: ChunkUsage | null;
  x_groq?: { usage?: ChunkUsage };
  choices?: {
    delta?: Delta | null;
    finish_reason?: string | null;
    native_finish_reason?: string | null;
    usage?: ChunkUsage | null;
    error?: unknown;
  }[];
}

interface Delta {
  content?: string | { type?: string; text?: string; thinking?: string | { text?: string }[] }[] | null;
  refusal?: string | null;
  reasoning?: string | null;
  reasoning_content?: string | null;
  reasoning_details?: JsonObject[] | null;
  tool_calls?: CallDelta[] | null;
}

interface CallDelta {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  extra_content?: unknown;
}

interface OpenCall {
  block: Block;
  index?: number;
  id?: string;
}

export function completionsReader(reply: ReplyBuilder): (event: JsonObject) => boolean {
  const calls: OpenCall[] = [];
  const details: JsonObject[] = [];
  let text: Block | undefined;
  let thinking: Block | undefined;

  const say = (piece: unknown): void => {
    if (!piece) return;
    text ??= reply.open('text');
    reply.add(text, piece);
  };
  const think = (piece: unknown, replay?: JsonObject): void => {
    if (!piece && !replay) return;
    thinking ??= reply.open('thinking');
    thinking.replay = { ...thinking.replay, ...replay };
    reply.add(thinking, piece);
  };

  function readDelta(delta: Delta): void {
    if (delta.reasoning_content) think(delta.reasoning_content, { field: 'reasoning_content' });
    else think(delta.reasoning);
    for (const detail of delta.reasoning_details ?? []) {
      mergeDetail(details, detail);
      think('', { details });
    }
    for (const part of Array.isArray(delta.content) ? delta.content : [{ text: delta.content, thinking: undefined }]) {
      think(Array.isArray(part.thinking) ? part.thinking.map((piece) => piece.text ?? '').join('') : part.thinking);
      say(part.text);
    }
    say(delta.refusal);
    for (const piece of delta.tool_calls ?? []) readCall(reply, calls, piece);
  }

  let refused = false;
  return (chunk: Chunk) => {
    for (const usage of [chunk.x_groq?.usage, chunk.choices?.[0]?.usage, chunk.usage])
      if (usage) reply.tokens = withChunkUsage(reply.tokens, usage);
    const choice = chunk.choices?.[0];
    const error = chunk.error ?? choice?.error ?? (chunk.object === 'error' ? chunk : undefined);
    if (error) throw new StreamError(error);
    if (choice?.delta) readDelta(choice.delta);
    refused ||= Boolean(choice?.delta?.refusal) || choice?.finish_reason === 'content_filter';
    if (!choice?.finish_reason) return false;
    // A gateway may report as "stop" what the vendor, in its own words, did not finish.
    const native = `${choice.native_finish_reason}`;
    reply.end(
      refused
        ? 'refusal'
        : /length|max_\w*tokens|context_window|error|malformed/i.test(native)
          ? native
          : `${choice.finish_reason}`,
    );
    return false;
  };
}

/** A new index, a new id, or a name with neither opens a call. An empty value never overwrites. */
function readCall(reply: ReplyBuilder, calls: OpenCall[], piece: CallDelta): void {
  const [index, id, name] = [piece.index ?? undefined, piece.id || undefined, piece.function?.name || undefined];
  const candidates = index === undefined ? calls : calls.filter((call) => call.index === index);
  let call = id
    ? candidates.findLast((open) => open.id === id || (!open.id && index !== undefined))
    : candidates.at(-1);
  if (!call || (name && !id && index === undefined)) {
    call = { block: reply.open('arguments'), index };
    calls.push(call);
  }
  call.id ??= id;
  call.block.name ||= typeof name === 'string' ? name : '';
  if (piece.extra_content) call.block.replay = { extra_content: piece.extra_content };
  const json = piece.function?.arguments;
  reply.add(call.block, isObject(json) ? exactJson(json) : json);
}

/** OpenRouter streams a signed block in pieces, and wants it back whole. */
function mergeDetail(details: JsonObject[], piece: JsonObject): void {
  const last = details.at(-1);
  if (!last || last.type !== piece.type || last.index !== piece.index || piece.type === 'reasoning.encrypted') {
    details.push({ ...piece });
    return;
  }
  for (const [key, value] of Object.entries(piece)) {
    if (value) last[key] = key === 'text' || key === 'summary' ? `${last[key] ?? ''}${value}` : value;
  }
}
