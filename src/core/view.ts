import type { JsonObject } from '../lib/json.js';
import { oncePerObject } from '../lib/memo.js';
import { type ImageBlock, type InputBlock, type ResultBlock, type TextBlock, text } from '../protocol/content.js';
import type { ToolSpec } from '../protocol/events.js';
import { reasoningRefusedAt } from './adjustments.js';
import { NOTICES } from './notices.js';
import type { Entry, SessionState } from './state.js';

export type ViewPart = TextBlock | ImageBlock;

export type ViewBlock = { replay?: JsonObject } & (
  | { type: 'text' | 'thinking'; text: string }
  | { type: 'tool_call'; call_id: string; name: string; arguments: JsonObject; large_numbers?: string[] }
);

export type ViewMessage =
  | { role: 'user'; content: ViewPart[] }
  | { role: 'assistant'; content: ViewBlock[] }
  | { role: 'tool'; call_id: string; is_error: boolean; content: ViewPart[] };

export type ViewTool = Omit<ToolSpec, 'effect' | 'client'>;

/** What a model is shown. Adapters translate this and nothing else. */
export interface View {
  system: string;
  tools: ViewTool[];
  messages: ViewMessage[];
}

/**
 * The model's view of a session, valid for every provider whatever the log holds: the user speaks first, each call has
 * its result right after it, and nothing is empty. Each message depends on its own entry alone, so a request extends the
 * one before.
 */
export function viewOf(state: SessionState, model: string): View {
  const results = new Map<string, Entry & { role: 'tool' }>();
  for (const entry of state.messages) if (entry.role === 'tool') results.set(entry.call_id, entry);
  const messages: ViewMessage[] = [];
  const refusedAt = reasoningRefusedAt(state, model);
  const showsImages = (entry: Entry): boolean => entry.seq >= state.imagesRefusedAt;
  for (const entry of state.messages) {
    if (entry.role === 'user') messages.push(shown(entry, showsImages(entry), inputOf));
    if (entry.role !== 'assistant') continue;
    const reply = shown(entry, entry.model === model && entry.seq >= refusedAt, replyOf);
    if (reply.content.every((block) => block.type === 'thinking')) continue;
    if (messages.length === 0) messages.push({ role: 'user', content: [text(NOTICES.emptyInput)] });
    messages.push(reply);
    for (const block of reply.content) {
      if (block.type !== 'tool_call') continue;
      const result = results.get(block.call_id);
      messages.push(
        result
          ? shown(result, showsImages(result), resultOf)
          : { role: 'tool', call_id: block.call_id, is_error: true, content: [text(NOTICES.leftOpen)] },
      );
    }
  }
  return {
    system: state.layers.map((layer) => layer.text).join('\n\n'),
    tools: state.tools.map(shownTool),
    messages,
  };
}

/** The same object from turn to turn, as `shown` gives for a message. */
const shownTool = oncePerObject(({ effect: _effect, client: _client, ...tool }: ToolSpec): ViewTool => tool);

const made = new WeakMap<Entry, { isWhole: boolean; message: ViewMessage }>();

/** An entry never changes, so its message is the same object from turn to turn, and an adapter can keep its translation. */
function shown<E extends Entry>(
  entry: E,
  isWhole: boolean,
  make: (entry: E, isWhole: boolean) => ViewMessage,
): ViewMessage {
  const known = made.get(entry);
  if (known?.isWhole === isWhole) return known.message;
  const message = make(entry, isWhole);
  made.set(entry, { isWhole, message });
  return message;
}

function inputOf(entry: Entry & { role: 'user' }, withImages: boolean): ViewMessage {
  const content = entry.recalled ? [text(entry.recalled), ...entry.content] : entry.content;
  return { role: 'user', content: [...partsOf(content, withImages, NOTICES.emptyInput), ...notesOf(entry)] };
}

function replyOf(entry: Entry & { role: 'assistant' }, isOwn: boolean): ViewMessage {
  return { role: 'assistant', content: blocksOf(entry, isOwn) };
}

function resultOf(entry: Entry & { role: 'tool' }, withImages: boolean): ViewMessage {
  const content = [...partsOf(entry.content, withImages, NOTICES.noResult), ...notesOf(entry)];
  return { role: 'tool', call_id: entry.call_id, is_error: entry.outcome !== 'ok', content };
}

function partsOf(content: (InputBlock | ResultBlock)[], withImages: boolean, ifEmpty: string): ViewPart[] {
  const parts = content.flatMap((block): ViewPart[] => {
    if (block.type === 'file') return [text(`[The file ${JSON.stringify(block.path)} was put in the workspace.]`)];
    if (block.type === 'image') return [withImages ? block : text(NOTICES.imageRefused)];
    return isBlank(block.text) ? [] : [text(block.text.toWellFormed())];
  });
  return parts.length > 0 ? parts : [text(ifEmpty)];
}

function notesOf(entry: Entry): TextBlock[] {
  return entry.notes?.map((note) => text(note.text.toWellFormed())) ?? [];
}

/** Reasoning, and what signs it, goes back to the model that made it and to no other. */
function blocksOf(entry: Extract<Entry, { role: 'assistant' }>, isOwn: boolean): ViewBlock[] {
  return entry.content.flatMap((block, index): ViewBlock[] => {
    const replay = isOwn ? entry.replay?.[index] : undefined;
    if (block.type === 'tool_call') {
      const name = block.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unnamed';
      return [{ ...block, name, arguments: block.arguments ?? {}, replay }];
    }
    if (block.type === 'thinking' ? !replay : isBlank(block.text)) return [];
    return [{ type: block.type, text: block.text.toWellFormed(), replay }];
  });
}

function isBlank(value: string): boolean {
  return !/\S/.test(value);
}
