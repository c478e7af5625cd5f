import { z } from 'zod';
import { ownErrorShape } from '../../http/errors.js';
import type { Gateway } from '../../http/types.js';
import { argumentsJson } from '../../lib/exact-json.js';
import type { Answer, PendingAction } from '../../protocol/actions.js';
import { JsonObject } from '../../protocol/common.js';
import { parseRequest } from '../../protocol/errors.js';
import { Terms } from '../../protocol/exchanges.js';
import { answerOfForm, asForm, questionIn } from '../../protocol/questions.js';
import { Input } from '../../protocol/runs.js';
import type { PageMessage } from '../../sessions/index.js';
import type { Part } from './reader.js';
import type { Turn } from './turn.js';
import { attachment, SENDS, ThreadId, takeTurn, WhoseQuery } from './turn.js';

const Id = z.string().max(256);
const Content = z.looseObject({
  type: z.string(),
  text: z.string().optional(),
  source: z.looseObject({ type: z.string(), value: z.string(), mimeType: z.string().optional() }).optional(),
  metadata: z.looseObject({ filename: z.string().optional() }).nullish().catch(undefined),
  // Before 1.0, a `binary` part had these itself.
  data: z.string().optional(),
  url: z.string().optional(),
  mimeType: z.string().optional(),
  filename: z.string().optional(),
});
const Message = z.looseObject({
  id: Id,
  role: z.string(),
  content: z.unknown().optional(),
  toolCalls: z.array(z.looseObject({ id: Id })).nullish(),
  toolCallId: Id.nullish(),
  error: z.string().nullish(),
});
const Body = z.looseObject({
  threadId: ThreadId,
  runId: Id,
  forwardedProps: z.looseObject({ regenerate: z.boolean().optional() }).nullish().catch(undefined),
  messages: z.array(Message).max(10_000),
  tools: z
    .array(z.looseObject({ name: z.string(), description: z.string().nullish(), parameters: JsonObject.nullish() }))
    .nullish(),
  context: z
    .array(z.looseObject({ description: z.string(), value: z.string() }))
    .max(100)
    .nullish(),
  resume: z
    .array(
      z.looseObject({ interruptId: Id, status: z.enum(['resolved', 'cancelled']), payload: z.unknown().optional() }),
    )
    .max(1000)
    .nullish(),
});
type Body = z.infer<typeof Body>;

const Approval = z.object({ approved: z.boolean(), reason: z.string().max(4000).optional() });

function inputOf(content: unknown): Input {
  if (!Array.isArray(content)) return parseRequest(Input, content);
  const parts = parseRequest(z.array(Content), content).map(({ type, text = '', source, metadata, ...own }) => {
    if (type === 'text') return { type, text };
    const [data, media] = source?.type === 'data' ? [source.value, source.mimeType] : [own.data, own.mimeType];
    return attachment(
      data === undefined ? (source?.value ?? own.url ?? '') : `data:${media};base64,${data}`,
      metadata?.filename ?? own.filename,
    );
  });
  return parseRequest(Input, parts);
}

function pageMessageOf({ id, role, content }: Body['messages'][number]): PageMessage[] {
  if (role !== 'user' && role !== 'assistant') return [];
  const texts = Array.isArray(content) ? content.map((part) => part?.type === 'text' && part.text) : [content];
  return [
    { id, role, hasFiles: texts.includes(false), text: texts.filter((text) => typeof text === 'string').join('\n') },
  ];
}

function answerIn(payload: unknown, action: PendingAction): Answer {
  if (action.kind === 'question') return answerOfForm(questionIn(action), payload);
  const { approved, reason } = parseRequest(Approval, payload);
  return { decision: approved ? 'allow' : 'deny', reason };
}

