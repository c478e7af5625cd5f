import { NOTICES, restartNoteOf } from '../../core/notices.js';
import type { CallOutcome, CallScope, CheckedCall, Plugin, Scope, ToolResult } from '../../core/ports/capability.js';
import { cutShort, failed } from '../../core/ports/capability.js';
import { RunnerLost } from '../../core/ports/placement.js';
import type { Sandbox } from '../../core/ports/sandbox.js';
import type { CallState, RunState } from '../../core/state.js';
import { isRepeatable, noteOf } from '../../core/state.js';
import { listChanges } from '../../core/workspace/changes.js';
import { PackReader } from '../../core/workspace/packs.js';
import { digestScratch } from '../../core/workspace/scratch.js';
import { WorkspaceFull } from '../../core/workspace/tree.js';
import { codeOf, messageOf, rootCause, TenantError } from '../../lib/errors.js';
import { clip } from '../../lib/text.js';
import { notice, text, textOf } from '../../protocol/content.js';
import type { Draft } from '../../protocol/events.js';
import { draft } from '../../protocol/events.js';
import { pluginsFor, runResultHooks } from '../hooks.js';
import type { Plan } from '../plan.js';
import { diverge } from '../replay-gate.js';
import { retryOnOutage } from '../retry-on-outage.js';
import type { SessionContext } from '../session-context.js';
import { isAbandoned } from '../session-context.js';
import { saveWorkspace } from '../steps/workspace.js';
import { commitWithVolumes } from '../volumes.js';
import { askerFor } from './ask.js';
import type { PreparedCall } from './prepare.js';
import { isDelegated } from './prepare.js';
import { endOf } from './result.js';

const MAX_TRIES = 5;
/** A tool elsewhere that takes this long to answer well may be made for waiting, as a long poll is. */
const REMOTE_WAIT_MS = 1000;
const OTHER_PLUGINS =
  "The recording has this result only as the original's after_tool hooks changed it, and this version has other hooks.";

/** All that comes after a call's start: the capabilities' middleware around the tool, then `after_tool` and masking. */
export async function execute(
  session: SessionContext,
  scope: Scope,
  run: RunState,
  open: CallState,
  prepared: PreparedCall,
): Promise<Plan> {
  const { journal, network, capabilities } = session;
  const { call_id, name } = open.call;
  const began = performance.now();
  const { mask } = await scope.secrets();
  const screens = await pluginsFor(session, scope, 'after_tool');
  const mayBeWithheld = screens.length > 0;
  const connections = network.connections;
  let sandbox: Sandbox | undefined;
  let usesSandbox = false;
  const callScope: CallScope = {
    ...scope,
    mask,
    callId: call_id,
    largeNumbers: prepared.large_numbers,
    gate: network.gateFor(name),
    handle: open.paused?.handle,
    output: open.output,
    approval: open.approval,
    ask: askerFor(session, scope, run, call_id),
    currentState: () => journal.state,
    permitted: async (paths) => paths,
    report(delta) {
      if (delta && !mayBeWithheld)
        journal.addDelta(draft('tool_execution_update', run.id, { call_id, delta: mask.text(delta) }));
    },
    async sandbox() {
      usesSandbox = true;
      sandbox = await scope.sandbox();
      return sandbox;
    },
  };

  const call = { name, arguments: prepared.args, effect: prepared.effect };
  // A call during which a neighbour filled the disk is treated as after a crash.
  const isUndone = async (since: number): Promise<boolean> => {
    const now = journal.state.active?.turn?.calls.find((each) => each.call.call_id === call_id);
    const mayRepeat = usesSandbox && now && isRepeatable(journal.state, now) && !scope.signal.aborted;
    return Boolean(mayRepeat) && session.workspace.undoIfDiskWasFull(since);
  };
  const runAndSave = async (inner: CallScope): Promise<CallOutcome> => {
    let [result, since, tries]: [ToolResult, number, number] = [failed(''), 0, 0];
    do {
      since = Date.now();
      result = await runTool(session, inner, prepared);
    } while (++tries < MAX_TRIES && (await isUndone(since)));
    if (sandbox && network.connections > connections && !scope.state.replay && !scope.signal.aborted)
      result = { ...result, replay: { scratch: await digestScratch(sandbox, scope.signal) } };
    if (sandbox && call.effect !== 'read' && !isAbandoned(scope.signal))
      result = await withSavedFiles(session, run, result);
    const changed = result.events?.find((event) => event.type === 'workspace_changed');
    return { ...result, checkpoint: changed ? changed.data.checkpoint : scope.state.checkpoint, notices: [] };
  };
  const outcome = await capabilities.aroundCall.reduceRight<typeof runAndSave>(
    (next, around) => (inner) => around(call, inner, next),
    runAndSave,
  )(callScope);

  if (outcome.pause) {
    const resume_at = new Date(Date.now() + outcome.pause.ms).toISOString();
    return { facts: [draft('tool_execution_paused', run.id, { call_id, handle: outcome.pause.handle, resume_at })] };
  }
  const isScreened = outcome.isCached || hasPassed(outcome, screens);
  if (outcome.screening?.isAltered && !isScreened) diverge(journal, OTHER_PLUGINS);
  const changes = await listChanges(new PackReader(session.blobs), scope.state.checkpoint, outcome.checkpoint, 1);
  return commitWithVolumes(session, scope, outcome.volumes, async (fault) => {
    const raw = fault ? withFault(outcome, fault) : outcome;
    const { result, events } =
      mayBeWithheld && !isScreened ? await afterTool(session, scope, call_id, call, raw) : { result: raw, events: [] };
    if (isAbandoned(scope.signal)) return {};

    const before = journal.state.background;
    const lost = sandbox && before !== null && (before !== sandbox.id || !sandbox.alive);
    const isTold = lost && sandbox?.alive && noteOf(journal.state, restartNoteOf(before)) !== undefined;
    const duration_ms = Math.round(performance.now() - began);
    const isSlowRemote =
      duration_ms >= REMOTE_WAIT_MS && result.outcome === 'ok' && prepared.tool.isRemote?.(prepared.args);
    const end = endOf(
      journal.state,
      run,
      open.call,
      { ...result, replay: outcome.replay },
      {
        mask,
        notices: [
          ...(open.approval?.arguments
            ? [notice(`[A person changed the arguments to ${clip(JSON.stringify(call.arguments), 2000)}]`)]
            : []),
          ...(lost && !isTold ? [notice(NOTICES.processesLost)] : []),
          ...outcome.notices,
        ],
        background: outcome.background ? sandbox?.id : lost ? null : undefined,
        changedFiles: changes.length > 0 || Boolean(outcome.volumes?.length),
        cache: {
          cached: outcome.isCached || undefined,
          cache_key: result.outcome === 'ok' ? outcome.cacheKey : undefined,
        },
        waited: outcome.waited ?? isSlowRemote,
        duration_ms,
      },
    );
    return { facts: [...events, ...(outcome.events ?? []), end], blobs: outcome.blobs };
  });
}

