import { customTools } from '../capabilities/custom-tools/index.js';
import { fetchTool } from '../capabilities/fetch/index.js';
import { mcp } from '../capabilities/mcp/index.js';
import { permissions } from '../capabilities/permissions/index.js';
import { plugins } from '../capabilities/plugins/index.js';
import { identity } from '../capabilities/prompt/index.js';
import { workspaceTools } from '../capabilities/workspace/index.js';
import type { Capability } from '../core/ports/capability.js';
import type { Egress } from '../egress/egress.js';
import { Scripts } from '../quickjs/scripts.js';

/** All that agents can do, in the order of their prompt layers and tools. To remove one, remove its line. */
export function openCapabilities(egress: Egress): { capabilities: Capability[]; close(): Promise<void> } {
  const [scripts, servers] = [new Scripts(), mcp(egress)];
  return {
    capabilities: [
      identity,
      workspaceTools,
      fetchTool(egress),
      customTools(egress),
      servers,
      permissions,
      plugins(scripts, egress),
    ],
    close() {
      servers.close();
      return scripts.close();
    },
  };
}
