// What AG-UI and the AI SDK have in common: a request brings a user's message or some answers, and gets a stretch of a run.

import type { FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { apiErrorOf } from '../../http/errors.js';
import type { LiveRequests } from '../../http/live.js';
import { pathOfNameless } from '../../lib/attachments.js';
import { imageTypeOf } from '../../lib/images.js';
import { requireScope } from '../../platform/principal.js';
import type { Answer, PendingAction } from '../../protocol/actions.js';
import { Name } from '../../protocol/common.js';
import { ApiError, notFound } from '../../protocol/errors.js';
import type { Input } from '../../protocol/runs.js';
import { NewUserName } from '../../protocol/sessions.js';
import { answerIdOf, type Sent, type SessionHandle } from '../../sessions/index.js';
import { mayAnswer, partsOf, type Stretch } from './parts.js';
import { type Had, NOTHING, type Part } from './reader.js';

export const SENDS = { policy: { scope: 'sessions:write', userToken: 'send', keepsToAgents: true } } as const;
export const READS = { policy: { scope: 'sessions:read', userToken: 'read', keepsToAgents: true } } as const;
export const ThreadId = z.string().min(1).max(256);
export const WhoseQuery = z.looseObject({ user: NewUserName.optional() });

export interface ThreadName {
  agent: string;
  id: string;
  /** With a tenant's key. A token has its own. */
  user?: string;
}

export interface Turn {
  /** The user's last message, unless the request only goes on with an answer. */
  sent?: Omit<Sent, 'mayAnswer'>;
  /** By their calls. Those that answer nothing open are from earlier requests. */
  answers: Map<string, Answer | ((action: PendingAction) => Answer)>;
  had: Had;
}

export type Render = (parts: AsyncIterable<Part[]>, messageId: string) => AsyncIterable<object[]>;

/** An attachment, as front ends give it. */
export function attachment(url: string, name?: string): Exclude<Input, string>[number] {
  const [, type = '', data] = /^data:([^,]*);base64,(.*)$/s.exec(url) ?? [];
  if (data === undefined) throw new ApiError('invalid_request', 'Send an attachment as a data: URL in base64.');
  const bytes = Buffer.from(data, 'base64');
  const media_type = imageTypeOf(bytes);
  const path = name?.split(/[\\/]/).at(-1) || pathOfNameless(bytes, type);
  return media_type ? { type: 'image', media_type, data, path } : { type: 'file', data, path };
}

export async function takeTurn(
  reply: FastifyReply,
  live: LiveRequests,
  name: ThreadName,
  { sent, answers, had }: Turn,
  render: Render,
): Promise<void> {
  const opened = await open(reply, live, name);
  const { sessions, thread, principal } = opened;
  if (thread.session?.status === 'waiting') await answerOpen(sessions.open(thread.session.id), answers);
  const taken =
    (await (sent ? thread.send({ ...sent, mayAnswer: (action) => mayAnswer(principal, action) }) : thread.retry())) ??
    (await thread.resume());
  if (!thread.session && !taken) notFound('thread', name.id);
  if (!taken) throw new ApiError('invalid_request', "The last message must be the user's.", 'messages');
  await stream(reply, live, { ...opened, ...taken, had }, render);
}

/** The answer to the last message, from its start. It is sent after its run has ended too, which may have been while the front end was away. */
export async function resume(reply: FastifyReply, live: LiveRequests, name: ThreadName, render: Render): Promise<void> {
  const opened = await open(reply, live, name);
  const answer = await opened.thread.lastAnswer();
  if (!answer) return void (await reply.code(204).send());
  await stream(reply, live, { ...opened, ...answer, had: NOTHING, waits: true }, render);
}

type Opened = Pick<Stretch, 'sessions' | 'thread' | 'principal'>;

/** For a request that streams. */
function open(reply: FastifyReply, live: LiveRequests, name: ThreadName): Promise<Opened> {
  live.admit(reply, name.user);
  return threadOf(reply.request, name);
}

export async function threadOf({ caller }: FastifyRequest, { agent, id, user }: ThreadName): Promise<Opened> {
  const { principal, agents, sessions: all } = caller;
  requireScope(principal, 'sessions:read');
  const sessions = all.forUser(user);
  const thread = await sessions.thread(await agents.get(Name.safeParse(agent).data ?? notFound('agent', agent)), id);
  return { sessions, thread, principal };
}

async function answerOpen(session: SessionHandle, answers: Turn['answers']): Promise<void> {
  for (const action of await session.openActions()) {
    const [{ call_id, kind }, given] = [action, answers.get(action.call_id)];
    const answer = typeof given === 'function' ? given(action) : given;
    const fits =
      answer &&
      (kind === 'client_tool'
        ? 'output' in answer
        : answer.decision === 'deny' || kind === (answer.decision ? 'approval' : 'question'));
    if (fits) await session.answer(call_id, answer);
  }
}

async function stream(reply: FastifyReply, live: LiveRequests, stretch: Stretch, render: Render): Promise<void> {
  const { session_id, run_id, seq } = stretch.message;
  reply.header('x-reprise-session', session_id);
  await live.write(reply, async function* (signal) {
    const parts = partsOf(stretch, signal, (error) => apiErrorOf(error, reply.request));
    for await (const chunks of render(parts, answerIdOf(run_id, seq)))
      if (chunks.length > 0) yield chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join('');
  });
}
