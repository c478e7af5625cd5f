// A case's conversation, in the form that chat APIs and other tools' datasets use.

import { z } from 'zod';
import { parseArguments } from '../../lib/exact-json.js';
import { newId } from '../../lib/ids.js';
import { isObject } from '../../lib/json.js';
import { text } from '../../protocol/content.js';
import { refuseIf } from '../../protocol/errors.js';
import type { PastMessage } from '../../protocol/exchanges.js';

const Part = z.object({
  type: z.enum(['text', 'input_text', 'output_text']).describe('Each of these means text'),
  text: z.string().describe('The text itself'),
});
const Call = z.object({
  id: z.string().describe('What its result gives as `tool_call_id`'),
  function: z
    .object({ name: z.string().min(1).describe('The tool'), arguments: z.string().describe('As JSON text') })
    .describe('What was called'),
});

export const ChatMessage = z
  .object({
    role: z
      .enum(['user', 'assistant', 'tool', 'system', 'developer'])
      .describe("A system or developer message comes after the agent's own instructions"),
    content: z
      .union([z.string(), z.array(Part)], 'must be a text, or a list of text parts')
      .nullish()
      .describe('A text, or a list of text parts'),
    tool_calls: z.array(Call).max(100).nullish().describe("The calls that an assistant's message makes"),
    tool_call_id: z.string().nullish().describe("For a tool's message: the call that it answers"),
  })
  .meta({ id: 'ChatMessage' });
export type ChatMessage = z.infer<typeof ChatMessage>;

export const Chat = z.array(ChatMessage).max(1000);

export const isChat = (value: unknown): value is { role: unknown }[] =>
  Array.isArray(value) && value.some((item) => isObject(item) && 'role' in item);

function wordsOf({ content }: ChatMessage): string {
  return typeof content === 'string' ? content : (content ?? []).map((part) => part.text).join('');
}

/** Chat messages are a history and, in the last of them, an input. */
export function splitChat(messages: ChatMessage[]): { history: ChatMessage[]; input: string } {
  const last = messages.at(-1);
  const input = last?.role === 'user' ? wordsOf(last) : '';
  if (!input.trim())
    refuseIf({
      param: 'input',
      message: "its last message must be the user's, with a text. Put an answer in expected",
    });
  return { history: messages.slice(0, -1), input };
}

/** As the log holds it. */
export function pastOf(history: ChatMessage[]): { messages: PastMessage[]; instructions: string } {
  const instructions: string[] = [];
  const ids = new Map<string | null | undefined, string>();
  const messages = history.flatMap((message, i): PastMessage[] => {
    const { role, tool_calls, tool_call_id } = message;
    const content = [text(wordsOf(message))];
    if (role === 'user') return [{ role, content }];
    if (role === 'tool') {
      const call_id = ids.get(tool_call_id) ?? '';
      if (!call_id) refuseIf({ param: `history.${i}.tool_call_id`, message: 'no message before it makes that call' });
      return [{ role, call_id, content }];
    }
    if (role === 'assistant') {
      const calls = (tool_calls ?? []).map(({ id, function: { name, arguments: json } }) => {
        const call_id = newId('call');
        ids.set(id, call_id);
        return { type: 'tool_call' as const, call_id, name, ...parseArguments(json || '{}') };
      });
      return [{ role, content: [...content, ...calls] }];
    }
    instructions.push(wordsOf(message));
    return [];
  });
  return { messages, instructions: instructions.join('\n\n') };
}
