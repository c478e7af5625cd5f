import { oneLine } from '../../lib/text.js';
import { harmless, painterFor } from './style.js';

export interface Format {
  json?: boolean;
}

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

/** A table for a person, lines of tab-separated values for a pipe, or JSON. */
export async function printList<T>(
  source: AsyncIterable<T> | T[],
  columns: Record<string, (item: T) => string | number | null | undefined>,
  { json, limit = Number.POSITIVE_INFINITY }: Format & { limit?: number },
): Promise<void> {
  const items: T[] = [];
  for await (const item of source) if (limit === 0 || items.push(item) >= limit) break;
  if (json) return printJson(items);
  const rows = items.map((item) => Object.values(columns).map((cell) => harmless(oneLine(`${cell(item) ?? '-'}`))));
  if (rows.length === 0) return console.error('There are none.');
  if (!process.stdout.isTTY) return console.log(rows.map((row) => row.join('\t')).join('\n'));
  const [head, ...body] = aligned([Object.keys(columns).map((name) => name.toUpperCase()), ...rows]);
  console.log([painterFor(process.stdout)('dim', head ?? ''), ...body].join('\n'));
}

export function aligned(rows: string[][], widthOf = (text: string): number => text.length): string[] {
  const widths = (rows[0] ?? []).map((_, i) => rows.reduce((most, row) => Math.max(most, widthOf(row[i] ?? '')), 0));
  const padded = (cell: string, i: number): string => cell + ' '.repeat(Math.max(0, (widths[i] ?? 0) - widthOf(cell)));
  return rows.map((row) => row.map(padded).join('  ').trimEnd());
}

export function minute(time: string | null): string | undefined {
  return time?.replace(/:\d\d(\.\d+)?Z$/, 'Z');
}
