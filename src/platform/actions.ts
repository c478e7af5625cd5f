import type { Mask } from '../lib/mask.js';
import type { Action, Answer, Resolution } from '../protocol/actions.js';
import type { Page, PageQuery } from '../protocol/common.js';
import { ApiError, notFound } from '../protocol/errors.js';
import { draft } from '../protocol/events.js';
import type { Tables } from '../store/store.js';
import type { Caller } from './caller.js';
import { createOnce, type Idempotency } from './idempotency.js';
import type { PlatformParts } from './parts.js';
import type { Secrets } from './secrets.js';
import { lock, type Sessions } from './sessions.js';

/** What runs wait for: approvals, and the results of client tools. */
export class Actions {
  constructor(
    private readonly parts: PlatformParts,
    private readonly sessions: Sessions,
    private readonly secrets: Secrets,
  ) {}

  inbox(tenant: string, query: PageQuery): Promise<Page<Action>> {
    return this.parts.store.actions.inbox(tenant, query);
  }

  /** Answers take turns at the session's lock, so only the first finds the action open. */
  async answer({ tenant, actor }: Caller, session: string, call_id: string, answer: Answer): Promise<Resolution> {
    const resolution = resolutionOf(call_id, answer, actor, await this.prepare(tenant, session));
    for (const each of await this.parts.store.transaction((tx) => resolve(tx, tenant, session, resolution)))
      this.parts.wake(each);
    return resolution;
  }

  /** Gives all the answers or none. A repeat does nothing, and so cannot answer an action that has opened since. */
  async answerOnce(
    { tenant, actor }: Caller,
    session: string,
    once: Idempotency,
    answersTo: (open: Action[]) => Map<string, Answer>,
  ): Promise<void> {
    const mask = await this.prepare(tenant, session);
    const woken: string[] = [];
    await createOnce(this.parts.store, tenant, once, async (tx) => {
      await lock(tx, tenant, session);
      for (const [call_id, answer] of answersTo(await tx.actions.openIn(tenant, session)))
        woken.push(...(await resolve(tx, tenant, session, resolutionOf(call_id, answer, actor, mask))));
      return session;
    });
    for (const each of new Set(woken)) this.parts.wake(each);
  }

  /** Checks that the session takes answers, and returns the mask for them. */
  async prepare(tenant: string, session: string): Promise<Mask> {
    const { mask } = await this.secrets.forSession(tenant, await this.sessions.get(tenant, session));
    const parent = (await this.parts.store.delegations.of(tenant, session))?.parent_id;
    if (parent) throw new ApiError('conflict', `A subagent's actions are answered on its parent, ${parent}.`);
    return mask;
  }
}

export function resolutionOf(call_id: string, { output, ...answer }: Answer, actor: string, mask: Mask): Resolution {
  if (answer.decision) return { ...answer, call_id, actor, kind: 'approval', decision: answer.decision };
  const masked = mask.text(typeof output === 'string' ? output : JSON.stringify(output));
  return { ...answer, call_id, actor, kind: 'client_tool', decision: 'output', output: masked };
}

/** Closes the action in that session, and on down to the subagent that asked. Returns those sessions. */
export async function resolve(tx: Tables, tenant: string, session: string, resolution: Resolution): Promise<string[]> {
  await lock(tx, tenant, session);
  const asked = await tx.actions.ofCall(tenant, session, resolution.call_id);
  if (asked.length === 0) notFound('action', resolution.call_id);
  const { action, open } = asked.find((one) => one.action.kind === resolution.kind) ?? wrongKind(resolution);
  const isLate =
    Date.parse(action.expires_at) <= Date.now() || (await tx.runs.place(tenant, session, action.run_id))?.cancelling;
  if (!open || isLate)
    throw new ApiError('conflict', 'This action has been answered, has timed out, or its run has been cancelled.');
  await tx.append(tenant, { session, events: [draft('action_resolved', action.run_id, resolution)], wake: true });
  return [session, ...(action.subagent ? await resolve(tx, tenant, action.subagent, resolution) : [])];
}

function wrongKind({ kind }: Resolution): never {
  const [what, param] = kind === 'approval' ? ["a client tool's result", 'output'] : ['an approval', 'decision'];
  throw new ApiError('invalid_request', `This action asks for ${what}. Send ${param}.`, param);
}
