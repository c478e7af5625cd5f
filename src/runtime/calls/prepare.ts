import { failed, maskRefusal, type Scope, strictest, type Tool, type ToolResult } from '../../core/ports/capability.js';
import type { CallState } from '../../core/state.js';
import { canonicalJson, type JsonObject } from '../../lib/json.js';
import { firstMarkerIn } from '../../lib/mask.js';
import { clip } from '../../lib/text.js';
import { text } from '../../protocol/content.js';
import type { Effect } from '../../protocol/events.js';
import { runHooks } from '../hooks.js';
import { isOffered } from '../offer.js';
import { diverge } from '../replay-gate.js';
import type { SessionContext } from '../session-context.js';
import { checkArguments, checkAsGiven, invalidArguments } from './arguments.js';

export interface PreparedCall {
  tool: Tool;
  args: JsonObject;
  /** The strings in `args` that the tool is to get as numbers. */
  large_numbers?: string[];
  effect: Effect;
  /** A person must allow it first. */
  needsApproval: boolean;
  isAskedInBackground?: boolean;
}

/** Whether a child session carries the call out. */
export function isDelegated(
  cleared: PreparedCall,
): cleared is PreparedCall & { tool: Required<Pick<Tool, 'delegate'>> } {
  return cleared.effect === 'deferred' && cleared.tool.delegate !== undefined;
}

/**
 * All that comes before a call's start: parse, validate, `before_tool`, validate again, permission. The answer is
 * the call as it may go on, or the result that it gets instead.
 */
export async function prepareCall(
  session: SessionContext,
  scope: Scope,
  tools: Tool[],
  open: CallState,
): Promise<PreparedCall | ToolResult> {
  const { call, approval } = open;
  // The agent may have been replaced since the call was made, and a token sees the result of one that was a client's.
  const tool = tools.find(({ spec }) => spec.name === call.name && (spec.client || !call.client));
  if (!tool) return unknownTool(call.name, tools);
  if (approval && approval.decision !== 'allow') {
    if (approval.actor === 'timeout') return denied('nobody approved it in time');
    return denied(`a person denied it${approval.reason ? `: ${approval.reason}` : ''}`);
  }
  // An approval is for the arguments that were shown with it, and a second attempt repeats the first.
  const edited = open.running ? undefined : approval?.arguments;
  const given = edited ?? open.arguments ?? call.arguments;
  if (given === null) {
    return failed(
      'The arguments were cut off or are not a JSON object, so nothing was run. Send the call again; if it is long, in smaller parts.',
    );
  }
  let { args, large_numbers, fault } = await checkArguments(tool, given, call, scope);
  let hookAsks = false;
  if (!fault && (edited || !open.arguments)) {
    const heard = await runHooks(session, scope, 'before_tool', `${call.call_id}${edited ? ' edited' : ''}`, {
      name: call.name,
      arguments: args,
    });

    if (heard.blocked) return denied(heard.blocked);
    if (heard.event.arguments !== args)
      ({ args, large_numbers, fault } = await checkAsGiven(tool, heard.event.arguments, call, scope));
    hookAsks = heard.asks ?? false;
  }
  // The model was not shown its parameters, and mending them would not help.
  if (fault && tool.withheld === 'denied') return denied('the permissions allow no call to this tool');
  if (fault) return failed(invalidArguments(tool, call, fault));

  const effect = tool.effectOf?.(args) ?? tool.spec.effect;
  const cleared = { tool, args, large_numbers, effect, needsApproval: false };
  if (open.running) return cleared;
  const marker = effect === 'workspace' && !tool.restoresMasks && firstMarkerIn(JSON.stringify(args));
  if (marker) return maskRefusal(marker);
  const asking = async (isAskedInBackground?: boolean): Promise<PreparedCall | ToolResult> => {
    if (!scope.state.replay) return { ...cleared, needsApproval: true, isAskedInBackground };
    const answer = await session.ports.replayer.approval(call.name, args, scope, (why) =>
      diverge(session.journal, why),
    );
    if (!('args' in answer)) return answer;
    const recorded = await checkAsGiven(tool, answer.args, call, scope);
    return { ...cleared, ...answer, large_numbers: recorded.large_numbers };
  };
  if (tool.alwaysAsks) return approval ? cleared : asking();
  const asked = { name: call.name, arguments: args, effect, isHarmless: tool.isHarmless };
  const { permission, reason, background } = strictest(
    await Promise.all(session.capabilities.beforeCall.map((judge) => judge(asked, scope))),
  );
  if (permission === 'deny') return denied(reason);
  if ((permission === 'allow' && !hookAsks) || approval) return cleared;
  const same = canonicalJson(args);
  const earlier = scope.state.remembered.findLast(
    (answer) => answer.name === call.name && canonicalJson(answer.arguments) === same,
  );
  if (earlier?.decision === 'deny') return denied('a person has denied this same call for the whole session');
  if (earlier) return cleared;
  const { parked = [], flow } = scope.state.active ?? {};
  if (parked.some((other) => other.call.name === call.name && canonicalJson(other.arguments) === same))
    return failed('This was not run, because the same call awaits approval already. You will be told its result.');
  return asking(background && !flow);
}

function unknownTool(name: string, tools: Tool[]): ToolResult {
  const namesOf = (some: Tool[]): string => some.map(({ spec }) => spec.name).join(', ');
  const prefixed = namesOf(
    tools.filter(({ spec, withheld }) => withheld !== 'denied' && spec.name.endsWith(`__${name}`)),
  );
  const offered = namesOf(tools.filter(isOffered));
  const advice = prefixed
    ? `Use the whole name: ${prefixed}.`
    : offered
      ? `The tools are: ${offered}.`
      : 'You have no tools.';
  return failed(`There is no tool ${JSON.stringify(clip(name, 100))}. ${advice}`);
}

function denied(reason: string): ToolResult {
  return { outcome: 'denied', content: [text(`This call was not run, because ${reason.replace(/\.$/, '')}.`)] };
}
