import { z } from 'zod';
import { type AgentShelf, sessionAgentOf } from '../../core/ports/agents.js';
import {
  type Brief,
  type Capability,
  defineTool,
  failed,
  ok,
  type Scope,
  type Tool,
  type ToolResult,
} from '../../core/ports/capability.js';
import type { JsonObject } from '../../lib/json.js';
import { clip, oneLine, tagged } from '../../lib/text.js';
import { isReadOnly, type SessionAgent } from '../../protocol/agents.js';
import { text, textOf } from '../../protocol/content.js';
import { resultOf } from './result.js';

const MAX_AT_ONCE = 16;
const MAX_FOR_A_RUN = 200;
/** Flows within flows, and a team's lead with its members. */
const MAX_DEPTH = 4;

const GUIDE = `# Subagents
The task tool hands work to one of these agents. It gets a copy of your files and your prompt for it, and nothing else of this conversation, so say all that it needs and what it should report. Its file changes are merged into yours. Tasks in one message run at the same time: give them different files. Do small things yourself.`;

/** The `task` tool, for agents with `subagents` and for a flow's agent nodes. */
export function subagents(shelf: AgentShelf): Capability {
  async function find({ tenant, state }: Scope, names: string[]): Promise<SessionAgent[]> {
    const own = state.fields.agent;
    const saved = (await shelf.named(tenant, names)).map(sessionAgentOf);
    return names.flatMap((name) => (name === own.name ? own : saved.find((agent) => agent.name === name)) ?? []);
  }

  async function delegate(args: JsonObject, scope: Scope): Promise<Brief | ToolResult> {
    const { state, agent: parent } = scope;
    const [name, prompt, background, fork] = [
      String(args.agent),
      String(args.prompt),
      args.background === true,
      args.fork === true,
    ];
    const isFlow = parent.kind === 'flow';
    if (!mayDelegate(scope)) return failed('You are a subagent, and cannot hand work on. Do it yourself.');
    if ((state.parent?.depth ?? 0) >= MAX_DEPTH) return failed(`Agents may be nested only ${MAX_DEPTH} deep.`);
    if (!isFlow && !parent.subagents?.includes(name))
      return failed(
        `There is no subagent ${JSON.stringify(clip(name, 100))}. They are: ${parent.subagents?.join(', ')}.`,
      );
    if ((state.active?.children.length ?? 0) >= MAX_AT_ONCE)
      return failed(`${MAX_AT_ONCE} subagents are at work already. Send this task again when some have ended.`);
    if (!isFlow && (state.active?.childCount ?? 0) >= MAX_FOR_A_RUN)
      return failed(`This run has had its ${MAX_FOR_A_RUN} subagents. Do the rest yourself.`);
    const [agent] = await find(scope, [name]);
    if (!agent) return failed(`The agent "${name}" no longer exists.`);
    const { definition } = agent;
    if (!isFlow && (definition.kind ?? 'agent') !== 'agent')
      return failed(`"${name}" is a ${definition.kind}, which cannot be a subagent.`);
    if (isFlow && (background || fork)) return failed('A flow has no use for background or fork.');
    if (!fork)
      return {
        name,
        background,
        fork,
        input: prompt,
        guards: [],
        agent: { ...agent, definition: { mode: 'worker', ...definition } },
      };

    // All that is in the request stays the parent's. The named agent brings its restrictions, and its instructions as part of the task.
    const role =
      name !== state.fields.agent.name && definition.instructions ? `\n${tagged('role', definition.instructions)}` : '';
    const input = `[You are now a copy of yourself, with a copy of the files, for this one task. Do it without the task tool, and end with a report that stands alone.]${role}\n${prompt}`;
    const guards = [
      { permissions: definition.permissions, plugins: definition.plugins, read_only: isReadOnly(definition) },
    ];
    return {
      name,
      background,
      fork,
      input,
      guards,
      agent: { ...agent, definition: { ...parent, output_schema: null } },
    };
  }

  const tool: Tool = {
    delegate,
    ...defineTool({
      name: 'task',
      description: 'Has a subagent do a task, and returns its report.',
      effect: 'deferred',
      parameters: z.strictObject({
        agent: z.string(),
        prompt: z.string().min(1),
        background: z.boolean().optional().describe('Go on at once. The report comes later, as a message'),
        fork: z.boolean().optional().describe('Give it a copy of this conversation too'),
      }),
      async run(_, scope) {
        const child = scope.state.active?.children.find(({ call_id }) => call_id === scope.callId);
        if (child && !child.background) return resultOf(child, scope);
        return ok(
          `${child?.agent} has begun task ${scope.callId.slice(-9)}. Its report will come as a message. When you have nothing else to do, end your turn to wait for it.`,
        );
      },
    }),
  };

  return {
    async prompt(scope) {
      const names = scope.agent.subagents ?? [];
      if (names.length === 0 || !mayDelegate(scope)) return [];
      const lines = (await find(scope, names)).map(
        ({ name, definition }) => `- ${name}: ${oneLine(definition.description ?? '')}`,
      );
      return [{ name: 'subagents', text: `${GUIDE}\n${tagged('agents', lines.join('\n'))}` }];
    },

    tools(scope) {
      const isListed =
        scope.agent.kind === 'flow' ||
        (scope.agent.subagents?.length && (mayDelegate(scope) || scope.state.parent?.fork));
      return isListed ? [tool] : [];
    },

    async collect(child, scope) {
      const result = await resultOf(child, scope);
      const opening = `[The background task ${child.call_id.slice(-9)} has ended. This is its report, and no message from the user.]`;
      return { ...result, content: [text(`${opening}\n${tagged('report', textOf(result.content), child.agent)}`)] };
    },

    async check({ name: own, subagents = [] }, tenant) {
      const saved = subagents.length > 0 ? await shelf.named(tenant, subagents) : [];
      for (const [i, name] of subagents.entries()) {
        const { kind = 'agent' } = saved.find((agent) => agent.name === name) ?? {
          kind: name === own ? 'agent' : 'missing',
        };
        if (kind !== 'agent')
          return {
            param: `subagents.${i}`,
            message:
              kind === 'missing' ? `there is no agent "${name}"` : `"${name}" is a ${kind}, which only a flow can call`,
          };
      }
      return undefined;
    },
  };
}

/** A child never delegates, unless it is a team or a flow, which only a flow can start. */
function mayDelegate({ state }: Scope): boolean {
  return !state.parent || (state.fields.agent.definition.kind ?? 'agent') !== 'agent';
}
