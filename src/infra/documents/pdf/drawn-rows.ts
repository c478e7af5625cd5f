// Most files draw a table's row cell by cell. So where a file goes back up the page for a cell beside the last, both are in one row.

import { CELL_BREAK, type Cell, FIGURE, type Line, overlap, type Span } from './layout.js';

/** Distances between baselines, as shares of the font's size: at most so far side by side, in a paragraph, in a cell and in a table. */
export const APART = { level: 0.9, paragraph: 1.65, cell: 2.6, table: 4 };
/** No row has more lines in all its cells. */
export const MOST_LINES = 200;

/** One line of a cell. */
export interface Piece {
  cell: Cell;
  /** It is drawn straight after the piece above it. */
  isBeneath: boolean;
  /** The baseline of the last piece that follows on in that way. */
  reach: number;
}

export interface Column extends Span {
  pieces: Piece[];
}

/** A row, or so far only a part of one. */
export interface Row {
  /** In the order in which they are drawn. */
  pieces: Piece[];
  columns: Column[];
  top: number;
  bottom: number;
  size: number;
}

export const hasColumns = ({ columns }: Row): boolean => columns.length > 1;
export const textOf = (pieces: Piece[]): string => pieces.map(({ cell }) => cell.text).join(CELL_BREAK);
export const isFigure = (piece?: Piece): boolean => FIGURE.test(piece?.cell.text ?? '');

export function piecesOf(lines: Line[]): Piece[] {
  const pieces = lines.flatMap(({ cells }) => cells.map((cell) => ({ cell, isBeneath: false, reach: cell.y })));
  for (let i = pieces.length - 1; i > 0; i--) {
    const [above, piece] = [pieces[i - 1] as Piece, pieces[i] as Piece];
    const apart = (above.cell.y - piece.cell.y) / piece.cell.size;
    piece.isBeneath = apart > APART.level && apart < APART.cell && overlap(above.cell, piece.cell);
    if (piece.isBeneath) above.reach = piece.reach;
  }
  return pieces;
}

export function rowOf(pieces: Piece[]): Row {
  const columns: Column[] = [];
  for (const { cell } of pieces.toSorted((a, b) => a.cell.left - b.cell.left)) {
    const last = columns.at(-1);
    if (last && cell.left < last.right) last.right = Math.max(last.right, cell.right);
    else columns.push({ left: cell.left, right: cell.right, pieces: [] });
  }
  for (const piece of pieces) columns.findLast(({ left }) => left <= piece.cell.left)?.pieces.push(piece);
  const heights = pieces.map(({ cell }) => cell.y);
  const size = Math.max(...pieces.map(({ cell }) => cell.size));
  return { pieces, columns, top: Math.max(...heights), bottom: Math.min(...heights), size };
}

/** The pieces that the order of drawing shows to be in one row. */
export function rowsAsDrawn(pieces: Piece[]): Row[] {
  const rows: Row[] = [];
  for (const piece of pieces) {
    const { cell, isBeneath, reach } = piece;
    const isLevel = ({ top, bottom }: Row): boolean =>
      cell.y > bottom - APART.level * cell.size && reach < top + APART.level * cell.size;
    let from = rows.length;
    for (let i = rows.length - 1, count = 0; i >= 0; i--) {
      const row = rows[i] as Row;
      count += row.pieces.length;
      const over = row.columns.filter((column) => overlap(column, cell));
      if (count >= MOST_LINES || over.length > (isBeneath ? 1 : 0)) break;
      if (isLevel(row)) from = i;
      if (isBeneath || !row.pieces[0]?.isBeneath) break;
    }
    rows.push(rowOf([...rows.splice(from).flatMap((row) => row.pieces), piece]));
  }
  return rows;
}
