import type { Asked } from '../../../lib/words.js';

/** How many each way of searching puts forward. */
export const CANDIDATES = 50;
/** Reciprocal rank fusion's usual constant. */
const RANK_DAMPING = 60;
/** BM25's usual constants. */
const [K1, B] = [1.2, 0.75];
/** What another form of a word counts for. */
const LOOSE_SHARE = 0.4;
/** A code that no more texts have than this says which of them is meant. */
const RARE_CODE = 5;

/** A text's length in words, repeats included, and how often it has each term that was asked for. */
export interface Counted {
  size: number;
  counts: Record<string, number> | null;
}

/** How a search by words has turned out. */
export interface ByWords<T> {
  ranked: T[];
  /** Those of them that have a rare code of the query. Embeddings tell no code from the next, so these come first. */
  pinned: T[];
}

export function frequencyOf({ exact, loose }: Asked, { counts }: Counted): number {
  const count = (term: string): number => (counts && Object.hasOwn(counts, term) ? (counts[term] as number) : 0);
  return Math.max(count(exact), LOOSE_SHARE * loose.reduce((sum, term) => sum + count(term), 0));
}

export function rarity(having: number, total: number): number {
  return Math.log(1 + Math.max(total - having + 0.5, 0.5) / (having + 0.5));
}

/** By BM25. Of `total` texts, `having[i]` have `asked[i]`. Texts that score the same keep their order. */
export function rankByWords<T extends Counted>(
  texts: T[],
  asked: Asked[],
  having: number[],
  total: number,
): ByWords<T> {
  const usual = texts.reduce((sum, { size }) => sum + size, 0) / texts.length;
  const weights = asked.map(({ weight }, i) => weight * rarity(having[i] ?? 0, total));
  const scoreOf = (text: T): number =>
    asked.reduce((sum, each, i) => {
      const n = frequencyOf(each, text);
      return sum + ((weights[i] ?? 0) * n * (K1 + 1)) / (n + K1 * (1 - B + (B * text.size) / usual));
    }, 0);
  const ranked = texts
    .map((text) => ({ text, score: scoreOf(text) }))
    .sort((a, b) => b.score - a.score)
    .map(({ text }) => text);
  const rare = asked.filter(({ kind }, i) => kind === 'code' && (having[i] ?? 0) <= RARE_CODE);
  return { ranked, pinned: ranked.filter((text) => rare.some((code) => frequencyOf(code, text) > 0)) };
}

/** One ranking from the two, the best first. Items with the same key are one. */
export function fuse<T>(
  { ranked, pinned }: ByWords<T>,
  byMeaning: T[],
  keyOf: (item: T) => unknown,
): { item: T; score: number }[] {
  const scored = new Map<unknown, { item: T; score: number }>();
  // Twice the first place is the most that the other two can give.
  for (const [ranking, weight] of [
    [pinned, 2],
    [ranked, 1],
    [byMeaning, 1],
  ] as const) {
    const distinct = new Map(ranking.map((item) => [keyOf(item), item]));
    for (const [rank, [key, item]] of [...distinct].entries())
      scored.set(key, { item, score: (scored.get(key)?.score ?? 0) + weight / (RANK_DAMPING + rank) });
  }
  return [...scored.values()].sort((a, b) => b.score - a.score);
}
