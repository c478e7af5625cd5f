import type { FastifyRequest } from 'fastify';
import { z } from 'zod';
import { ownErrorShape } from '../../http/errors.js';
import type { Gateway } from '../../http/types.js';
import type { Answer, PendingAction } from '../../protocol/actions.js';
import { asSegment } from '../../protocol/common.js';
import { parseRequest } from '../../protocol/errors.js';
import { Terms } from '../../protocol/exchanges.js';
import { inWords, questionIn } from '../../protocol/questions.js';
import { Input } from '../../protocol/runs.js';
import type { PageMessage, Thread } from '../../sessions/index.js';
import type { Part } from './reader.js';
import { NOTHING } from './reader.js';
import type { Render, Turn } from './turn.js';
import { attachment, READS, resume, SENDS, ThreadId, takeTurn, threadOf, WhoseQuery } from './turn.js';
import { type UiMessage as StoredMessage, uiMessagesOf } from './ui-messages.js';
import { sourcesOf } from './ui-sources.js';

const Id = z.string().max(256);
const UiPart = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  url: z.string().optional(),
  filename: z.string().optional(),
  toolCallId: Id.optional(),
  state: z.string().optional(),
  output: z.unknown().optional(),
  errorText: z.string().optional(),
  approval: z.looseObject({ approved: z.boolean().optional(), reason: z.string().max(4000).optional() }).optional(),
});
const UiMessage = z.looseObject({ id: Id, role: z.string(), parts: z.array(UiPart) });
const Body = z.looseObject({
  id: asSegment(ThreadId),
  messages: z.array(UiMessage).min(1).max(10_000),
  trigger: z.string().optional(),
  tools: Terms.shape.client_tools,
});

function answerIn({ state, output, errorText, approval }: z.infer<typeof UiPart>): Answer | undefined {
  if (state === 'approval-responded')
    return { decision: approval?.approved ? 'allow' : 'deny', reason: approval?.reason };
  if (state === 'output-error') return { output: errorText ?? '', is_error: true };
  return state === 'output-available' ? { output: output ?? '' } : undefined;
}

function pageMessageOf({ id, role, parts }: z.infer<typeof UiMessage>): PageMessage[] {
  if (role !== 'user' && role !== 'assistant') return [];
  const hasFiles = parts.some(({ type }) => type === 'file');
  return [{ id, role, hasFiles, text: parts.flatMap(({ type, text }) => (type === 'text' && text) || []).join('\n') }];
}

function turnOf({ messages, trigger, tools }: z.infer<typeof Body>): Turn {
  const answers = new Map<string, Answer>();
  for (const part of messages.flatMap(({ parts }) => parts)) {
    const answer = answerIn(part);
    if (answer && part.toolCallId) answers.set(part.toolCallId, answer);
  }
  const { id, role, parts } = messages.at(-1) as z.infer<typeof UiMessage>;
  if (role !== 'user') {
    // The stream goes on with that message.
    const calls = new Set(parts.flatMap(({ toolCallId }) => toolCallId ?? []));
    return {
      answers,
      had: {
        ...NOTHING,
        calls,
        results: new Set([...calls].filter((call) => answers.get(call)?.output !== undefined)),
      },
    };
  }
  const input = parts.flatMap(({ type, text, url = '', filename }) =>
    type === 'file' ? attachment(url, filename) : type === 'text' && text ? { type, text } : [],
  );
  const terms = { client_tools: tools?.length ? tools : undefined };
  return {
    answers,
    had: NOTHING,
    sent: {
      id,
      input: parseRequest(Input, input),
      history: messages.slice(0, -1).flatMap(pageMessageOf),
      terms,
      isRedone: trigger === 'regenerate-message',
    },
  };
}

function resultOf({ id: toolCallId, outcome, text }: Extract<Part, { type: 'result' }>): object {
  if (outcome === 'ok') return { type: 'tool-output-available', toolCallId, output: text, providerExecuted: true };
  if (outcome === 'denied') return { type: 'tool-output-denied', toolCallId };
  return { type: 'tool-output-error', toolCallId, errorText: text || outcome, providerExecuted: true };
}

