// JSON whose large numbers keep their digits. Node 20 has no JSON.rawJSON, and SDKs call JSON.stringify themselves. So
// such a number travels as a marked string, and the text that is made of it is unmarked as it leaves.

import { randomUUID } from 'node:crypto';
import { isObject, type JsonObject, parseObject } from './json.js';
import { isLargeNumber, replaceLargeNumbers } from './json-numbers.js';

/** Random, so that nobody's text is taken for one. Marked strings are never stored. */
const MARK = `number-${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}([-+.\\deE]+)"`, 'g');

/** Arguments as the log holds them: each large number is a string of its digits, and is named by its JSON Pointer. */
export interface ExactArguments<T = JsonObject> {
  arguments: T;
  large_numbers?: string[];
}

/** JSON text that can be parsed without loss. `exactJson` writes the value back. */
export function markLargeNumbers(json: string): string {
  return replaceLargeNumbers(json, (digits) => `"${MARK}${digits}"`);
}

export function unmarkJson(json: string): string {
  return json.includes(MARK) ? json.replace(MARKED, '$1') : json;
}

/** The digits of a marked string. Any other stays as it is. */
export function unmarkString(text: string): string {
  return text.startsWith(MARK) ? text.slice(MARK.length) : text;
}

/** JSON.stringify that writes marked strings as numbers. */
export function exactJson(value: unknown): string {
  return unmarkJson(JSON.stringify(value));
}

/** A copy with each string replaced. */
export function mapStrings<T>(value: T, replace: (text: string, pointer: string) => unknown, pointer = ''): T {
  if (typeof value === 'string') return replace(value, pointer) as T;
  if (Array.isArray(value)) return value.map((item, i) => mapStrings(item, replace, `${pointer}/${i}`)) as T;
  if (!isObject(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, mapStrings(item, replace, pointerTo(pointer, key))]);
  return Object.fromEntries(entries) as T;
}

function pointerTo(parent: string, key: string): string {
  return `${parent}/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

/** The arguments are null unless the text is a JSON object. */
export function parseArguments(json: string): ExactArguments<JsonObject | null> {
  const marked = markLargeNumbers(json);
  if (marked === json) return { arguments: parseObject(json) };
  const pointers: string[] = [];
  const args = mapStrings(parseObject(marked), (text, pointer) => {
    if (text.startsWith(MARK)) pointers.push(pointer);
    return unmarkString(text);
  });
  return { arguments: args, ...(pointers.length > 0 && { large_numbers: pointers }) };
}

/** For `exactJson` or `unmarkJson` to write. */
export function markedArguments<T>({ arguments: args, large_numbers }: ExactArguments<T>): T {
  if (!large_numbers) return args;
  const pointers = new Set(large_numbers);
  return mapStrings(args, (text, pointer) => (pointers.has(pointer) && isLargeNumber(text) ? MARK + text : text));
}

export function argumentsJson(call: ExactArguments<unknown>): string {
  return exactJson(markedArguments(call));
}
