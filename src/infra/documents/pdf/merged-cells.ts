// A cell that is merged downwards stands beside several rows, and would tie their lines together. It is made one line and
// put into the first of them. A file draws it either with that first row or with the last.

import { APART, piecesOf } from './drawn-rows.js';
import { CELL_BREAK, type Cell, type Line, overlap, type Span } from './layout.js';

/** What has more lines, or longer ones, is prose beside a table. */
const [MOST_LINES, LINE_CHARACTERS] = [30, 90];
const MOST_ROWS = 50;
/** Heights that differ by less, as a share of the font's size, are the same. */
const ALIGNED = 0.4;

/** The lines of one cell, with the baselines of its first and last. */
interface Block extends Span {
  lines: Cell[];
  top: number;
  bottom: number;
  size: number;
}

const topOf = (blocks: Block[]): number => blocks.reduce((y, { top }) => Math.max(y, top), Number.NEGATIVE_INFINITY);
const bottomOf = (blocks: Block[]): number =>
  blocks.reduce((y, { bottom }) => Math.min(y, bottom), Number.POSITIVE_INFINITY);

const hasColumnOf = (row: Block[], block: Block): boolean => row.some((each) => overlap(each, block));

function isOneCell({ lines }: Block): boolean {
  if (lines.length > MOST_LINES || lines.some(({ text }) => text.length > LINE_CHARACTERS)) return false;
  // Labels that stand beneath each other are drawn like one cell's lines, but none goes on in lower case.
  return lines.length === 1 || lines.slice(1).some(({ text }) => /^[\p{Ll}\p{Lo}]/u.test(text));
}

export function withMergedCellsPlaced(lines: Line[]): Line[] {
  const rows = rowsOf(blocksOf(lines));
  const replaced = new Map<Cell, Cell[]>();
  for (const [at, drawn] of rows.entries())
    for (const block of drawn.filter(isOneCell)) {
      const own = (rows[at] as Block[]).filter((each) => each !== block);
      if (own.length < 2) continue;
      const above = alike(own, rows.slice(Math.max(at - MOST_ROWS, 0), at).reverse(), 'up');
      const below = alike(own, rows.slice(at + 1, at + MOST_ROWS), 'down');
      const first = reachesBelow(block, own, below) ? own : firstRowAbove(block, own, above);
      // Another row has all these columns, unless the block is a note in the margin.
      const isComplete = (row: Block[], i: number): boolean =>
        i !== at && row.length === own.length + 1 && [block, ...own].every((each) => hasColumnOf(row, each));
      if (!first || hasColumnOf(first, block) || !rows.some(isComplete)) continue;
      moveInto(first, block, replaced);
      if (first !== own) rows[at] = own;
    }
  return lines
    .map((line) => ({ ...line, cells: line.cells.flatMap((cell) => replaced.get(cell) ?? cell) }))
    .filter(({ cells }) => cells.length > 0);
}

/** Notes in `replaced` that the block's lines are gone, and stand as one beside a line of that row. */
function moveInto(row: Block[], { lines, left, right, size }: Block, replaced: Map<Cell, Cell[]>): void {
  const beside = (row.find((each) => each.left > left)?.lines[0] ?? row.at(-1)?.lines.at(-1)) as Cell;
  const whole = { text: lines.map(({ text }) => text).join(CELL_BREAK), left, right, size, y: beside.y };
  for (const line of lines) replaced.set(line, replaced.get(line)?.filter((each) => each !== line) ?? []);
  replaced.set(
    beside,
    [...(replaced.get(beside) ?? [beside]), whole].sort((a, b) => a.left - b.left),
  );
}

function blocksOf(lines: Line[]): Block[] {
  const blocks: Block[] = [];
  for (const { cell, isBeneath } of piecesOf(lines)) {
    const { left, right, y, size } = cell;
    const last = blocks.at(-1);
    if (last && isBeneath) {
      last.lines.push(cell);
      [last.left, last.right, last.bottom] = [Math.min(last.left, left), Math.max(last.right, right), y];
    } else blocks.push({ lines: [cell], left, right, top: y, bottom: y, size });
  }
  return blocks;
}

/** A row ends where the file goes back to the left. */
function rowsOf(blocks: Block[]): Block[][] {
  const rows: Block[][] = [];
  for (const [i, block] of blocks.entries()) {
    if (block.left >= (blocks[i - 1]?.right ?? Number.POSITIVE_INFINITY)) rows.at(-1)?.push(block);
    else rows.push([block]);
  }
  return rows;
}

/** The first of these rows, as far as they follow each other that way and have just the columns of `own`. */
function alike(own: Block[], rows: Block[][], way: 'up' | 'down'): Block[][] {
  const end = rows.findIndex((row, i) => {
    const [upper, lower] = way === 'down' ? [rows[i - 1] ?? own, row] : [row, rows[i - 1] ?? own];
    const isAlike = row.length === own.length && row.every((block, j) => overlap(block, own[j] as Block));
    return !isAlike || topOf(lower) >= bottomOf(upper);
  });
  return end < 0 ? rows : rows.slice(0, end);
}

const isNear = (a: number, b: number, { size }: Block): boolean => Math.abs(a - b) < ALIGNED * size;

/** Whether it stands at the top or in the middle of the rows from `first` to `last`. */
function isAligned(block: Block, first: Block[], last: Block[]): boolean {
  const middle = (topOf(first) + bottomOf(last)) / 2;
  return isNear(block.top, topOf(first), block) || isNear((block.top + block.bottom) / 2, middle, block);
}

const fitsRow = (block: Block, row: Block[]): boolean =>
  isAligned(block, row, row) || isNear(block.bottom, bottomOf(row), block);

/** Whether it belongs to the rows `below` as well as to its `own`. */
function reachesBelow(block: Block, own: Block[], below: Block[][]): boolean {
  const [[next], level] = [below, APART.level * block.size];
  if (!next || block.top < bottomOf(below.flat()) - level) return false;
  return block.bottom < topOf(next) + level || (!fitsRow(block, own) && block.top < topOf(own));
}

/** The farthest of the rows `above` that it is aligned with. One line alone may be so by chance. */
function firstRowAbove(block: Block, own: Block[], above: Block[][]): Block[] | undefined {
  if (block.lines.length === 1 || fitsRow(block, own)) return undefined;
  return above.findLast((row) => isAligned(block, row, own));
}