/** `useChat` runs a tool itself when it is told that the provider does not, so that is said only of a call that is open. */
function questionOf({ kind, call_id: toolCallId, name: toolName, arguments: input }: PendingAction): object {
  return kind === 'approval'
    ? { type: 'tool-approval-request', approvalId: toolCallId, toolCallId }
    : {
        type: 'tool-input-available',
        toolCallId,
        toolName: kind === 'question' ? 'ask_user' : toolName,
        input,
        providerExecuted: false,
      };
}

/** A page shows a tool's part only if it was taught to, so a question is also said. The next message then answers it. */
function wordsOf(action: PendingAction): object[] {
  const [id, delta] = [`question_${action.call_id}`, inWords(questionIn(action))];
  return [
    { type: 'text-start', id },
    { type: 'text-delta', id, delta },
    { type: 'text-end', id },
  ];
}

function chunksOf(part: Part): object[] {
  switch (part.type) {
    case 'step':
      return [{ type: 'start-step' }];
    case 'text_start':
      return [{ type: 'text-start', id: part.id }];
    case 'text':
      return [{ type: 'text-delta', id: part.id, delta: part.delta }];
    case 'text_end':
      return [{ type: 'text-end', id: part.id }];
    case 'call':
      return [
        {
          type: 'tool-input-available',
          toolCallId: part.call_id,
          toolName: part.name,
          input: part.arguments,
          providerExecuted: true,
        },
      ];
    case 'result':
      return [resultOf(part), ...sourcesOf(part.sources)];
    case 'pause':
      return [
        ...part.unsaid.flatMap(wordsOf),
        ...part.asked.map(questionOf),
        { type: 'finish', finishReason: part.asked.length > 0 ? 'tool-calls' : 'stop' },
      ];
    case 'end':
      // `useChat` passes over an `abort`, and tells the page only the finish reason.
      if (part.isCancelled)
        return [
          { type: 'abort', reason: 'The answer was stopped.' },
          { type: 'finish', finishReason: 'other' },
        ];
      return [part.error ? { type: 'error', errorText: part.error } : { type: 'finish', finishReason: 'stop' }];
  }
}

const render: Render = async function* (batches, messageId) {
  yield [{ type: 'start', messageId }];
  for await (const parts of batches) yield parts.flatMap(chunksOf);
};

/** A chat that has not begun has no messages. */
async function messagesOf({ caller }: FastifyRequest, thread: Thread): Promise<{ data: StoredMessage[] }> {
  const history = await thread.history();
  return { data: history ? await uiMessagesOf(history, caller.principal) : [] };
}

/** The AI SDK's UI message stream, which `useChat` speaks. */
export const aiSdk: Gateway = {
  prefix: '/ai-sdk',
  errorShape: ownErrorShape,
  routes(app, live) {
    const params = z.object({ agent: z.string(), chat: ThreadId.default('') });
    const schema = { params, querystring: WhoseQuery };
    app.addHook('onRequest', async (_, reply) => void reply.header('x-vercel-ai-ui-message-stream', 'v1'));
    app.post(
      '/:agent',
      { sse: 'manual', config: SENDS, schema: { ...schema, body: Body } },
      ({ params, query, body }, reply) =>
        takeTurn(reply, live, { agent: params.agent, id: body.id, user: query.user }, turnOf(body), render),
    );
    app.get('/:agent/:chat/stream', { sse: 'manual', config: READS, schema }, ({ params, query }, reply) =>
      resume(reply, live, { agent: params.agent, id: params.chat, user: query.user }, render),
    );
    app.get('/:agent/:chat/messages', { config: READS, schema }, async (request) => {
      const { params, query } = request;
      return messagesOf(
        request,
        (await threadOf(request, { agent: params.agent, id: params.chat, user: query.user })).thread,
      );
    });
    app.post('/:agent/:chat/stop', { config: SENDS, schema }, async (request) => {
      const { params, query } = request;
      const { thread } = await threadOf(request, { agent: params.agent, id: params.chat, user: query.user });
      await thread.stop();
      return messagesOf(request, thread);
    });
  },
};