function turnOf({ messages, tools, context, resume, forwardedProps }: Body): Turn {
  const answers: Turn['answers'] = new Map();
  for (const { toolCallId, content, error } of messages)
    if (toolCallId) answers.set(toolCallId, { output: error || (content ?? ''), is_error: Boolean(error) });
  const results = new Set(answers.keys());
  for (const { interruptId, status, payload } of resume ?? [])
    answers.set(interruptId, status === 'resolved' ? (action) => answerIn(payload, action) : { decision: 'deny' });
  const at = messages.findLastIndex(({ role }) => role === 'user');
  const said = messages[at];
  const client_tools = tools?.map(({ name, description, parameters }) => ({
    name,
    description: description ?? undefined,
    parameters: parameters ?? undefined,
  }));
  return {
    answers,
    had: {
      texts: new Map(messages.map(({ id, content }) => [id, typeof content === 'string' ? content.length : 0])),
      calls: new Set(messages.flatMap(({ toolCalls }) => toolCalls?.map(({ id }) => id) ?? [])),
      results,
    },
    sent: said && {
      id: said.id,
      input: inputOf(said.content),
      history: messages.slice(0, at).flatMap(pageMessageOf),
      isAnswered: messages
        .slice(at + 1)
        .some((later) => later.toolCallId || later.toolCalls?.length || (later.role === 'assistant' && later.content)),
      isRedone: forwardedProps?.regenerate,
      about: context?.map(({ description, value }) => `${description}: ${value}`).join('\n'),
      terms: parseRequest(Terms, { client_tools: client_tools?.length ? client_tools : undefined }),
    },
  };
}

function interruptOf(action: PendingAction): object {
  const { call_id: id, kind, name, expires_at: expiresAt } = action;
  const asked = questionIn(action);
  const about =
    kind === 'question'
      ? { reason: 'input_required', message: asked.question, responseSchema: asForm(asked) }
      : { reason: 'tool_call', message: `Allow ${name}?`, responseSchema: z.toJSONSchema(Approval) };
  return { id, ...about, toolCallId: id, expiresAt };
}

function outcomeOf(asked: PendingAction[]): object {
  const interrupts = asked.filter(({ kind }) => kind !== 'client_tool').map(interruptOf);
  if (interrupts.length > 0) return { type: 'interrupt', interrupts };
  return { type: 'success', ...(asked.length > 0 && { pendingToolCallIds: asked.map(({ call_id }) => call_id) }) };
}

function eventsOf(part: Part, run: Pick<Body, 'threadId' | 'runId'>): object[] {
  switch (part.type) {
    case 'step':
      return [];
    case 'text_start':
      return [{ type: 'TEXT_MESSAGE_START', messageId: part.id, role: 'assistant' }];
    case 'text':
      return [{ type: 'TEXT_MESSAGE_CONTENT', messageId: part.id, delta: part.delta }];
    case 'text_end':
      return [{ type: 'TEXT_MESSAGE_END', messageId: part.id }];
    case 'call':
      return [
        { type: 'TOOL_CALL_START', toolCallId: part.call_id, toolCallName: part.name, parentMessageId: part.message },
        { type: 'TOOL_CALL_ARGS', toolCallId: part.call_id, delta: argumentsJson(part) },
        { type: 'TOOL_CALL_END', toolCallId: part.call_id },
      ];
    case 'result':
      return [
        {
          type: 'TOOL_CALL_RESULT',
          messageId: `result_${part.id}`,
          toolCallId: part.id,
          role: 'tool',
          content: part.text || part.outcome,
        },
        ...(part.sources.length > 0 ? [{ type: 'CUSTOM', name: 'sources', value: part.sources }] : []),
      ];
    case 'pause':
      return [{ type: 'RUN_FINISHED', ...run, outcome: outcomeOf(part.asked) }];
    case 'end':
      return [
        part.error
          ? { type: 'RUN_ERROR', code: part.code, message: part.error }
          : { type: 'RUN_FINISHED', ...run, outcome: { type: part.isCancelled ? 'cancelled' : 'success' } },
      ];
  }
}

/** AG-UI, which CopilotKit's front ends speak. */
export const agUi: Gateway = {
  prefix: '/ag-ui',
  errorShape: ownErrorShape,
  routes(app, live) {
    const schema = { params: z.object({ agent: z.string() }), querystring: WhoseQuery, body: Body };
    app.post('/:agent', { sse: 'manual', config: SENDS, schema }, async ({ params, query, body }, reply) => {
      const run = { threadId: body.threadId, runId: body.runId };
      const thread = { agent: params.agent, id: body.threadId, user: query.user };
      await takeTurn(reply, live, thread, turnOf(body), async function* (batches) {
        yield [{ type: 'RUN_STARTED', ...run }];
        for await (const parts of batches) yield parts.flatMap((part) => eventsOf(part, run));
      });
    });
  },
};
