import { NOTICES } from '../../../core/notices.js';
import {
  type CallScope,
  type Capability,
  failed,
  ok,
  type Tool,
  type ToolResult,
  unanswered,
} from '../../../core/ports/capability.js';
import { faultInParameters, parametersOf } from '../../../core/tool-schema.js';
import { readUpTo } from '../../../infra/egress/egress.js';
import { signedHeaders } from '../../../infra/egress/signature.js';
import type { Scripts } from '../../../infra/scripts/scripts.js';
import { declaredEncoding, decodeText } from '../../../lib/decode.js';
import { argumentsJson } from '../../../lib/exact-json.js';
import type { JsonObject } from '../../../lib/json.js';
import { clip } from '../../../lib/text.js';
import { withTimeout } from '../../../lib/time.js';
import type { Feature } from '../../../platform/feature.js';
import type { Services } from '../../../platform/services.js';
import { builtInToolsOf, isMcpName } from '../../../protocol/agents.js';
import type { ClientTool, HttpTool } from '../../../protocol/connections.js';
import { text } from '../../../protocol/content.js';
import type { Effect } from '../../../protocol/events.js';
import { MIB } from '../../../protocol/limits.js';

const DEFAULT_TIMEOUT_S = 120;

/** Tools that a tenant defines: those that its client runs, and those behind a URL. */
export const feature: Feature = { capability: customTools };

/** Those that a page or a gateway's caller brings. They come last, and none takes a name that the agent has. */
export const callerTools: Feature = {
  capability: ({ scripts }) => ({
    tools: ({ state, agent, warn }) =>
      (state.active?.terms.client_tools ?? []).flatMap((tool) => {
        if (!isMcpName(agent, tool.name)) return clientTool(scripts, tool);
        warn(
          'tool_dropped',
          `The caller's tool ${tool.name} is left out, since an MCP server of the agent has that name.`,
        );
        return [];
      }),
  }),
};

function toolOf(
  scripts: Scripts,
  { name, description = '', parameters }: ClientTool,
  effect: Effect,
  run: Tool['run'],
): Tool {
  const schema = parametersOf(parameters);
  return {
    spec: { name, description, parameters: schema, effect },
    isRemote: () => true,
    takesLargeNumbers: true,
    check: (args, { tenant }) => scripts.validate(tenant, schema, args),
    run,
  };
}

function clientTool(scripts: Scripts, given: ClientTool): Tool {
  const tool = toolOf(scripts, given, 'deferred', fromClient);
  return { ...tool, spec: { ...tool.spec, client: true } };
}

function customTools({ egress, scripts }: Services): Capability {
  async function post(tool: HttpTool, args: JsonObject, scope: CallScope): Promise<ToolResult> {
    const body = argumentsJson({ arguments: args, large_numbers: scope.largeNumbers });
    const headers = new Headers((await scope.secrets()).headers(tool.headers, scope.approval));
    const ours = { ...signedHeaders(await scope.signingSecret(), scope.callId, body), 'idempotency-key': scope.callId };
    for (const [name, value] of Object.entries(ours)) headers.set(name, value);
    return withTimeout((tool.timeout_s ?? DEFAULT_TIMEOUT_S) * 1000, scope.signal, async (signal) => {
      const response = await scope.egressFor(tool.name).fetch(tool.url, { method: 'POST', headers, body, signal });
      const { bytes, cut } = await readUpTo(response, 4 * MIB);
      const encoding = declaredEncoding(bytes, response.headers.get('content-type') ?? '');
      const said =
        decodeText(bytes, { encoding, isPartial: cut }) ??
        `[The tool answered, but its ${bytes.length} bytes are not ${encoding} text, so they cannot be shown.]`;
      const answer = cut ? `${clip(scope.mask.text(said), MIB)}\n[The rest was not read.]` : said;
      return response.ok ? ok(answer) : failed(`HTTP ${response.status}\n${answer}`);
    }).catch((error: unknown) => unanswered('The request', error, scope));
  }

  return {
    tools: ({ agent: { client_tools = [], http_tools = [] } }) => [
      ...client_tools.map((tool) => clientTool(scripts, tool)),
      ...http_tools.map((tool) =>
        toolOf(scripts, tool, tool.idempotent ? 'idempotent' : 'external', (args, scope) => post(tool, args, scope)),
      ),
    ],
    check(agent) {
      const taken = new Set<string>(builtInToolsOf(agent));
      for (const list of ['client_tools', 'http_tools'] as const) {
        for (const [i, tool] of (agent[list] ?? []).entries()) {
          if (taken.has(tool.name))
            return { param: `${list}.${i}.name`, message: `there is a tool "${tool.name}" already` };
          taken.add(tool.name);
          const message = faultInParameters(tool.parameters ?? {});
          if (message) return { param: `${list}.${i}.parameters`, message };
        }
      }
      return agent.http_tools?.map(({ url }, i) => egress.check(url, `http_tools.${i}.url`)).find(Boolean);
    },
  };
}

async function fromClient(_: JsonObject, { output }: CallScope): Promise<ToolResult> {
  if (output?.decision === 'lapsed') return { outcome: 'interrupted', content: [text(NOTICES.claimLapsed)] };
  if (output?.decision !== 'output') return failed('The client did not send a result in time.');
  return (output.is_error ? failed : ok)(output.output ?? '');
}
