import type { FastifyReply, FastifyRequest } from 'fastify';
import { idempotencyOf } from '../../http/body.js';
import { apiErrorOf } from '../../http/errors.js';
import type { LiveRequests } from '../../http/live.js';
import type { JsonObject } from '../../lib/json.js';
import type { ModelSettings } from '../../protocol/agents.js';
import { ApiError, parseRequest, refuse } from '../../protocol/errors.js';
import { Terms } from '../../protocol/exchanges.js';
import type { ExchangePlace, Previous, Said } from '../../sessions/index.js';
import { withDistinctPaths } from '../../sessions/index.js';
import { cutOff } from './errors.js';
import type { FunctionTool } from './fields.js';
import { agentNamed } from './models.js';
import { begin } from './read.js';
import type { Reading } from './reading.js';
import { digestsOf, recognise } from './recognise.js';
import { warningsAbout } from './sampling.js';
import { userOf } from './user.js';

/** A request of either kind. */
export interface Ask {
  model: string;
  messages: (Said | { role: 'system'; text: string })[];
  /** The exchange that the caller says it follows. Without one, `messages` is the whole history. */
  previous?: Reading;
  tools?: FunctionTool[];
  schema?: JsonObject;
  settings: ModelSettings;
  /** The names of the sampling fields that cannot be honoured. */
  dropped: string[];
  user?: string;
  metadata?: JsonObject;
  store?: boolean;
  /** It is answered at once, and does not stay open. */
  isDetached?: boolean;
  echo: JsonObject;
  /** What the protocol calls these. */
  params: { messages: string; schema: string };
}

/** Clients send a request again after a 5xx, and the agent would do its work twice. */
export const FAILED_DEPENDENCY = 424;

/** Takes the request in, and has `answer` answer it. That gives undefined if it could not read to the end. */
export async function ask(
  reply: FastifyReply,
  live: LiveRequests,
  asked: Ask,
  answer: (reading: Reading) => Promise<unknown>,
): Promise<unknown> {
  const { request } = reply;
  const user = userOf(request.headers, asked.user);
  if (!asked.isDetached) live.admit(reply, user);
  const place = await open(request, asked, user);
  let reading: Reading | undefined;
  try {
    reading = await begin(request.caller.sessions.forUser(user), place);
    const answered = reading && (await answer(reading));
    if (answered) return answered;
  } catch (error) {
    apiErrorOf(error, request);
  }
  if (reply.sent) return undefined;
  reply.code(FAILED_DEPENDENCY);
  return cutOff(place, reading?.fault);
}

async function open(request: FastifyRequest, asked: Ask, user?: string): Promise<ExchangePlace> {
  const { caller } = request;
  const { metadata, params } = asked;
  const agent = await agentNamed(asked.model, (name) => caller.agents.findFor(name, user));
  if (agent.kind === 'flow' && (asked.tools?.length || asked.schema))
    refuse(asked.schema ? params.schema : 'tools', `"${agent.name}" is a flow, which takes none`);
  const paths = new Map<string, number>();
  const whole = joined(asked.messages.filter((message) => message.role !== 'system')).map((message) =>
    message.role === 'user' ? { ...message, parts: withDistinctPaths(message.parts, paths) } : message,
  );
  if ((whole.at(-1)?.role ?? 'assistant') === 'assistant')
    refuse(params.messages, "must end with a user's message or a tool's result");

  const terms = termsOf(asked, agent.output_schema ?? undefined);
  const [digests, ephemeral] = [digestsOf(agent.id, user, whole), asked.store === false];
  const like = { agentId: agent.id, user, ephemeral, instructions: terms.instructions };
  const { reading, said, isLast } = asked.previous
    ? { reading: asked.previous, said: whole }
    : await recognise(caller.sessions.forUser(user), whole, like, digests.asked);
  const previous = reading && { ...previousOf(reading), isLast };
  const unanswered = previous?.calls.find((id) => !said.some((each) => each.role === 'tool' && each.call === id));
  if (unanswered) refuse(params.messages, `there is no result for the call ${unanswered}`);

  const opening = {
    agent,
    user,
    metadata,
    said,
    previous,
    terms,
    ephemeral,
    warnings: warningsAbout(asked.dropped),
    echo: { ...asked.echo, model: asked.model, is_answer: Boolean(previous?.calls.length || previous?.question) },
    digest: asked.previous ? undefined : digests.all,
  };
  // The digest stands for the user and the messages, which may be long.
  const { messages: _, input: __, ...rest } = request.body as JsonObject;
  const once = idempotencyOf(request, [digests.all, terms.instructions, rest]);
  return caller.sessions
    .once(once)
    .exchange(opening)
    .catch((error: unknown) => {
      throw error instanceof ApiError ? renamed(error, params.schema) : error;
    });
}

/** As at OpenAI, a caller that hangs up on an answer in the foreground stops it. A server that closes does not. */
export function cancelIfLeft({ raw, log }: FastifyReply, reading: Reading): void {
  const cancel = (): void => {
    if (raw.writableEnded || reading.outcome) return;
    reading.run
      .cancel()
      .catch((error: unknown) => log.warn({ err: error }, 'a run was not cancelled when its caller left'));
  };
  if (raw.destroyed) cancel();
  else raw.once('close', cancel);
}

function previousOf({ place, run, outcome }: Reading): Previous {
  if (!outcome) refuse('previous_response_id', 'that response is still in progress');
  return {
    ...place,
    run: run.id,
    end: outcome.seq,
    question: outcome.question,
    calls: outcome.calls.map(({ call_id }) => call_id),
  };
}

function termsOf({ messages, tools = [], schema, settings }: Ask, ownSchema?: JsonObject): Terms {
  const client_tools = tools.map(({ name, description, parameters }) => ({
    name,
    description: description ?? undefined,
    parameters: parameters ?? undefined,
  }));
  return parseRequest(Terms, {
    instructions: messages.flatMap((each) => (each.role === 'system' ? each.text : [])).join('\n\n') || undefined,
    settings: JSON.parse(JSON.stringify(settings)),
    client_tools: client_tools.length > 0 ? client_tools : undefined,
    output_schema: schema ?? ownSchema,
  });
}

/** The assistant's neighbouring items are one message. */
function joined(said: Said[]): Said[] {
  const messages: Said[] = [];
  for (const message of said) {
    const last = messages.at(-1);
    if (last?.role !== 'assistant' || message.role !== 'assistant') messages.push(message);
    else {
      const text = [last.text, message.text].filter(Boolean).join('\n\n');
      messages[messages.length - 1] = { ...last, text, calls: [...last.calls, ...message.calls] };
    }
  }
  return messages;
}

/** A fault in the caller's tools or schema, by the name that the caller gave them. */
function renamed(error: ApiError, schema: string): ApiError {
  const { code, message, param } = error;
  const theirs = param?.replace(/^client_tools/, 'tools').replace(/^output_schema/, schema);
  return param && theirs && theirs !== param ? new ApiError(code, message.replace(param, theirs), theirs) : error;
}
