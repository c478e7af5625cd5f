import { endCall } from '../core/ending.js';
import { NOTICES } from '../core/notices.js';
import { type CallScope, failed, type Scope, type Tool, type ToolResult } from '../core/ports/capability.js';
import type { Sandbox } from '../core/ports/sandbox.js';
import type { CallState, RunState } from '../core/state.js';
import type { Batch } from '../core/workspace/inputs.js';
import { WorkspaceFull } from '../core/workspace/tree.js';
import type { JsonObject } from '../lib/json.js';
import { clip, clipBytes } from '../lib/text.js';
import { type ResultBlock, type ToolCall, text } from '../protocol/content.js';
import { draft } from '../protocol/events.js';
import { LIMITS } from '../protocol/limits.js';
import { type Hold, isAbandoned, scopeOf } from './hold.js';

interface Cleared {
  call: ToolCall;
  tool: Tool;
  args: JsonObject;
}

/** The one path of every tool call: check it, commit its start, run it, checkpoint, record its end. */
export async function runCalls(hold: Hold, run: RunState, calls: CallState[], signal: AbortSignal): Promise<void> {
  const { journal, capabilities } = hold;
  const scope = scopeOf(hold, signal);
  const tools = (await Promise.all(capabilities.map((capability) => capability.tools?.(scope) ?? []))).flat();
  const cleared: Cleared[] = [];
  for (const { call, attempts } of calls) {
    const checked = check(call, tools);
    if (typeof checked === 'string') {
      journal.addDecisions([endCall(run.id, call, 'error', checked)]);
      continue;
    }
    const { call_id, name } = call;
    journal.addDecisions([
      draft('tool_execution_start', run.id, { call_id, name, arguments: checked.args, attempt: attempts + 1 }),
    ]);
    cleared.push(checked);
  }
  if (cleared.length === 0 || !(await journal.commit())) return;

  let running = cleared.length;
  await Promise.all(
    cleared.map(async (call) => {
      await execute(hold, scope, run, call);
      // The last result shares a commit with whatever is decided next.
      if (--running > 0) await journal.flush();
    }),
  );
}

/** The call, ready to run, or what the model must do better. */
function check(call: ToolCall, tools: Tool[]): Cleared | string {
  const tool = tools.find(({ spec }) => spec.name === call.name);
  if (!tool) {
    const names = tools.map(({ spec }) => spec.name).join(', ');
    return `There is no tool ${JSON.stringify(clip(call.name, 100))}. ${names ? `The tools are: ${names}.` : 'You have no tools.'}`;
  }
  if (call.arguments === null) {
    return 'The arguments were cut off or are not a JSON object, so nothing was run. Send the call again; if it is long, in smaller parts.';
  }
  const fault = tool.check(call.arguments);
  if (!fault) return { call, tool, args: call.arguments };
  return `Invalid arguments, so nothing was run: ${fault}. ${call.name} takes: ${clip(JSON.stringify(tool.spec.parameters), 2000)}`;
}

async function execute(hold: Hold, scope: Scope, run: RunState, { call, tool, args }: Cleared): Promise<void> {
  const { journal, log } = hold;
  const { call_id, name } = call;
  const began = performance.now();
  let sandbox: Sandbox | undefined;
  const callScope: CallScope = {
    ...scope,
    callId: call_id,
    report: (delta) => delta && journal.addDelta(draft('tool_execution_update', run.id, { call_id, delta })),
    async sandbox() {
      sandbox = await scope.sandbox();
      return sandbox;
    },
  };
  let result = await tool.run(args, callScope).catch((error: unknown) => {
    log.error({ err: error, run: run.id, tool: name }, 'a tool failed');
    return failed('The tool could not be run, because of a fault in the platform. Trying again may help.');
  });
  if (isAbandoned(scope.signal)) return;

  let saved: Batch = { events: [], blobs: [] };
  try {
    if (sandbox && tool.spec.effect !== 'read') saved = await checkpoint(hold, scope, run);
  } catch (error) {
    if (!(error instanceof WorkspaceFull)) throw error;
    result = failed(`${error.message} All that this call changed was rolled back.`);
  }

  const { background, notice } = backgroundAfter(journal.state.background, sandbox, result);
  const content = [...result.content.map(bounded), ...(notice ? [text(`\n${notice}`)] : [])];
  const duration_ms = Math.round(performance.now() - began);
  const end = draft('tool_execution_end', run.id, {
    call_id,
    name,
    content,
    outcome: result.outcome,
    duration_ms,
    background,
  });
  journal.addFacts([...saved.events, end], saved.blobs);
}

async function checkpoint({ workspace }: Hold, { state }: Scope, run: RunState): Promise<Batch> {
  const { checkpoint, blobs } = await workspace.save();
  return { events: checkpoint === state.checkpoint ? [] : [draft('workspace_changed', run.id, { checkpoint })], blobs };
}

/** Which sandbox has background processes now, if that has changed, and a notice if earlier ones are gone. */
function backgroundAfter(
  before: string | null,
  sandbox: Sandbox | undefined,
  result: ToolResult,
): { background?: string | null; notice?: string } {
  if (!sandbox) return {};
  const lost = before !== null && (before !== sandbox.id || !sandbox.alive);
  return {
    background: result.background ? sandbox.id : lost ? null : undefined,
    notice: lost ? NOTICES.processesLost : undefined,
  };
}

function bounded(block: ResultBlock): ResultBlock {
  return block.type === 'text' ? text(clipBytes(block.text, LIMITS.resultBytes)) : block;
}
