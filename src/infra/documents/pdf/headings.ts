import type { Written } from './layout.js';

const HEADING = { larger: 1.15, characters: 120, levels: 4 };

/** Writes a page's lines. A short one that is larger than the document's usual text is a heading, of a level by its size. */
export function headingMarker(all: Written[]): (lines: Written[]) => string {
  const amounts = new Map<number, number>();
  for (const { text, size } of all) amounts.set(Math.round(size), (amounts.get(Math.round(size)) ?? 0) + text.length);
  const [usual = 0] = [...amounts].filter(([size]) => size > 0).sort((a, b) => b[1] - a[1])[0] ?? [];
  const sizes = [...amounts.keys()].filter((size) => size > HEADING.larger * usual).sort((a, b) => b - a);
  const levelOf = ({ text, size }: Written): number =>
    text.length <= HEADING.characters && /^(?:[\d.]+\t)?[^\t]*$/.test(text) && /\p{L}\p{L}/u.test(text)
      ? Math.min(sizes.indexOf(Math.round(size)) + 1, HEADING.levels)
      : 0;
  return (lines) => {
    const levels = lines.map(levelOf);
    const isAlike = (i: number, j: number): boolean =>
      levels[i] !== 0 && lines[i]?.size === lines[j]?.size && levels[j] !== 0;
    return lines
      .map(({ text }, i) => {
        // Three large lines in a row are large prose, and two are a heading that wraps.
        const isProse = [i - 2, i - 1, i].some((from) => isAlike(from, from + 1) && isAlike(from + 1, from + 2));
        if (!levels[i] || isProse) return `${text}\n`;
        const mark = isAlike(i - 1, i) ? '' : `${'#'.repeat(levels[i])} `;
        return `${mark}${text.replace('\t', ' ')}${isAlike(i, i + 1) ? ' ' : '\n'}`;
      })
      .join('');
  };
}