/** The fault may quote files, so it is part of the result, which hooks screen and in which secrets are masked. */
function withFault(result: ToolResult, fault: string): ToolResult {
  const outcome = result.outcome === 'ok' ? 'error' : result.outcome;
  return { ...result, outcome, content: [...result.content, notice(fault)] };
}

/** Whether a replay's result needs none of these `after_tool` hooks: it is our own error, or the same ones have seen it. */
function hasPassed({ screening, outcome }: ToolResult, plugins: Plugin[]): boolean {
  if (!screening?.by) return screening !== undefined;
  // The plugins after one that withholds a result are not asked.
  const asked = outcome === 'denied' ? plugins.slice(0, screening.by.length) : plugins;
  const isSame = (known: string, i: number): boolean => known === asked[i]?.digest || known === asked[i]?.name;
  return asked.length === screening.by.length && screening.by.every(isSame);
}

function runTool({ log }: SessionContext, scope: CallScope, prepared: PreparedCall): Promise<ToolResult> {
  const { tool, args, effect } = prepared;
  const attempt = (): Promise<ToolResult> => tool.run(args, scope);
  const waitsOutOutages = effect === 'read' || effect === 'idempotent';
  return (waitsOutOutages ? retryOnOutage(attempt, scope.signal) : attempt()).catch((error: unknown) => {
    // A merge that cannot read its blobs is left to the next worker, or the subagent's work would be lost.
    if (isDelegated(prepared)) throw error;
    if (scope.signal.aborted && error === scope.signal.reason) return cutShort();
    if (error instanceof RunnerLost) throw error;
    if (error instanceof TenantError) return failed(`The tool could not be run: ${error.message}`);
    if (codeOf(error) === 'ENOSPC') return failed("The tool could not be run, because its worker's disk is full.");
    log.error(
      {
        err: scope.mask.text((rootCause(error) as Error | undefined)?.stack ?? messageOf(error)),
        run: scope.state.active?.id,
        tool: tool.spec.name,
      },
      'a tool failed',
    );
    return failed('The tool could not be run, because of a fault in the platform. Trying again may help.');
  });
}

async function withSavedFiles(session: SessionContext, run: RunState, result: ToolResult): Promise<ToolResult> {
  try {
    const { events, blobs, volumes } = await saveWorkspace(session, run);
    return {
      ...result,
      events: [...(result.events ?? []), ...events],
      blobs: [...(result.blobs ?? []), ...blobs],
      volumes: result.volumes ?? volumes,
    };
  } catch (error) {
    if (!(error instanceof WorkspaceFull)) throw error;
    return { ...result, ...failed(`${error.message} All that this call changed was rolled back.`) };
  }
}

async function afterTool(
  session: SessionContext,
  scope: Scope,
  callId: string,
  call: CheckedCall,
  raw: ToolResult,
): Promise<{ result: ToolResult; events: Draft[] }> {
  const asked = { name: call.name, arguments: call.arguments, text: textOf(raw.content), outcome: raw.outcome };
  const { event, blocked, events } = await runResultHooks(session, scope, callId, asked);
  if (blocked)
    return {
      events,
      result: { outcome: 'denied', content: [text(`The call ran, but its result is withheld, because ${blocked}`)] },
    };
  const said = { ...raw.content.find((block) => block.type === 'text'), ...text(event.text) };
  return {
    events,
    result: {
      outcome: event.outcome,
      sources: raw.sources,
      content: [said, ...raw.content.filter((block) => block.type !== 'text')],
    },
  };
}
