// The three providers' formats, as far as the scripted model needs them: what it is asked, and how it answers.
// biome-ignore-all lint/suspicious/noExplicitAny: requests are read as loose JSON

export interface Said {
  role: 'user' | 'assistant' | 'tool';
  text: string;
  /** An assistant's call ids, or the one that a result answers. */
  ids: string[];
}

export interface Ending {
  calls: { name: string; json: string }[];
  length: boolean;
  input: number;
  output: number;
}

export interface Format {
  read(body: any): { system: string; tools: string[]; said: Said[] };
  text(piece: string, first: boolean): object[];
  end(ending: Ending): (object | string)[];
}

const flat = (content: any): string =>
  Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : (content ?? '');

const completions: Format = {
  read: (body) => ({
    system: flat(body.messages.find((m: any) => m.role === 'system')?.content),
    tools: (body.tools ?? []).map((tool: any) => tool.function.name),
    said: body.messages
      .filter((m: any) => m.role !== 'system')
      .map((m: any) => ({
        role: m.role,
        text: flat(m.content),
        ids: m.tool_call_id ? [m.tool_call_id] : (m.tool_calls ?? []).map((c: any) => c.id),
      })),
  }),
  text: (content) => [{ choices: [{ delta: { content } }] }],
  end: ({ calls, length, input, output }) => [
    ...calls.map(({ name, json }, index) => ({
      choices: [{ delta: { tool_calls: [{ index, id: `t.${index}`, function: { name, arguments: json } }] } }],
    })),
    {
      choices: [{ delta: {}, finish_reason: length ? 'length' : 'stop' }],
      usage: { prompt_tokens: input, completion_tokens: output },
    },
    '[DONE]',
  ],
};

const responses: Format = {
  read(body) {
    const said: Said[] = [];
    for (const item of body.input) {
      const last = said.at(-1);
      if (item.type === 'function_call_output')
        said.push({ role: 'tool', text: flat(item.output), ids: [item.call_id] });
      else if (item.type === 'function_call' && last?.role === 'assistant') last.ids.push(item.call_id);
      else if (item.type === 'function_call') said.push({ role: 'assistant', text: '', ids: [item.call_id] });
      else if (item.role) said.push({ role: item.role, text: flat(item.content), ids: [] });
    }
    return { system: body.instructions ?? '', tools: (body.tools ?? []).map((tool: any) => tool.name), said };
  },
  text: (delta) => [{ type: 'response.output_text.delta', output_index: 0, delta }],
  end: ({ calls, length, input, output }) => [
    ...calls.map(({ name, json }, i) => ({
      type: 'response.output_item.done',
      output_index: i + 1,
      item: { type: 'function_call', name, arguments: json },
    })),
    {
      type: length ? 'response.incomplete' : 'response.completed',
      response: { usage: { input_tokens: input, output_tokens: output } },
    },
  ],
};

const messages: Format = {
  read: (body) => ({
    system: flat(body.system),
    tools: (body.tools ?? []).map((tool: any) => tool.name),
    said: body.messages.flatMap(({ role, content }: any): Said[] => {
      if (content.some((block: any) => block.type === 'text' && !block.text.trim()))
        throw new Error('a text block is blank');
      if (content.some((block: any) => block.type === 'thinking' && !block.signature))
        throw new Error('thinking is not signed');
      const results = content.filter((block: any) => block.type === 'tool_result');
      if (results.length > 0)
        return results.map((block: any) => ({ role: 'tool', text: flat(block.content), ids: [block.tool_use_id] }));
      return [{ role, text: flat(content), ids: content.flatMap((block: any) => block.id ?? []) }];
    }),
  }),
  text: (text, first) => [
    ...(first ? [{ type: 'content_block_start', index: 0, content_block: { type: 'text', text: '' } }] : []),
    { type: 'content_block_delta', index: 0, delta: { type: 'text_delta', text } },
  ],
  end: ({ calls, length, input, output }) => [
    ...calls.flatMap(({ name, json }, i) => [
      { type: 'content_block_start', index: i + 1, content_block: { type: 'tool_use', name, input: {} } },
      { type: 'content_block_delta', index: i + 1, delta: { type: 'input_json_delta', partial_json: json } },
    ]),
    {
      type: 'message_delta',
      delta: { stop_reason: length ? 'max_tokens' : 'end_turn' },
      usage: { input_tokens: input, output_tokens: output },
    },
    { type: 'message_stop' },
  ],
};

export const FORMATS: Record<string, Format> = {
  '/v1/chat/completions': completions,
  '/v1/responses': responses,
  '/v1/messages': messages,
};

export const frames = (events: (object | string)[]) =>
  events.map((event) => `data: ${typeof event === 'string' ? event : JSON.stringify(event)}\n\n`).join('');

/** Throws on a conversation that a real provider would refuse. */
export function checkConversation(said: Said[], source: string) {
  if (said[0]?.role !== 'user') throw new Error('the conversation does not begin with the user');
  if (/(?<!\\)(\\\\)*\\ud[89a-f]/i.test(source)) throw new Error('there is a lone surrogate');
  const seen = new Set<string>();
  let open: string[] = [];
  for (const { role, text, ids } of said) {
    if (role === 'tool') {
      if (open.shift() !== ids[0]) throw new Error('a result does not follow its call');
      if (!text && !/image/.test(source)) throw new Error('a result is empty');
      continue;
    }
    if (open.length > 0) break;
    if (!text.trim() && ids.length === 0 && (role === 'assistant' || !/image/.test(source)))
      throw new Error('a message is empty');
    for (const id of ids) {
      if (!/^[a-zA-Z0-9]{9}$/.test(id) || seen.has(id)) throw new Error(`the call id ${id} is malformed or repeated`);
      seen.add(id);
    }
    open = [...ids];
  }
  if (open.length > 0) throw new Error('a call has no result');
}
