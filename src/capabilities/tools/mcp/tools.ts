import type { Tool as McpTool } from '@modelcontextprotocol/client';
import { failed, type Tool, unanswered } from '../../../core/ports/capability.js';
import { faultInParameters, parametersOf } from '../../../core/tool-schema.js';
import { messageOf } from '../../../lib/errors.js';
import { markedArguments } from '../../../lib/exact-json.js';
import { clip } from '../../../lib/text.js';
import type { Services } from '../../../platform/services.js';
import type { McpServer } from '../../../protocol/connections.js';
import type { ToolSpec } from '../../../protocol/events.js';
import type { Listing } from './connection.js';
import { isChosen, nameOf } from './names.js';
import type { Connect } from './pool.js';
import { resourceTools, type Send } from './resources.js';
import { effectOfMcpTool, resultOf } from './translate.js';

const DEFAULT_TIMEOUT_S = 120;
/** The SDK's own deadline cannot stand still while a person answers, so the connection keeps the time. */
const NO_TIMEOUT_MS = 2 ** 31 - 1;
const MAX_TOOLS = 1000;
const MAX_WARNINGS = 20;
const MAX_PROGRESS_LINES = 1000;

/** What an agent has of a listing. Each warning completes a sentence that begins with the server. */
interface ToolSet {
  tools: Tool[];
  warnings: string[];
}

/** Makes our tools of a server's. */
export class McpTools {
  /** A listing belongs to one server's settings, so what is made of it serves every session that has it. */
  private readonly made = new WeakMap<Listing, ToolSet>();

  constructor(
    private readonly services: Pick<Services, 'documents' | 'scripts'>,
    private readonly connect: Connect,
  ) {}

  of(server: McpServer, listing: Listing): ToolSet {
    const set = this.made.get(listing) ?? this.make(server, listing);
    this.made.set(listing, set);
    return set;
  }

  /** A tool that the server listed before it went down. A call to it tries the server again. */
  standIn(server: McpServer, spec: ToolSpec): Tool {
    return this.toolOf(server, spec, async (args, scope) => {
      const listing = await this.connect(server, scope)
        .then((connection) => connection.listing(scope.signal, true))
        .catch(messageOf);
      scope.signal.throwIfAborted();
      if (typeof listing === 'string')
        return failed(`Nothing was sent, because the MCP server "${server.name}" is not available: ${listing}`);
      const tool = this.of(server, listing).tools.find((each) => each.spec.name === spec.name);
      // The call was judged by the effect that the tool had.
      return tool?.spec.effect === spec.effect
        ? tool.run(args, scope)
        : failed(`Nothing was sent, because the MCP server "${server.name}" has changed or removed this tool.`);
    });
  }

  private make(server: McpServer, { tools: listed, malformed, hasResources }: Listing): ToolSet {
    const isWanted = (name: string): boolean => isChosen(server, nameOf(server.name, name), name);
    const warnings: string[] = [];
    const leaveOut = (name: string, fault: string): void => {
      warnings.push(`has a tool ${JSON.stringify(clip(name, 100))} that is left out: ${fault}.`);
    };
    const wanted = listed.filter(({ name }) => isWanted(name));
    if (wanted.length > MAX_TOOLS) warnings.push(`has ${wanted.length} tools. Only the first ${MAX_TOOLS} are used.`);
    for (const name of malformed.filter(isWanted)) leaveOut(name, 'it needs a name, and the schema of an object');
    const tools = wanted.slice(0, MAX_TOOLS).flatMap((tool) => {
      const fault = faultInParameters(tool.inputSchema);
      if (fault) leaveOut(tool.name, fault);
      return fault ? [] : this.listedTool(server, tool);
    });
    const ofResources = hasResources ? resourceTools(server.name, this.sender(server), this.services.documents) : {};
    for (const [name, tool] of Object.entries(ofResources))
      if (isWanted(name) && !listed.some((own) => own.name === name))
        tools.push({ ...tool, isRemote: () => Boolean(server.url) });
    if (server.tools?.length && tools.length === 0) warnings.push('has no tool that fits its `tools`.');
    // In order, since a server that shuffles its list would defeat the prompt cache.
    return {
      tools: tools.sort((a, b) => (a.spec.name < b.spec.name ? -1 : 1)),
      warnings: warnings.slice(0, MAX_WARNINGS),
    };
  }

  private listedTool(server: McpServer, tool: McpTool): Tool {
    const spec = {
      name: nameOf(server.name, tool.name),
      description: clip(tool.description ?? tool.title ?? '', 8000).toWellFormed(),
      parameters: parametersOf(tool.inputSchema),
      effect: effectOfMcpTool(tool, !server.url),
    };
    const send = this.sender(server);
    return this.toolOf(server, spec, (args, scope) =>
      send(
        scope,
        (client, options) =>
          client.callTool(
            { name: tool.name, arguments: markedArguments({ arguments: args, large_numbers: scope.largeNumbers }) },
            { ...options, toolDefinition: tool },
          ),
        (result) => resultOf(result, this.services.documents, scope),
      ),
    );
  }

  private toolOf(server: McpServer, spec: ToolSpec, run: Tool['run']): Tool {
    const check: Tool['check'] = (args, { tenant }) => this.services.scripts.validate(tenant, spec.parameters, args);
    return { spec, isRemote: () => Boolean(server.url), takesLargeNumbers: true, check, run };
  }

  private sender(server: McpServer): Send {
    return async (scope, request, show) => {
      let lines = 0;
      const options = {
        timeout: NO_TIMEOUT_MS,
        onprogress: ({ message }: { message?: string }) =>
          message && lines++ < MAX_PROGRESS_LINES && scope.report(`${clip(scope.mask.text(message), 250)}\n`),
      };
      const caller = { server: server.name, scope, timeoutMs: (server.timeout_s ?? DEFAULT_TIMEOUT_S) * 1000 };
      const connection = await this.connect(server, scope, scope.approval);
      return connection
        .call(caller, (client, signal) => request(client, { ...options, signal }))
        .then(show, (error: unknown) => unanswered(`The call to the MCP server "${server.name}"`, error, scope));
    };
  }
}
