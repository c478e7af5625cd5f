// Lines stay in the order in which the file draws them, which keeps the columns of prose apart, except where that order
// takes a table or a form apart.

import { addCells, type Line, overlap } from './layout.js';

/** Lines that are longer than this on average, and at least this many, are a column of prose. */
const PROSE = { characters: 25, lines: 5 };
/** How far back a line is sought that another may be level with. */
const MOST_LINES = 200;

/** Where the file goes back up the page for the next cell or column of a table, that joins the row that it is beside. */
export function withLevelLinesJoined(lines: Line[]): Line[] {
  const runs: Line[][] = [];
  for (const [i, line] of lines.entries()) {
    const before = lines[i - 1];
    if (before && line.y < before.y + line.size / 2) runs.at(-1)?.push(line);
    else runs.push([line]);
  }
  const kept: Line[] = [];
  let rows: Line[] = [];
  for (const run of runs) {
    const bottom = rows.reduce((least, { y }) => Math.min(least, y), Number.POSITIVE_INFINITY);
    const beside = run.filter(({ y, size }) => y > bottom - size / 2);
    const characters = beside.reduce((sum, { cells }) => sum + Math.max(...cells.map(({ text }) => text.length)), 0);
    if (beside.length >= PROSE.lines && characters > PROSE.characters * beside.length) rows = [];
    const own = run.filter((line) => {
      const row = rows.findLast(({ y }) => Math.abs(y - line.y) < line.size / 3);
      if (!row || row.cells.some((cell) => line.cells.some((other) => overlap(cell, other)))) return true;
      addCells(row, line.cells);
      return false;
    });
    rows = [...rows, ...own].slice(-MOST_LINES);
    for (const line of own) kept.push(line);
  }
  return kept;
}
