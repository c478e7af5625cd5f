import { z } from 'zod';
import { ApiError } from './errors.js';
import { MIB } from './limits.js';

export function idOf(prefix: string): z.ZodString {
  return z.string().regex(new RegExp(`^${prefix}_[0-9a-z]{26}$`), `must be an id that starts with ${prefix}_`);
}

export const Name = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$/, 'must be 1 to 64 letters, digits, ".", "_" or "-"')
  .refine((name) => !/^(agt|ses|run|ten|key)_/.test(name), 'must not look like an id');

/** For a name that a caller chooses freely, and that will be a segment of a path. */
export function asSegment(name: z.ZodString): z.ZodString {
  return name.refine((text) => !/^\.\.?$/.test(text), 'must not be "." or "..", which a URL cannot hold');
}

/** PostgreSQL has no year 0. */
export const Time = z.iso.datetime().refine((time) => time >= '0001', 'must be in the year 1 or later');
/** A time as a request may give it: a day, or a time with any offset. */
export const Moment = z
  .union(
    [z.iso.datetime({ offset: true }), z.iso.date()],
    'must be a day or a time, such as 2030-01-31 or 2030-01-31T12:00:00Z',
  )
  .refine((time) => time >= '1971' && time < '9999', 'must be in the years 1971 to 9998');
export const Count = z.int().min(0);
/** The log counts in PostgreSQL's `int`. */
const MAX_SEQ = 2_147_483_647;
export const Seq = z.int().min(1).max(MAX_SEQ);
export const JsonObject = z.record(z.string(), z.unknown());

export const Metadata = JsonObject.refine((value) => JSON.stringify(value).length <= 65_536, 'must be under 64 KiB');

/** Those filters, and any number of `metadata.KEY=VALUE`. */
export function withMetadataFilters<T extends z.ZodObject>(filters: T): z.ZodType<z.output<T> & MetadataFilters> {
  return filters.catchall(z.string().max(4096)).superRefine((query, context) => {
    for (const key of Object.keys(query)) {
      if (!Object.hasOwn(filters.shape, key) && !key.startsWith('metadata.'))
        context.addIssue({ code: 'custom', path: [key], message: 'unknown field' });
      else if (key.startsWith('metadata.') && `${key}${query[key]}`.includes('\0'))
        context.addIssue({ code: 'custom', path: [key], message: 'must not hold a NUL' });
    }
  }) as never;
}
type MetadataFilters = { [key: `metadata.${string}`]: string };

export function metadataFiltersIn(query: object): [key: string, value: string][] {
  return Object.entries(query).flatMap(([key, value]) =>
    key.startsWith('metadata.') ? [[key.slice('metadata.'.length), value]] : [],
  );
}

/** A whole number in a query string or a header. */
export function digits(min: number, max: number): z.ZodType<number> {
  const toNumber = (value: unknown): unknown => (typeof value === 'string' && /^\d+$/.test(value) ? +value : value);
  return z.preprocess(toNumber, z.int('must be a whole number').min(min).max(max));
}

export const SeqParam = digits(1, MAX_SEQ);
export const Cursor = digits(0, MAX_SEQ);

/** An event's SSE `id`, or a page's `next_cursor`: its seq and, after a failover, a suffix. */
export const EventCursor = z
  .string()
  .regex(/^\d{1,10}(-\d{1,9})?$/, "must be an event's id")
  .transform((id): { seq: number; timeline?: number } => {
    const [seq = 0, timeline] = id.split('-').map(Number);
    return { seq, timeline };
  });
export type EventCursor = z.output<typeof EventCursor>;

/** A filter for people, who do not type a name as it is stored. */
export function partOf(what: string): z.ZodOptional<z.ZodString> {
  return z.string().max(320).optional().describe(`A part of ${what}, in any case`);
}

export const Flag = z.enum(['true', 'false']).transform((value) => value === 'true');

/** For a request that would otherwise replace what has the same name. */
export const Replace = Flag.optional().describe('`false` refuses with a 409 if it exists already');

