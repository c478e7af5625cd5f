import type { View, ViewBlock, ViewPart } from './view.js';

const IMAGE_TOKENS = 1600;
const FRAMING_TOKENS = 8;

/** A cautious guess: four ASCII characters to a token, and about one token for each CJK character. */
export function tokensIn(text: string): number {
  return Math.ceil(text.length / 4 + (Buffer.byteLength(text) - text.length) * 0.375);
}

function tokensInBlock(block: ViewPart | ViewBlock): number {
  if (block.type === 'image') return IMAGE_TOKENS;
  return FRAMING_TOKENS + tokensIn(block.type === 'tool_call' ? JSON.stringify(block.arguments) : block.text);
}

export function estimateTokens({ system, tools, messages }: View): number {
  let tokens = tokensIn(system) + tokensIn(JSON.stringify(tools));
  for (const { content } of messages) for (const block of content) tokens += tokensInBlock(block);
  return tokens;
}
