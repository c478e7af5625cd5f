import type { Scope, ToolResult } from '../../core/ports/capability.js';
import type { CallState, RunState } from '../../core/state.js';
import { canRunConcurrently, effectOf } from '../../core/state.js';
import type { JsonObject } from '../../lib/json.js';
import type { Mask } from '../../lib/mask.js';
import type { ActionKind } from '../../protocol/actions.js';
import type { ToolCall } from '../../protocol/content.js';
import type { Draft } from '../../protocol/events.js';
import { draft } from '../../protocol/events.js';
import { execute } from '../calls/execute.js';
import type { PreparedCall } from '../calls/prepare.js';
import { isDelegated, prepareCall } from '../calls/prepare.js';
import { endOf } from '../calls/result.js';
import { planWithHooks } from '../hooks.js';
import { offerOf } from '../offer.js';
import type { Plan } from '../plan.js';
import type { SessionContext } from '../session-context.js';
import { scopeOf, toolsOf } from '../session-context.js';
import { askToSignIn, expiryOfAction } from './sign-in.js';
import { startSubagent } from './subagents.js';
import { stageWorkspace } from './workspace.js';

/** The one path of every tool call: prepare it, commit its start, and execute it. */
export async function runCalls(
  session: SessionContext,
  run: RunState,
  calls: CallState[],
  signal: AbortSignal,
): Promise<Plan> {
  // A subagent starts from the saved files, and its merge replaces those on disk.
  if (calls.some((call) => effectOf(session.journal.state, call) === 'deferred')) await stageWorkspace(session, run);
  const scope = scopeOf(session, signal);
  const signIn = run.flow && (await askToSignIn(session, scope, run));
  return (
    signIn ||
    planWithHooks(session, scope, 'before_tool', async () => {
      const tools = await offerOf(session, scope);
      const batch: [CallState, PreparedCall | ToolResult][] = [];
      for (const open of calls) {
        const prepared = await prepareCall(session, scope, tools, open);
        // A call's arguments may show that it must run alone after all. So must the start and the merge of a subagent.
        const isAlone = 'tool' in prepared && (!canRunConcurrently(prepared.effect) || isDelegated(prepared));
        if (!isAlone || batch.length === 0) batch.push([open, prepared]);
        if (isAlone) break;
      }
      const [first] = batch;
      if (first && 'tool' in first[1] && isDelegated(first[1]) && !first[1].needsApproval && !first[0].running) {
        const task = await first[1].tool.delegate(first[1].args, scope);
        if ('agent' in task)
          return startSubagent(session, run, first[0].call, startOf(session, run, first[0], first[1]), task);
        first[1] = task;
      }
      return planBatch(session, scope, run, batch, (await scope.secrets()).mask);
    })
  );
}

/** It waits for no I/O, so no connection can open between its look at the network and the commit. */
function planBatch(
  session: SessionContext,
  scope: Scope,
  run: RunState,
  batch: [CallState, PreparedCall | ToolResult][],
  mask: Mask,
): Plan {
  const { journal, network } = session;
  const decisions: Draft[] = [];
  const ready: [CallState, PreparedCall][] = [];
  for (const [open, prepared] of batch) {
    if (!('tool' in prepared)) decisions.push(endOf(journal.state, run, open.call, prepared, { mask }));
    else if (prepared.needsApproval) decisions.push(actionFor(scope, run, open, prepared, 'approval'));
    else if (open.paused || (prepared.effect === 'deferred' && open.running)) ready.push([open, prepared]);
    else {
      decisions.push(startOf(session, run, open, prepared));
      if (prepared.effect === 'deferred')
        decisions.push(actionFor(scope, run, open, prepared, prepared.tool.isQuestion ? 'question' : 'client_tool'));
      else ready.push([open, prepared]);
    }
  }
  if (ready.length === 0) return { decisions };
  return {
    decisions,
    async effect() {
      let [running, last]: [number, Plan] = [ready.length, {}];
      const finish = async ([open, prepared]: [CallState, PreparedCall]): Promise<void> => {
        const ended = await execute(session, scope, run, open, prepared);
        // The last result shares a commit with whatever is decided next.
        if (--running === 0) last = ended;
        else await journal.emit(ended.facts ?? [], ended.blobs);
      };
      await network.during(run.id, () => Promise.all(ready.map(finish)));
      return last;
    },
  };
}

/** Tells the remote side of a paused call to stop, once its run has ended. */
export function abandonCall(session: SessionContext, call: ToolCall, handle: JsonObject, signal: AbortSignal): Plan {
  return {
    async effect() {
      const scope = scopeOf(session, signal);
      const tool = (await toolsOf(session, scope)).find(({ spec }) => spec.name === call.name);
      await tool?.abandon?.(call.arguments ?? {}, handle, scope);
      return { decisions: [draft('tool_execution_abandoned', null, { call_id: call.call_id })] };
    },
  };
}

function startOf(
  { network }: SessionContext,
  run: RunState,
  { call, attempts }: CallState,
  { tool, args, large_numbers, effect: usual }: PreparedCall,
): Draft {
  const effect = usual === 'workspace' && network.isInUse ? 'external' : usual;
  return draft('tool_execution_start', run.id, {
    call_id: call.call_id,
    name: call.name,
    arguments: args,
    large_numbers,
    client: tool.spec.client,
    attempt: attempts + 1,
    ...(effect !== tool.spec.effect && { effect }),
  });
}

function actionFor(
  { agent }: Scope,
  run: RunState,
  { call: { call_id, name } }: CallState,
  { args, large_numbers, isAskedInBackground }: PreparedCall,
  kind: ActionKind,
): Draft {
  const [expires_at, background] = [expiryOfAction(agent), isAskedInBackground || undefined];
  const idempotent =
    (kind === 'client_tool' &&
      [...(agent.client_tools ?? []), ...(run.terms.client_tools ?? [])].find((tool) => tool.name === name)
        ?.idempotent) ||
    undefined;
  return draft('action_required', run.id, {
    call_id,
    kind,
    name,
    arguments: args,
    large_numbers,
    expires_at,
    idempotent,
    background,
  });
}
