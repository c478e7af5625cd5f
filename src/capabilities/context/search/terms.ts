// Terms as PostgreSQL stores and matches them. They are written as literals, so that its own parser and stemmers play no part.

import { type SQL, sql } from 'drizzle-orm';
import { customType } from 'drizzle-orm/pg-core';
import { type Asked, allTermsOf, LOOSE, termsOf } from '../../../lib/words.js';

/** PostgreSQL keeps no more positions for one term. */
const MOST_POSITIONS = 255;
/** No word has this term. Its position is the text's length in words, up to PostgreSQL's last position. */
const [LENGTH, LAST_POSITION] = ['#', 16_383];

export const tsvector = customType<{ data: string }>({ dataType: () => 'tsvector' });

/** A text's terms as a `tsvector`. A term has no quote or backslash, and its positions only say how often it occurs. */
export function vectorOf(text: string): string {
  const [terms, counts] = [termsOf(text), new Map<string, number>()];
  for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
  const positions = (count: number): string =>
    Array.from({ length: Math.min(count, MOST_POSITIONS) }, (_, i) => i + 1).join();
  // Loose terms are left out, since only some words have one.
  const length = Math.min(terms.filter((term) => !term.startsWith(LOOSE)).length || 1, LAST_POSITION);
  return [`'${LENGTH}':${length}`, ...[...counts].map(([term, count]) => `'${term}':${positions(count)}`)].join(' ');
}

/** A `tsquery` for any form of any of these. */
export function anyOf(asked: Asked[]): string {
  return `(${asked.flatMap((each) => allTermsOf(each).map((term) => `'${term}'`)).join('|')})`;
}

/** The `size` and `counts` of a `Counted`, from a row's `terms`. */
export function countsOf(asked: Asked[]): { size: SQL<number>; counts: SQL<Record<string, number> | null> } {
  const only = (some: string[]): SQL =>
    sql`unnest(ts_filter(setweight(terms, 'A', ${sql.param(some)}::text[]), '{a}'))`;
  return {
    // Terms of version 0 have no length stored.
    size: sql`coalesce((select positions[1] from ${only([LENGTH])}), length(terms))`,
    counts: sql`(select json_object_agg(lexeme, cardinality(positions)) from ${only(asked.flatMap(allTermsOf))})`,
  };
}
