// Makes one line of a table's row whose cells wrap.

import { type Column, isFigure, type Piece, piecesOf, type Row, rowsAsDrawn, textOf } from './drawn-rows.js';
import { type Cell, type IsRepeated, type Line, overlap } from './layout.js';
import { tablesOf, withPartsJoined } from './row-parts.js';

/** Columns of which one has this many lines, and each this many characters, are a page's and not a row's. */
const PROSE = { lines: 20, characters: 100 };

/** A row stays in its lines if one of the heights `filled` is in it, since what a form has there belongs to one line. */
export function withRowsWhole(lines: Line[], filled: number[], isRepeated: IsRepeated): Line[] {
  const all = piecesOf(lines);
  const joined = new Map<Cell, Line | undefined>();
  for (const row of tablesOf(rowsAsDrawn(all)).flatMap((table) => withPartsJoined(table, isRepeated))) {
    const { pieces, columns, top, bottom, size } = row;
    if (!wraps(row) || hasOthersIn(row, all) || filled.some((y) => y < top + size && y > bottom - size)) continue;
    const cells = columns.map(({ left, right, pieces }) => ({ left, right, y: top, size, text: textOf(pieces) }));
    for (const [i, { cell }] of pieces.entries())
      joined.set(cell, i === 0 ? { cells, y: top, bottom, size } : undefined);
  }
  return lines.flatMap((line) => {
    const cells = line.cells.filter((cell) => !joined.has(cell));
    return [...(cells.length > 0 ? [{ ...line, cells }] : []), ...line.cells.flatMap((cell) => joined.get(cell) ?? [])];
  });
}

/** Whether other text lies within the row, as where a file draws its table column by column. */
function hasOthersIn({ pieces, columns, top, bottom, size }: Row, all: Piece[]): boolean {
  const span = { left: (columns[0] as Column).left, right: (columns.at(-1) as Column).right };
  const inside = all.filter(({ cell }) => cell.y < top + size / 2 && cell.y > bottom - size / 2 && overlap(cell, span));
  return inside.length > pieces.length;
}

/** Whether it is a row with a cell of several lines. False for columns of prose, and for lists side by side, whose lines belong together across them. */
function wraps({ columns }: Row): boolean {
  const cells = columns.map(({ pieces }) => pieces);
  const [first = [], ...others] = cells;
  const tallest = Math.max(...cells.map(({ length }) => length));
  const isProse = tallest >= PROSE.lines && cells.every((pieces) => textOf(pieces).length > PROSE.characters);
  const areLists =
    first.length > 1 &&
    (others.some((pieces) => pieces.filter(isFigure).length > 1) ||
      cells.every(
        (pieces) => pieces.length === tallest && !pieces.slice(1).some(({ cell }) => /^\p{Ll}/u.test(cell.text)),
      ));
  return others.length > 0 && tallest > 1 && !isProse && !areLists;
}
