import { agentOf } from '../../core/agent.js';
import { specOf } from '../../core/state.js';
import { canonicalJson } from '../../lib/json.js';
import { validateExactly } from '../../lib/schema-numbers.js';
import type { Tables } from '../../log/store.js';
import { insertAudit } from '../../platform/audit.js';
import { createOnce } from '../../platform/idempotency.js';
import { requireGrant, requireScope } from '../../platform/principal.js';
import type { Context } from '../../platform/services.js';
import type { Action, ActionKind, Answer, PendingAction, Resolution } from '../../protocol/actions.js';
import { ApiError, notFound, refuseIf } from '../../protocol/errors.js';
import { draft } from '../../protocol/events.js';
import { KIB } from '../../protocol/limits.js';
import { questionIn, withOption } from '../../protocol/questions.js';
import { secretsOfSession } from '../../tenancy/index.js';
import { getSession, lockSession, stateOf } from '../lifecycle/sessions.js';
import { answerToQuestion } from './questions.js';

const SHORT_ANSWER_BYTES = 16 * KIB;

/** Without the action that it is for, an answer is taken for a decision or a client tool's result. */
type ResolutionOf = (call_id: string, answer: Answer, asked?: PendingAction) => Promise<Resolution>;

/** Answers take turns at the session's lock, so only the first finds the action open. */
export async function answerAction(
  context: Context,
  session: string,
  call_id: string,
  answer: Answer,
): Promise<Resolution> {
  const { principal, store, tenant } = context;
  const all = await store.actions.ofCall(tenant, session, call_id);
  // A question may have needed an approval first, and only that can be allowed.
  const meant = all.find(({ action, open }) => (answer.decision === 'allow' ? action.kind === 'approval' : open));
  const asked = (meant ?? all.find(({ action }) => action.kind !== 'approval'))?.action;
  const isForSender = asked?.kind === 'authorization' || asked?.kind === 'question';
  requireGrant(principal, answer.decision && !isForSender ? 'approve' : 'send', {
    arguments: answer.arguments,
    by: answer.by,
  });
  const resolution = await (await prepareAnswers(context, session))(call_id, answer, asked);
  await checkEdit(context, session, resolution);
  await takeRoomForAnswers(context, session, resolution);
  await context.store.transaction((tx) => resolveAction(tx, context.tenant, session, resolution));
  return resolution;
}

/** Gives all the answers or none. A repeat does nothing, and so cannot answer an action that has opened since. */
export async function answerOnce(
  context: Context,
  session: string,
  answersTo: (open: Action[]) => Map<string, Answer>,
): Promise<void> {
  const { store, tenant } = context;
  const resolutionOf = await prepareAnswers(context, session);
  const resolutionsIn = (open: Action[], answers: Map<string, Answer>): Promise<Resolution[]> =>
    Promise.all(
      [...answers].map(([id, answer]) =>
        resolutionOf(
          id,
          answer,
          open.find(({ call_id }) => call_id === id),
        ),
      ),
    );
  // Whatever `answersTo` refuses, it refuses again below, unless this is a repeat.
  const open = await store.actions.openIn(tenant, session);
  const answers = await Promise.resolve(open)
    .then(answersTo)
    .catch(() => new Map<string, Answer>());
  for (const resolution of await resolutionsIn(open, answers)) {
    await checkEdit(context, session, resolution);
    await takeRoomForAnswers(context, session, resolution);
  }
  await createOnce(context, async (tx) => {
    await lockSession(tx, tenant, session);
    const now = await tx.actions.openIn(tenant, session);
    for (const resolution of await resolutionsIn(now, answersTo(now)))
      await resolveAction(tx, tenant, session, resolution);
    return session;
  });
}

/** Checks that the session takes answers. Returns how an answer is logged, which refuses one that the principal may not give. */
export async function prepareAnswers(context: Context, session: string): Promise<ResolutionOf> {
  const { tenant, principal } = context;
  const { mask } = await secretsOfSession(context, tenant, await getSession(context, session));
  await requireRoot(context, session);
  return async (call_id, { output, ...answer }, asked) => {
    const who = { actor: principal.actor, actor_name: principal.name ?? undefined };
    // A person cannot answer in another's name.
    const given = { ...answer, call_id, ...who, ...(principal.isPerson && { by: principal.actor }) };
    const said = (): string => mask.text(typeof output === 'string' ? output : JSON.stringify(output));
    if (asked?.kind === 'question') {
      if (answer.decision === 'allow') wrongKind('question');
      const { by, reason } = given;
      const outcome = answer.decision || answer.is_error ? undefined : await answerToQuestion(context, asked, said());
      return { call_id, kind: 'question', ...who, by, ...(outcome ?? { decision: 'deny', reason }) };
    }
    if (asked?.kind === 'authorization')
      return answer.decision === 'deny'
        ? { ...given, kind: 'authorization', decision: 'deny' }
        : wrongKind('authorization');
    if (!answer.decision)
      return {
        ...given,
        kind: 'client_tool',
        decision: 'output',
        output: said(),
      };
    requireScope(principal, 'actions:answer');
    return { ...given, kind: 'approval', decision: answer.decision };
  };
}

