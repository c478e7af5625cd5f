// Terms as PostgreSQL stores and matches them. They are written as literals, so that its own parser and stemmers play no part.

import { type SQL, sql } from 'drizzle-orm';
import { customType } from 'drizzle-orm/pg-core';
import { type Asked, allTermsOf, LOOSE, termsOf } from '../../../lib/words.js';

/** PostgreSQL keeps no more positions for one term. */
const MOST_POSITIONS = 255;

export const tsvector = customType<{ data: string }>({ dataType: () => 'tsvector' });

/** A text's terms as a `tsvector`. A term has no quote or backslash, and its positions only say how often it occurs. */
export function vectorOf(text: string): string {
  const counts = new Map<string, number>();
  for (const term of termsOf(text)) counts.set(term, (counts.get(term) ?? 0) + 1);
  const positions = (count: number): string =>
    Array.from({ length: Math.min(count, MOST_POSITIONS) }, (_, i) => i + 1).join();
  return [...counts].map(([term, count]) => `'${term}':${positions(count)}`).join(' ');
}

/** A `tsquery` for any form of any of these. */
export function anyOf(asked: Asked[]): string {
  return `(${asked.flatMap((each) => allTermsOf(each).map((term) => `'${term}'`)).join('|')})`;
}

/** The `size` and `counts` of a `Counted`, from a row's `terms`. */
export function countsOf(asked: Asked[]): { size: SQL<number>; counts: SQL<Record<string, number> | null> } {
  return {
    // Loose terms are left out, since only some words have one.
    size: sql`(select coalesce(sum(cardinality(positions)), 1)::int from unnest(terms) where not starts_with(lexeme, ${LOOSE}))`,
    counts: sql`(select json_object_agg(lexeme, cardinality(positions))
      from unnest(ts_filter(setweight(terms, 'A', ${sql.param(asked.flatMap(allTermsOf))}::text[]), '{a}')))`,
  };
}