export const PageQuery = z.strictObject({
  limit: digits(1, 1000).default(100).describe('The most items on a page'),
  cursor: z
    .string()
    .regex(/^[\w-]{1,8192}$/, 'must be the next_cursor of an earlier page')
    .optional()
    .describe('The `next_cursor` of the page before'),
});
export type PageQuery = z.output<typeof PageQuery>;

/** A cursor that is a number. */
export function position(cursor: string | undefined): number | undefined {
  if (cursor === undefined || /^\d{1,9}$/.test(cursor)) return cursor === undefined ? undefined : Number(cursor);
  return refuseCursor();
}

export function refuseCursor(): never {
  throw new ApiError('invalid_request', 'cursor: must be the next_cursor of an earlier page', 'cursor');
}

export interface Page<T> {
  data: T[];
  next_cursor: string | null;
}

export function listOf<T extends z.ZodType>(item: T): z.ZodType<Page<z.output<T>>, Page<z.input<T>>> {
  return z.object({
    data: z.array(item).describe('The items of this page'),
    next_cursor: z.string().nullable().describe('Pass it as `cursor` to get the next page. Null on the last'),
  }) as never;
}

/** A page from up to `limit + 1` items: the one too many shows that there is more. */
export function pageOf<T>(items: T[], limit: number, cursorOf: (item: T) => string): Page<T> {
  const data = items.slice(0, limit);
  const last = data.at(-1);
  return { data, next_cursor: items.length > limit && last ? cursorOf(last) : null };
}

const PAGE_BYTES = 4 * MIB;

/** How many items of these sizes a page takes. It takes the first, however large. */
export function countWithin(sizes: number[]): number {
  let total = 0;
  const over = sizes.findIndex((size) => {
    total += size;
    return total > PAGE_BYTES;
  });
  return Math.max(over < 0 ? sizes.length : over, 1);
}

/** A page of a list that is all in memory. */
export function pageAt<T>(items: T[], { limit, cursor }: PageQuery): Page<T> {
  const from = position(cursor) ?? 0;
  return { data: items.slice(from, from + limit), next_cursor: from + limit < items.length ? `${from + limit}` : null };
}

export const Usage = z
  .object({
    input_tokens: Count.describe('Includes both cache figures'),
    output_tokens: Count.describe('Includes reasoning'),
    cached_input_tokens: Count.describe("Input that was read from the provider's cache"),
    cache_write_tokens: Count.describe("Input that was written to the provider's cache"),
    cost_usd: z.number().min(0).describe('Leaves out `unpriced_tokens`'),
    unpriced_tokens: Count.optional().describe('Tokens of models with no known price. Absent in events of 0.1'),
    estimated: z.boolean().optional().describe('Some counts are our own, since the provider reported none'),
  })
  .meta({ id: 'Usage', description: 'The tokens that it took, and their cost' });
export type Usage = z.infer<typeof Usage>;

export const NO_USAGE: Usage = {
  input_tokens: 0,
  output_tokens: 0,
  cached_input_tokens: 0,
  cache_write_tokens: 0,
  cost_usd: 0,
  unpriced_tokens: 0,
  estimated: false,
};

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cached_input_tokens: a.cached_input_tokens + b.cached_input_tokens,
    cache_write_tokens: a.cache_write_tokens + b.cache_write_tokens,
    cost_usd: roundCost(a.cost_usd + b.cost_usd),
    unpriced_tokens: (a.unpriced_tokens ?? 0) + (b.unpriced_tokens ?? 0),
    estimated: Boolean(a.estimated || b.estimated),
  };
}

/** To the twelfth decimal, so that a sum is the same here and in the database. */
export function roundCost(usd: number): number {
  return Number(usd.toFixed(12));
}

/** What came of trying a provider or a server. */
export const Check = z
  .object({
    status: z.enum(['ok', 'warning', 'failed']).describe('Whether it works'),
    message: z.string().describe('What was tried, or what is wrong'),
  })
  .meta({ id: 'Check' });
export type Check = z.infer<typeof Check>;
