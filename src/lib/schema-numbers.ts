// Which strings of digits among a call's arguments its tool is to get as numbers.

import { mapStrings } from './exact-json.js';
import type { JsonObject } from './json.js';
import { isLargeNumber } from './json-numbers.js';
import { typesAt } from './schema-coercion.js';

export interface Verdict {
  /** JSON Pointers, as in `ExactArguments`. */
  large_numbers?: string[];
  fault?: string;
}

/**
 * Validates arguments in which large numbers are strings. They count as the model wrote them (`written` names its
 * numbers) if that is valid, else as the schema's types suggest, else all as numbers, or all as strings.
 */
export async function validateExactly(
  schema: JsonObject,
  args: JsonObject,
  written: string[] | undefined,
  validate: (args: JsonObject) => Promise<string | undefined>,
): Promise<Verdict> {
  const digits = new Map<string, string>();
  mapStrings(args, (text, pointer) => isLargeNumber(text) && digits.set(pointer, text));
  if (digits.size === 0) return { fault: await validate(args) };

  const [all, wasNumber, near] = [[...digits.keys()], new Set(written), nearDoubles([...digits.values()])];
  const suggested = all.filter((pointer) => {
    const types = typesAt(schema, pointer);
    return types.includes('number') === types.includes('string') ? wasNumber.has(pointer) : types.includes('number');
  });
  const faults = new Map<string, string>();
  for (const reading of [all.filter((pointer) => wasNumber.has(pointer)), suggested, all, []]) {
    const [key, numbers] = [JSON.stringify(reading), new Set(reading)];
    if (faults.has(key)) continue;
    const fault = await validate(mapStrings(args, (text, pointer) => (numbers.has(pointer) ? near.get(text) : text)));
    if (!fault) return reading.length > 0 ? { large_numbers: reading } : {};
    faults.set(key, fault);
  }
  return { fault: faults.get(JSON.stringify(suggested)) };
}

/** What the validator is shown in their place. No two are equal, or neighbouring ids would fail `uniqueItems`. */
function nearDoubles(numbers: string[]): Map<string, number> {
  const near = new Map<string, number>();
  let most = Number.MAX_VALUE;
  for (const text of [...new Set(numbers)].sort((a, b) => Math.abs(Number(b)) - Math.abs(Number(a)))) {
    const size = Math.min(Math.abs(Number(text)), most);
    near.set(text, text.startsWith('-') ? -size : size);
    most = size * (1 - Number.EPSILON);
  }
  return near;
}
