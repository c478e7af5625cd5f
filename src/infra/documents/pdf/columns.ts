// Finds the tables among a page's lines, and puts each cell in its column, so that an empty cell stays one.

import { type Cell, type Line, overlap, type Span, type Written } from './layout.js';

/** A table goes on after this many lines of one cell, as where a cell wraps. */
const LONE_LINES = 3;
/** A page's header and footer may be drawn first. */
const MARGIN_LINES = 2;

const gapBetween = (above: Line, below: Line): number => ((above.bottom ?? above.y) - below.y) / below.size;

/** Each line's text. In a table, a cell has a tab before it for each column to its left. */
export function textsOf(lines: Line[]): Written[] {
  const texts: Written[] = lines.map(({ cells, size }) => ({
    text: cells.map(({ text }) => text).join('\t'),
    size,
    cells,
  }));
  for (let first = 0; first < lines.length; first++) {
    if ((lines[first] as Line).cells.length < 2) continue;
    let last = first;
    for (let i = first + 1; i < lines.length && i <= last + LONE_LINES + 1; i++) {
      const [line, above] = [lines[i] as Line, lines[i - 1] as Line];
      if (Math.abs(gapBetween(above, line)) > 4) break;
      if (line.cells.length > 1) last = i;
    }
    const columns = columnsOf(lines.slice(first, last + 1).filter(({ cells }) => cells.length > 1));
    const fitsLaterColumn = (line: Line, above: Line): boolean =>
      line.cells.length === 1 &&
      gapBetween(above, line) < 2.5 &&
      columns.findIndex((each) => overlap(each, line.cells[0] as Cell)) > 0;
    // A page may begin with the rest of a cell.
    const beginsLaterColumn = (line: Line, below: Line): boolean =>
      Math.abs(gapBetween(line, below)) < 4 &&
      Math.abs(line.size - below.size) < 1 &&
      columns.filter((each) => overlap(each, line.cells[0] as Cell)).length === 1 &&
      columns.findIndex(({ left }) => Math.abs(left - (line.cells[0] as Cell).left) < 1) > 0;
    while (lines[last + 1] && fitsLaterColumn(lines[last + 1] as Line, lines[last] as Line)) last++;
    let top = first;
    while (top > 0 && !texts[top - 1]?.isRow && beginsLaterColumn(lines[top - 1] as Line, lines[top] as Line)) top--;
    if (top <= MARGIN_LINES) first = top;
    for (let i = first; i <= last && last > first; i++)
      texts[i] = { ...(texts[i] as Written), text: rowText(lines[i] as Line, columns), isRow: true };
    first = last;
  }
  return texts;
}

interface Column extends Span {
  rows: Set<Line>;
}

/** The fullest rows set the columns. A cell that lies across several changes none. */
function columnsOf(rows: Line[]): Column[] {
  const columns: Column[] = [];
  for (const row of rows.toSorted((a, b) => b.cells.length - a.cells.length))
    for (const { left, right } of row.cells) {
      const [column, another] = columns.filter((each) => overlap(each, { left, right }));
      if (!column) columns.push({ left, right, rows: new Set([row]) });
      else if (!another) {
        [column.left, column.right] = [Math.min(column.left, left), Math.max(column.right, right)];
        column.rows.add(row);
      }
    }
  columns.sort((a, b) => a.left - b.left);
  // A column's name may be aligned otherwise than its cells, and not reach over them.
  const header = rows[0] as Line;
  return columns.filter(({ left, right, rows: own }, i) => {
    const name = [columns[i - 1], columns[i + 1]].find((each) => each?.rows.size === 1 && each.rows.has(header));
    if (!name || own.has(header)) return true;
    [name.left, name.right] = [Math.min(name.left, left), Math.max(name.right, right)];
    for (const row of own) name.rows.add(row);
    return false;
  });
}

function rowText({ cells }: Line, columns: Column[]): string {
  const placed: string[] = [];
  for (const cell of cells.toSorted((a, b) => a.left - b.left)) {
    const i = Math.max(
      columns.findIndex((column) => overlap(column, cell)),
      placed.length,
    );
    placed[i] = cell.text;
  }
  return Array.from(placed, (text) => text ?? '').join('\t');
}