/** A chat's next message as the answer to its question. One that does not fit a form skips it, since it may be about something else. */
export function answerInChat(resolutionOf: ResolutionOf, asked: PendingAction, words: string): Promise<Resolution> {
  const output = withOption(questionIn(asked), words);
  return resolutionOf(asked.call_id, { output }, asked).catch((error: unknown) => {
    if (!(error instanceof ApiError && error.param === 'output')) throw error;
    return resolutionOf(asked.call_id, { decision: 'deny' }, asked);
  });
}

/** Past `storage_bytes` a short answer is still taken, so that a run which waits can end. */
export async function takeRoomForAnswers({ store, tenant }: Context, session: string, answers: unknown): Promise<void> {
  const bytes = Buffer.byteLength(JSON.stringify(answers));
  if (bytes > SHORT_ANSWER_BYTES) await store.storage.take(tenant, bytes, { session });
}

export async function requireRoot({ store, tenant }: Context, session: string): Promise<void> {
  const parent = (await store.delegations.of(tenant, session))?.parent_id;
  if (parent) throw new ApiError('conflict', `A subagent's actions are answered on its parent, ${parent}.`);
}

/** An edit that could not run is refused here, so that the approval stays open. */
async function checkEdit(context: Context, session: string, resolution: Resolution): Promise<void> {
  const { call_id, decision, arguments: edited } = resolution;
  if (!edited || decision !== 'allow') return;
  const asked = (await context.store.actions.ofCall(context.tenant, session, call_id)).find(({ open }) => open)?.action;
  if (!asked) return;
  if (asked.subagent) return checkEdit(context, asked.subagent, resolution);
  const state = await stateOf(context, session);
  // The nodes after it read what the nodes before it gave, so an edit would be shown as approved and never used.
  const isNode = agentOf(state).kind === 'flow' && asked.name === 'approval';
  if (isNode && canonicalJson(edited) !== canonicalJson(asked.arguments))
    refuseIf({
      param: 'arguments',
      message: "a flow's approval cannot be edited. Allow it with a reason, which the flow gets, or deny it",
    });
  const schema = specOf(state, asked.name)?.parameters ?? {};
  const { fault } = await validateExactly(schema, edited, asked.large_numbers, (args) =>
    context.scripts.validate(context.tenant, schema, args),
  );
  refuseIf(fault ? { param: 'arguments', message: `they do not fit the tool ${asked.name}: ${fault}` } : undefined);
}

/** Closes the action in that session, and on down to the subagent that asked. */
export async function resolveAction(
  tx: Tables,
  tenant: string,
  session: string,
  resolution: Resolution,
): Promise<void> {
  const { name, user } = await closeAction(tx, tenant, session, resolution);
  const { kind, decision, actor, actor_name, by } = resolution;
  if (kind !== 'approval') return;
  // The log has it too, but is deleted with its session.
  const action = decision === 'allow' ? 'call.allowed' : 'call.denied';
  await insertAudit(tx.db, {
    tenant_id: tenant,
    actor,
    actor_name,
    by,
    action,
    target: session,
    target_name: name,
    user,
  });
}

async function closeAction(tx: Tables, tenant: string, session: string, resolution: Resolution): Promise<Action> {
  const action = await lockOpenAction(tx, tenant, session, resolution);
  await tx.append(tenant, { session, events: [draft('action_resolved', action.run_id, resolution)], wake: true });
  if (action.subagent) await closeAction(tx, tenant, action.subagent, resolution);
  return action;
}

/** Takes the session's lock, and refuses unless the action can still be answered. */
export async function lockOpenAction(
  tx: Tables,
  tenant: string,
  session: string,
  { call_id, kind }: Pick<Resolution, 'call_id' | 'kind'>,
): Promise<Action> {
  await lockSession(tx, tenant, session);
  const asked = await tx.actions.ofCall(tenant, session, call_id);
  if (asked.length === 0) notFound('action', call_id);
  const { action, open } = asked.find((one) => one.action.kind === kind) ?? wrongKind(asked[0]?.action.kind ?? kind);
  const isLate =
    Date.parse(action.expires_at) <= Date.now() || (await tx.runs.place(tenant, session, action.run_id))?.cancelling;
  if (!open || isLate)
    throw new ApiError('conflict', 'This action has been answered, has timed out, or its run has been cancelled.');
  return action;
}

const ASKS_FOR: Record<ActionKind, [words: string, param: string]> = {
  approval: ['an approval. Send decision', 'decision'],
  client_tool: ["a client tool's result. Send output", 'output'],
  question: ['the answer to a question. Send output, or the decision "deny" to skip it', 'output'],
  authorization: ['a sign-in at its url. To go on without one, send the decision "deny"', 'decision'],
};

function wrongKind(asked: ActionKind): never {
  const [words, param] = ASKS_FOR[asked];
  throw new ApiError('invalid_request', `This action asks for ${words}.`, param);
}
