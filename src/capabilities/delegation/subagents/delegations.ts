import { guardsOf, savedVersionOf } from '../../../core/agent.js';
import { CUT_OFF } from '../../../core/ending.js';
import { fold } from '../../../core/fold.js';
import { budgetsOf } from '../../../core/limits.js';
import type { SubagentTask } from '../../../core/ports/capability.js';
import type { RunState } from '../../../core/state.js';
import type { Delegation } from '../../../log/delegations.js';
import type { Tables } from '../../../log/store.js';
import type { NewChildSession, ParentCall } from '../../../platform/runtime-ports.js';
import type { Services } from '../../../platform/services.js';
import { systemContext } from '../../../platform/services.js';
import type { Action } from '../../../protocol/actions.js';
import { text } from '../../../protocol/content.js';
import { unlessNotFound } from '../../../protocol/errors.js';
import { type Draft, draft } from '../../../protocol/events.js';
import type { RunTarget } from '../../../sessions/index.js';
import { cancelRun, originIn, prepareRun } from '../../../sessions/index.js';

// The link between a run and its subagents. Each step here can be taken again, by any process, without harm.

export async function prepareSubagent(
  services: Services,
  parentCall: ParentCall,
  task: SubagentTask,
): Promise<NewChildSession> {
  const {
    tenant,
    session: parent_id,
    folded: { state, cursor },
    callId: call_id,
    traceparent,
  } = parentCall;
  const context = { ...systemContext(services, tenant), traceparent };
  const [{ agent, fork }, parentRun] = [task, state.active as RunState];
  const options = { parent: { session: parent_id, run: parentRun.id }, replayOf: state.replay?.of };
  const target: RunTarget = fork
    ? { fork: await originIn(context, parent_id, cursor, state.fields.user, agent), options }
    : {
        create: { ...state.fields, agent, title: null },
        files: { checkpoint: state.checkpoint, blobs: [] },
        options,
      };
  const delegated = draft('session_delegated', null, {
    parent_id,
    root_id: state.parent?.root_id ?? state.parent?.parent_id,
    depth: (state.parent?.depth ?? 0) + 1,
    fork,
    copy_of: fork ? savedVersionOf(state.team?.lead ?? state.fields.agent) : undefined,
    guards: [...guardsOf(state), ...task.guards],
    budgets: budgetsOf(state, parent_id, parentRun),
    set_up: state.setUp,
    secrets: state.givenSecrets,
  });
  return prepareRun(context, target, {
    content: [text(task.input)],
    before: [delegated, ...(state.replay && !fork ? [draft('session_replayed', null, state.replay)] : [])],
    metadata: parentRun.overrides.metadata,
    async alongWith(tx, { session, run }) {
      if (!fork) await tx.blobOwners.share(tenant, parent_id, session, 1);
      await tx.delegations.insert({
        session_id: session,
        run_id: run,
        tenant_id: tenant,
        parent_id,
        parent_run_id: parentRun.id,
        call_id,
        agent: task.name,
      });
    },
  });
}

/**
 * Brings a parent's log up to date with its subagent: the actions that it has opened or closed, and its end. If the
 * parent's run is over, the subagent is cancelled instead. Its worker calls this before it lets go, and maintenance after a crash.
 */
export async function reportToParent(services: Services, tenant: string, session: string): Promise<void> {
  const { store } = services;
  const tie = await store.delegations.of(tenant, session);
  if (!tie) return;
  const isAwaited = await store.transaction(async (tx) => {
    // Answers and other reports take the same lock.
    const parent = await tx.sessions.lock(tenant, tie.parent_id);
    if (!parent || (await tx.runs.place(tenant, tie.parent_id, tie.parent_run_id))?.end_seq !== null) return false;
    if (!(await tx.delegations.of(tenant, session))) return true;
    const end = await endOf(tx, tie, parent.lastSeq);
    const events = [...(await actionsOf(tx, tie, end.length > 0)), ...end];
    if (events.length > 0) await tx.append(tenant, { session: tie.parent_id, events, wake: true });
    return true;
  });
  if (isAwaited) return;
  await cancelRun(systemContext(services, tenant, 'parent'), session, tie.run_id).catch(unlessNotFound);
  await store.delegations.remove(session);
}

async function endOf(tx: Tables, tie: Delegation, parentSeq: number): Promise<Draft[]> {
  const { tenant_id: tenant, session_id, run_id, call_id, agent } = tie;
  // Pinned, so that it is not deleted between the look at its files and their sharing.
  const place = (await tx.sessions.pin(tenant, session_id))
    ? await tx.runs.place(tenant, session_id, run_id)
    : undefined;
  if (place?.end_seq === null) return [];
  await tx.delegations.remove(session_id);
  const run = place && (await tx.runs.get(tenant, session_id, run_id));
  if (!place || !run) return [draft('subagent_end', tie.parent_run_id, { call_id, session_id, agent, ...CUT_OFF })];
  await tx.blobOwners.share(tenant, session_id, tie.parent_id, parentSeq + 1);
  const { status, stop_reason, output_text, output, error, usage, fidelity, divergences } = run;
  const checkpoint = await tx.events.checkpointAt(tenant, session_id, place.end_seq);
  const replay = fidelity && fold(await tx.events.toFold(tenant, session_id, 0, place.end_seq)).replay;
  const ended = { status, stop_reason, output_text } as typeof CUT_OFF;
  return [
    draft('subagent_end', tie.parent_run_id, {
      call_id,
      session_id,
      agent,
      ...ended,
      output: output ?? undefined,
      error,
      usage,
      checkpoint,
      fidelity,
      divergences,
      progress: replay ? { used: replay.used, departed: replay.departed } : undefined,
    }),
  ];
}

async function actionsOf(tx: Tables, tie: Delegation, hasEnded: boolean): Promise<Draft[]> {
  const { tenant_id: tenant, session_id: subagent, parent_run_id: run } = tie;
  const open = hasEnded ? [] : await tx.actions.openIn(tenant, subagent);
  const shown = (await tx.actions.openIn(tenant, tie.parent_id)).filter((action) => action.subagent === subagent);
  const without = (these: Action[], those: Action[]): Action[] =>
    these.filter((a) => !those.some((b) => a.call_id === b.call_id && a.kind === b.kind));
  return [
    // An answer closes both at once, so these ran out of time or were cancelled.
    ...without(shown, open).map(({ call_id, kind, expires_at }) =>
      draft(
        'action_resolved',
        run,
        Date.parse(expires_at) <= Date.now()
          ? { call_id, kind, decision: 'deny', actor: 'timeout' }
          : { call_id, kind, decision: 'cancelled', actor: 'system' },
      ),
    ),
    ...without(open, shown).map(({ call_id, kind, name, arguments: args, large_numbers, expires_at, idempotent }) =>
      draft('action_required', run, {
        call_id,
        kind,
        name,
        arguments: args,
        large_numbers,
        expires_at,
        idempotent,
        subagent,
      }),
    ),
  ];
}
