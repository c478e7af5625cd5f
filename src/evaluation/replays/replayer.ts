import type { Capability, Plugin, Scope, Tool } from '../../core/ports/capability.js';
import { isLive } from '../../core/replay.js';
import type { Scripts } from '../../infra/scripts/scripts.js';
import { TenantError } from '../../lib/errors.js';
import type { JsonObject } from '../../lib/json.js';
import type { Replayer } from '../../platform/runtime-ports.js';
import type { Services } from '../../platform/services.js';
import { runOrStandIn, scriptStandIn } from './commands.js';
import { recordedInstructions, recordedTools, silentServers } from './recorded-servers.js';
import { recordedVolumes } from './recorded-volumes.js';
import { hookKeyOf, keyOf, recordingsOf } from './recordings.js';
import { answerRemote, callLive, UNRECORDED } from './remote-calls.js';
import { Timeline } from './timeline.js';

async function timelineOf(scope: Scope): Promise<Timeline> {
  return new Timeline(await recordingsOf(scope), scope.state);
}

export function replayer({ scripts }: Services): Replayer {
  return {
    tool: (tool, scope) => replayedTool(scripts, tool, scope),
    plugin: replayedPlugin,
    approval: recordedApproval,
    script: async (script, scope) => scriptStandIn(script, await timelineOf(scope), scope),
    volumes: async (scope) => recordedVolumes((await recordingsOf(scope)).volumes ?? [], scope.state),
  };
}

function replayedTool(scripts: Scripts, tool: Tool, { state }: Scope): Tool {
  const isRemote = (args: JsonObject): boolean => tool.isRemote?.(args) ?? false;
  const isCalled = isLive(state, tool.spec.name);
  const run: Tool['run'] = async (args, scope) => {
    const timeline = await timelineOf(scope);
    if (!isRemote(args)) return runOrStandIn(tool, args, timeline, scope);
    return isCalled ? callLive(tool, args, timeline, scope) : answerRemote(scripts, tool, args, timeline, scope);
  };
  if (isCalled) return { ...tool, run };
  return {
    ...tool,
    restoresMasks: tool.restoresMasks || tool.isRemote !== undefined,
    effectOf(args) {
      const usual = tool.effectOf?.(args) ?? tool.spec.effect;
      // Such a call runs alone, so that changes get their recordings in order, and again after a crash.
      return isRemote(args) && usual !== 'read' ? 'workspace' : usual;
    },
    run,
  };
}

function replayedPlugin(plugin: Plugin, scope: Scope, diverge: (reason: string) => void): Plugin {
  const [name = ''] = plugin.name.split('/');
  if (!plugin.isRemote || isLive(scope.state, name)) return plugin;
  return {
    ...plugin,
    async ask(hook, event) {
      const key = hookKeyOf(plugin.name, hook, event);
      const found = (await recordingsOf(scope)).entries.flatMap((entry) =>
        entry.kind === 'verdict' && entry.key === key && (entry.digest ?? plugin.digest) === plugin.digest ? entry : [],
      );
      const recorded = found.find(({ agent }) => agent === scope.state.fields.agent.name) ?? found[0];
      if (recorded) return recorded.verdict;
      const cure = `To have it asked, put "${name}" in live_tools`;
      diverge(`The original did not put this ${hook} to the plugin "${name}". ${cure}.`);
      // These two guard what the model is sent. What the others guard cannot leave a replay.
      if (hook !== 'on_input' && hook !== 'after_tool') return { action: 'pass' };
      throw new TenantError(`this replay has no answer of it for that. ${cure}`);
    },
  };
}

const recordedApproval: Replayer['approval'] = async (name, args, scope, diverge) => {
  const key = keyOf('approval', name, args);
  const all = (await recordingsOf(scope)).entries.flatMap((entry, index) =>
    entry.kind === 'approval' ? { ...entry, index } : [],
  );
  const same = all.filter((entry) => entry.key === key);
  // Only a denial's end names its recording, so the denials of a call come before its approvals.
  const denied =
    same.find(({ denial, index }) => denial && !scope.state.replay?.used.includes(index)) ??
    (same.every(({ denial }) => denial) ? same.at(-1) : undefined);
  if (denied?.denial) return { ...denied.denial, replay: { replayed: 'recorded', recording: denied.index } };
  if (same.length === 0 && all.some((entry) => entry.name === name && entry.denial))
    diverge(`A person denied a call to ${name} in the original, and nobody has judged this other one. It was allowed.`);
  return { args: same.find((entry) => entry.arguments)?.arguments ?? args };
};

/** The tools that the agent's MCP servers listed for the original. */
export function recordedMcpTools({ scripts }: Services): Capability {
  return {
    async prompt(scope) {
      const recordings = await recordingsOf(scope);
      return silentServers(scope).flatMap((server) => recordedInstructions(recordings, server));
    },
    async tools(scope) {
      const recordings = await recordingsOf(scope);
      return silentServers(scope).flatMap((server) => {
        const specs = recordedTools(recordings, server, scope);
        if (specs.length === 0)
          scope.warn(
            'mcp_unavailable',
            `This replay has no list of the tools of "${server.name}". To use it, put "${server.name}__*" in live_tools.`,
          );
        return specs.map(
          (spec): Tool => ({
            spec,
            isRemote: () => true,
            takesLargeNumbers: true,
            check: (args, { tenant }) => scripts.validate(tenant, spec.parameters, args),
            run: async () => UNRECORDED,
          }),
        );
      });
    },
  };
}
