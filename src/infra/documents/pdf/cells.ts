// From a line's words to its cells, by the gaps between them.

import { LIST_MARK } from '../reading.js';
import { type Cell, type Line, RIGHT_TO_LEFT, type Span } from './layout.js';

export interface Word extends Cell {
  /** The file has no space before it, though it has between other words. */
  isApart: boolean;
  /** It is not drawn in one go with the word before it. */
  beginsRun: boolean;
}

export interface WordLine {
  words: Word[];
  y: number;
  size: number;
}

/** The gap between two cells, as a share of the font's size. */
const GAP = { usual: 0.85, apart: 0.45, touching: 0.1, bullet: 2 };
/** So many words that stand apart and begin or end at one place show a column's edge. */
const ALIGNED = 3;
const WORDED = /[\p{L}\d]/u;
const BULLET = /^[•◦▪\p{Co}]$/u;

const gapTo = (last: Span, next: Span): number => Math.max(next.left - last.right, last.left - next.right);

/** A page's lines, with their words joined into cells. */
export function linesFrom(lines: WordLine[]): Line[] {
  const edgesOf = ({ left, right }: Word): string[] => [`[${left.toFixed(1)}`, `${right.toFixed(1)}]`];
  const counts = new Map<string, number>();
  for (const word of lines.flatMap(({ words }) => words.filter(({ isApart }) => isApart)))
    for (const edge of edgesOf(word)) counts.set(edge, (counts.get(edge) ?? 0) + 1);
  const isAligned = (word: Word): boolean => edgesOf(word).some((edge) => (counts.get(edge) ?? 0) >= ALIGNED);
  const gaps = lines.map(({ words, size }) =>
    words.slice(1).map((word, i) => ({ word, gap: gapTo(words[i] as Word, word) / size })),
  );
  const narrow = gaps.flat().filter(({ gap }) => gap < GAP.apart);
  const hasOwnSpaces = 2 * narrow.filter(({ word }) => word.isApart).length < narrow.length;
  const isRow = (i: number): boolean => gaps[i]?.some(({ gap }) => gap > GAP.usual) ?? false;
  return lines.map(({ words, y, size }, i) => {
    // A column is often as narrow as its name allows.
    const isHeader = isRow(i) && !isRow(i - 1);
    return { cells: cellsOf(words, size, (word) => hasOwnSpaces && (isHeader || isAligned(word))), y, size };
  });
}

/** `mayTouch`: if that word stands apart, it begins a cell though there is hardly a gap. */
function cellsOf(words: Word[], size: number, mayTouch: (word: Word) => boolean): Cell[] {
  const isMixed = words.some(({ text }) => RIGHT_TO_LEFT.test(text));
  const groups: Word[][] = [];
  for (const word of isMixed ? words.toSorted((a, b) => a.left - b.left) : words) {
    const last = groups.at(-1)?.at(-1);
    const gap = last ? gapTo(last, word) : Number.POSITIVE_INFINITY;
    const touches = word.beginsRun && mayTouch(word) && [last, word].every((each) => WORDED.test(each?.text ?? ''));
    const widest = !word.isApart || isMixed ? GAP.usual : touches ? GAP.touching : GAP.apart;
    if (gap > size * (BULLET.test(last?.text ?? '') ? GAP.bullet : widest)) groups.push([word]);
    else groups.at(-1)?.push(word);
  }
  const isItem = groups.length === 2 && groups[0]?.length === 1 && LIST_MARK.test(groups[0][0]?.text ?? '');
  return (isItem ? [groups.flat()] : groups).map((group) => {
    const texts = group.map(({ text }) => text);
    // A bullet or a footnote's mark has another size, and may be raised.
    const longest = group.reduce((best, word) => (word.text.length > best.text.length ? word : best));
    return {
      text: (isMixed ? inReadingOrder(texts) : texts).join(' '),
      y: longest.y,
      size: longest.size,
      left: group.reduce((least, { left }) => Math.min(least, left), Number.POSITIVE_INFINITY),
      right: group.reduce((most, { right }) => Math.max(most, right), Number.NEGATIVE_INFINITY),
    };
  });
}

/** From words as they stand from left to right. A run in the other direction than most keeps its own. */
function inReadingOrder(words: string[]): string[] {
  const count = (pattern: RegExp): number => words.filter((word) => pattern.test(word)).length;
  const isBackwards = 2 * count(RIGHT_TO_LEFT) >= count(/\p{L}/u) && count(RIGHT_TO_LEFT) > 0;
  const isOther = (word = ''): boolean => /\p{L}/u.test(word) && RIGHT_TO_LEFT.test(word) !== isBackwards;
  const runs: string[][] = [];
  for (const word of isBackwards ? words.toReversed() : words) {
    if (isOther(word) && isOther(runs.at(-1)?.[0])) runs.at(-1)?.unshift(word);
    else runs.push([word]);
  }
  return runs.flat();
}
