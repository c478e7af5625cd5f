import type { Capability, Scope, Tool } from '../../core/ports/capability.js';
import { DEFAULT_TOOLS } from '../../protocol/agents.js';
import { bash } from './bash.js';
import { edit } from './edit.js';
import { read } from './read.js';
import { glob, grep } from './search.js';
import { write } from './write.js';

const TOOLS = [bash, read, write, edit, grep, glob];

function toolsOf({ agent }: Scope): Tool[] {
  const wanted: readonly string[] = agent.tools ?? DEFAULT_TOOLS;
  return TOOLS.filter((tool) => wanted.includes(tool.spec.name));
}

const WORKSPACE =
  'You work in a sandbox. Paths are relative to /workspace, whose files are kept from one message to the next; ' +
  'anything elsewhere may be gone by your next call.';
const EMULATED =
  'The shell is emulated: it has the common text and file commands, but no git, node, python or other programs.';

/** The tools that act on a session's files. */
export const workspaceTools: Capability = {
  tools: toolsOf,
  prompt(scope) {
    if (toolsOf(scope).length === 0) return [];
    const hosts = scope.agent.sandbox?.allow_hosts ?? [];
    const network =
      hosts.length > 0
        ? `Commands reach only these hosts, through a proxy that is already set: ${hosts.join(', ')}.`
        : 'Commands have no network.';
    return [{ name: 'tools', text: `${WORKSPACE} ${scope.sandboxKind.driver === 'emulated' ? EMULATED : network}` }];
  },
};
