import { isDeepStrictEqual } from 'node:util';
import type { Scope, Tool } from '../../core/ports/capability.js';
import type { JsonObject } from '../../lib/json.js';
import { coerceStrings } from '../../lib/schema-coercion.js';
import { type Verdict, validateExactly } from '../../lib/schema-numbers.js';
import { clip } from '../../lib/text.js';
import type { ToolCall } from '../../protocol/content.js';

export type CheckedArguments = Verdict & { args: JsonObject };

/** The arguments as the tool is to get them, and why it cannot, if it cannot. Valid ones are never changed. */
export async function checkArguments(
  tool: Tool,
  given: JsonObject,
  call: ToolCall,
  scope: Scope,
): Promise<CheckedArguments> {
  const checked = await checkAsGiven(tool, given, call, scope);
  if (!checked.fault) return checked;
  const args = coerceStrings(tool.spec.parameters, given);
  return isDeepStrictEqual(args, given) ? checked : checkAsGiven(tool, args, call, scope);
}

export async function checkAsGiven(
  tool: Tool,
  args: JsonObject,
  { large_numbers }: ToolCall,
  scope: Scope,
): Promise<CheckedArguments> {
  const check = (value: JsonObject): Promise<string | undefined> => tool.check(value, scope);
  if (!tool.takesLargeNumbers) return { args, fault: await check(args) };
  return { args, ...(await validateExactly(tool.spec.parameters, args, large_numbers, check)) };
}

export function invalidArguments({ spec, takesLargeNumbers }: Tool, call: ToolCall, fault: string): string {
  const note = call.large_numbers && !takesLargeNumbers ? ' This tool takes no number above 2^53.' : '';
  return `Invalid arguments, so nothing was run: ${fault}.${note} ${spec.name} takes: ${clip(JSON.stringify(spec.parameters), 2000)}`;
}
