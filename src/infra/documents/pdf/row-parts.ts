// Where the order of drawing does not show which lines are one row, the spacing and the words decide.

import {
  APART,
  type Column,
  hasColumns,
  isFigure,
  MOST_LINES,
  type Piece,
  type Row,
  rowOf,
  textOf,
} from './drawn-rows.js';
import { type Cell, goesOn, type IsRepeated, overlap, RIGHT_TO_LEFT } from './layout.js';

const gapBetween = (above: Row, below: Row): number => (above.bottom - below.top) / below.size;
const isAcross = (row: Row, columns: Column[]): boolean =>
  !hasColumns(row) && columns.filter((each) => overlap(each, row.columns[0] as Column)).length > 1;

/** Rows that follow each other down the page, with no line across their columns. */
export function tablesOf(rows: Row[]): Row[][] {
  const tables: Row[][] = [];
  let columns: Column[] = [];
  for (const [i, row] of rows.entries()) {
    const gap = i > 0 ? gapBetween(rows[i - 1] as Row, row) : 0;
    if (gap <= 0 || gap > APART.table || isAcross(row, columns)) {
      tables.push([]);
      columns = [];
    }
    tables.at(-1)?.push(row);
    if (hasColumns(row)) columns = row.columns;
  }
  return tables.filter((table) => table.filter(hasColumns).length > 1);
}

/** For each row, whether it is nearer to the one above than the table's rows are to each other. */
function nearnessIn(table: Row[], isFull: (row: Row) => boolean): boolean[] {
  const gaps = table.map((row, i) => (i > 0 ? gapBetween(table[i - 1] as Row, row) : Number.POSITIVE_INFINITY));
  const full = table.flatMap((row, i) => (isFull(row) ? [i] : []));
  // Between two full rows, the widest gap is where one ends.
  const spans = full.slice(1).map((last, i) => gaps.slice((full[i] as number) + 1, last + 1));
  const widest = spans.map((span) => span.reduce((most, gap) => Math.max(most, gap)));
  const usual = widest.toSorted((a, b) => a - b)[Math.floor(widest.length / 2)] ?? 0;
  const least = gaps.filter((gap) => gap > APART.level).reduce((a, b) => Math.min(a, b));
  let span = -1;
  return gaps.map((gap, i) => {
    if (full[span + 1] === i - 1) span++;
    return span >= 0 && gap < Math.min(APART.paragraph, 1.1 * least, 0.95 * Math.min(usual, widest[span] ?? usual));
  });
}

/**
 * For each part, whether its place ties it to the one above. A line by itself in the first column may be a subheading, so it
 * has to be long: nearly as the column's longest if the part is near, and else as one whose sentence goes on below.
 */
function tiesIn(table: Row[], isNear: boolean[]): boolean[] {
  const first = table.findIndex(hasColumns);
  const { columns } = table[first] as Row;
  const widthOf = ({ left, right }: Column | Cell): number => right - left;
  const widest = table.filter(hasColumns).reduce((most, row) => Math.max(most, widthOf(row.columns[0] as Column)), 0);
  const followsProse = table.slice(0, first).some((row) => isAcross(row, columns));
  const lone = table.map((row, i) => {
    const above = table[i - 1];
    if (!above || hasColumns(above) || !overlap(above.columns[0] as Column, columns[0] as Column)) return undefined;
    const [{ cell }, next] = [above.pieces[0] as Piece, row.pieces[0] as Piece];
    const mayWrap = next.isBeneath && gapBetween(above, row) < APART.paragraph && !(followsProse && i <= first);
    return { width: widthOf(cell), mayWrap, wraps: mayWrap && goesOn(cell.text, next.cell.text) };
  });
  const shortest = lone.reduce(
    (least, each) => (each?.wraps ? Math.min(least, each.width) : least),
    Number.POSITIVE_INFINITY,
  );
  return isNear.map((near, i) => {
    const above = lone[i];
    if (!above) return near;
    return (near && above.width > 0.6 * widest) || (above.mayWrap && above.width > 0.85 * shortest);
  });
}

/** Adds to each row the lines above and below it that are the rest of its cells. */
export function withPartsJoined(table: Row[], isRepeated: IsRepeated): Row[] {
  const most = table.reduce((count, { columns }) => Math.max(count, columns.length), 0);
  const isFull = (row: Row): boolean => hasColumns(row) && (row.columns.length === most || row.pieces.some(isFigure));
  const ties = tiesIn(table, nearnessIn(table, isFull));
  const rows: { row: Row; isTied: boolean }[] = [];
  /** It begins a sentence that goes on in the row below. */
  const beginsRow = (at: number): boolean => {
    let i = at;
    while (!ties[at] && ties[i + 1] && !hasColumns(table[i] as Row)) i++;
    const { cell } = (table[at] as Row).pieces[0] as Piece;
    const next = (table[i] as Row).pieces.find((piece) => overlap(piece.cell, cell));
    return i > at && isFull(table[i] as Row) && goesOn(cell.text, next?.cell.text);
  };
  const isHeader = (row: Row): boolean =>
    row === rows.find((each) => hasColumns(each.row))?.row &&
    isRepeated(row.columns.map(({ pieces }) => textOf(pieces)).join(''));
  for (const [i, part] of table.entries()) {
    let last = { row: part, isTied: ties[i] as boolean };
    for (let above = rows.at(-1); above && !beginsRow(i); above = rows.at(-1)) {
      const row = isFull(above.row) && isFull(last.row) ? undefined : asOne(above.row, last.row, last.isTied);
      if (!row || isHeader(above.row)) break;
      last = { row, isTied: above.isTied };
      rows.pop();
    }
    rows.push(last);
  }
  return rows.map(({ row }) => row);
}

/** Undefined if they are two rows. `isTied`: their place says that they are one. */
function asOne(above: Row, below: Row, isTied: boolean): Row | undefined {
  if (above.pieces.length + below.pieces.length > MOST_LINES) return undefined;
  const row = rowOf([...above.pieces, ...below.pieces]);
  if (row.columns.length < Math.max(above.columns.length, below.columns.length, 2)) return undefined;
  const shared = row.columns
    .map(({ pieces }) => [above, below].map((part) => pieces.filter((piece) => part.pieces.includes(piece))))
    .flatMap(([upper = [], lower = []]) => (upper[0] && lower[0] ? [{ upper, next: lower[0] }] : []));
  if (shared.length === 0 || shared.some(({ upper, next }) => isFigure(upper.at(-1)) && isFigure(next)))
    return undefined;
  const [first, last] = [below.pieces[0] as Piece, above.pieces.at(-1) as Piece];
  const isInFirstColumn = row.columns.at(RIGHT_TO_LEFT.test(first.cell.text) ? -1 : 0)?.pieces.includes(first);
  const isAlike = Math.abs(first.cell.size - last.cell.size) < 1;
  const isLastCell = !hasColumns(below) && first.isBeneath && isAlike && !isInFirstColumn && !isFigure(last);
  const isOneSentence =
    gapBetween(above, below) < APART.paragraph &&
    shared.every(({ upper, next }) => goesOn(upper[0]?.cell.text, next.cell.text));
  return isTied || isLastCell || isOneSentence ? row : undefined;
}
