import { oncePerObject } from '../lib/memo.js';
import type { ToolSpec } from '../protocol/events.js';
import type { Entry, SessionState } from './state.js';
import type { View, ViewMessage } from './view.js';

const IMAGE_TOKENS = 1600;
const FRAMING_TOKENS = 12;

/** A cautious guess: four ASCII characters to a token, and about one token for each CJK character. */
export function tokensIn(text: string): number {
  return Math.ceil(text.length / 4 + (Buffer.byteLength(text) - text.length) * 0.375);
}

type Counted = (Entry | ViewMessage) & Pick<Entry, 'recalled' | 'notes'>;

/** Entries and tools never change, so each is counted once and not in every turn. */
const entryTokens = oncePerObject(tokensInEntry);
const toolTokens = oncePerObject((tool: ToolSpec) => tokensIn(JSON.stringify(tool)));

export function tokensInEntries(entries: readonly Counted[]): number {
  return entries.reduce((sum, entry) => sum + entryTokens(entry), 0);
}

function tokensInEntry({ content, recalled = '', notes = [] }: Counted): number {
  let tokens = tokensIn(recalled);
  for (const note of notes) tokens += tokensIn(note.text);
  for (const block of content) {
    if (block.type === 'image') tokens += IMAGE_TOKENS;
    else tokens += FRAMING_TOKENS + tokensIn('text' in block ? block.text : JSON.stringify(block));
  }
  return tokens;
}

export function tokensInView({ system, tools, messages }: View): number {
  return tokensIn(system) + tokensIn(JSON.stringify(tools)) + tokensInEntries(messages);
}

export function tokensInTools(tools: readonly ToolSpec[]): number {
  return tools.reduce((sum, tool) => sum + toolTokens(tool), 0);
}

/** The size of the next request, by our guess alone. */
export function guessTokens({ layers, tools, messages }: SessionState): number {
  return tokensIn(layers.map((layer) => layer.text).join()) + tokensInTools(tools) + tokensInEntries(messages);
}

/** The size of the next request: the provider's last count where it still holds, and a guess for what came after. */
export function tokensOf(state: SessionState): number {
  const { anchor } = state.context;
  return anchor ? anchor.tokens + tokensInEntries(state.messages.slice(anchor.messages)) : guessTokens(state);
}
