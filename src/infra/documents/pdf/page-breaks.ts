// A table's row that the end of a page has cut in two. A cell goes on where its sentence does, or where its last line is full.

import { CONTINUED, MARGIN_CHARACTERS } from '../reading.js';
import { CELL_BREAK, FIGURE, goesOn, type IsRepeated, type Written } from './layout.js';

const NAME_CHARACTERS = 80;
/** A cell of no more characters is not taken to wrap. */
const SHORT_CELL = 20;
/** A line is full if the next word would take it past this share of its column's longest, in characters. */
const FULL = 0.85;

/** The last row of a page. */
interface Begun {
  row: Written;
  cells: string[];
  /** For each column, the characters of its longest line that wraps, or infinity. */
  widths: number[];
}

export function repeatsOf(page: Written[]): IsRepeated {
  const bare = (text: string): string => text.replace(/\s/g, '');
  const texts = new Set(page.map(({ text }) => bare(text)));
  return (text) => texts.has(bare(text));
}

const isNewRow = ({ isRow, text }: Written, isRepeated: IsRepeated): boolean => isRow === true && !isRepeated(text);

const isMargin = (lines: Written[]): boolean =>
  lines.reduce((sum, { text, isRow }) => sum + (isRow ? 0 : text.length), 0) < MARGIN_CHARACTERS;

/** If a page begins with the rest of the last row of the page `before`, that gets the row's first cell again. */
export function withRowContinued(lines: Written[], before: Written[]): Written[] {
  const begun = begunIn(before);
  if (!begun) return lines;
  const isRepeated = repeatsOf(before);
  const joined = withFirstCellContinued(lines, begun, isRepeated);
  if (joined) return joined;
  const at = lines.findIndex((line) => isNewRow(line, isRepeated));
  const row = lines[at];
  if (!row || !isMargin(lines.slice(0, at))) return lines;
  const cells = row.text.split('\t');
  if (isRestOf(begun, cells, lines[at - 1]?.isRow ?? false)) return lines.with(at, continued(begun, row.text));
  return lines.toSpliced(at, 1, ...partedFromRest(begun, row));
}

/** The rest of a first cell has nothing beside it, and comes before any new row. */
function withFirstCellContinued(lines: Written[], begun: Begun, isRepeated: IsRepeated): Written[] | undefined {
  const isRest = (line: Written): boolean => !isRepeated(line.text) && isInFirstColumn(line, begun.row);
  const from = lines.findIndex(isRest);
  if (from < 0 || !isMargin(lines.slice(0, from)) || lines.slice(0, from).some((line) => isNewRow(line, isRepeated)))
    return undefined;
  const followsOn = (above: Written, { text }: Written): boolean =>
    /^\p{Ll}/u.test(text) || wraps(above.text, text, begun.widths[0]);
  const end = lines.findIndex((line, i) => i > from && !(isRest(line) && followsOn(lines[i - 1] as Written, line)));
  const rest = lines.slice(from, end < 0 ? undefined : end);
  const text = rest.map((line) => line.text).join(CELL_BREAK);
  // One line alone may be a heading or the page's number, unless the table's header is above it.
  const isInTable = rest.length > 1 || lines[from - 1]?.cells?.length === begun.cells.length;
  if (!sentenceGoesOn(begun, 0, text) && !(isInTable && isCutOff(begun, 0, text))) return undefined;
  return lines.toSpliced(from, rest.length, continued(begun, `${text}\t`));
}

function begunIn(page: Written[]): Begun | undefined {
  const last = page.findLastIndex(({ isRow, text }) => isRow && /^[^\t]+\t/.test(text));
  const row = page[last];
  if (!row || !isMargin(page.slice(last))) return undefined;
  const cells = row.text.split('\t');
  const rows = page
    .filter(({ isRow }) => isRow)
    .map(({ text }) => (text.split(CONTINUED).at(-1) as string).split('\t'));
  const widths = cells.map((_, i) => {
    const wrapped = rows.flatMap((each) => each[i]?.split(CELL_BREAK).slice(0, -1) ?? []);
    return wrapped.reduce((most, { length }) => Math.max(most, length), 0) || Number.POSITIVE_INFINITY;
  });
  return { row, cells, widths };
}

function continued({ row, cells: [first = ''] }: Begun, text: string): Written {
  const name = (first.split(CONTINUED)[0] as string).slice(0, NAME_CHARACTERS).toWellFormed();
  return { ...row, text: `${name}${CONTINUED}${text.replace(/^(?!\t)/, ' ')}` };
}

function isInFirstColumn({ cells = [], size }: Written, row: Written): boolean {
  const [[cell, another], [first, second]] = [cells, row.cells ?? []];
  if (!cell || another || !first || !second) return false;
  return (
    Math.abs(size - row.size) < 1 &&
    cell.left < first.right &&
    cell.left > first.left - size &&
    cell.right < second.left
  );
}

function sentenceGoesOn({ cells }: Begun, column: number, below: string): boolean {
  const above = cells[column] ?? '';
  return above.length > SHORT_CELL && goesOn(above, below);
}

/** Whether `line` ends in no full stop, and had no room for the first word of `next`. */
function wraps(line: string, next: string, width = Number.POSITIVE_INFINITY): boolean {
  const word = /^[\p{LC}\d]*./u.exec(next)?.[0] ?? '';
  return /[^.:!?。]$/.test(line) && `${line} ${word}`.length > FULL * width;
}

function isCutOff({ cells, widths }: Begun, column: number, below: string): boolean {
  return wraps(cells[column]?.split(CELL_BREAK).at(-1) ?? '', below, widths[column]);
}

function isRestOf(begun: Begun, cells: string[], followsHeader: boolean): boolean {
  const filled = [...cells.keys()].filter((i) => cells[i]);
  const goingOn = filled.filter((i) => sentenceGoesOn(begun, i, cells[i] as string));
  // A new table's header may have an empty corner too.
  if (!cells[0]) return followsHeader || filled.length === 1 || goingOn.length > 0;
  if (2 * goingOn.length > filled.length) return true;
  // A full line may be chance, so it takes a second sign: a sentence that goes on, or a cell that has ended.
  const mayGoOn = filled.every((i) => goingOn.includes(i) || isCutOff(begun, i, cells[i] as string));
  return mayGoOn && (goingOn.length > 0 || begun.cells.some((cell, i) => cell && !cells[i]));
}

/** Where rows have no room between them, the rest of a first cell runs into the next row's. It ends with a line that is not full. */
function partedFromRest(begun: Begun, row: Written): Written[] {
  const [first = '', ...others] = row.text.split('\t');
  if (!sentenceGoesOn(begun, 0, first) || !isCutOff(begun, 0, first)) return [row];
  const lines = first.split(CELL_BREAK);
  const capitals = [...lines.keys()].filter((i) => /^\p{Lu}/u.test(lines[i] as string));
  const above = (i: number): string => lines[i - 1] as string;
  // A second figure in one column shows that there is a next row, though every line is full.
  const hasNextRow = others.some((cell, i) => FIGURE.test(cell) && FIGURE.test(begun.cells[i + 1] ?? ''));
  const next =
    capitals.find((i) => !wraps(above(i), lines[i] as string, begun.widths[0])) ??
    (hasNextRow ? capitals.toSorted((a, b) => above(a).length - above(b).length)[0] : undefined);
  if (next === undefined) return [hasNextRow ? row : continued(begun, row.text)];
  return [
    continued(begun, `${lines.slice(0, next).join(CELL_BREAK)}\t`),
    { ...row, text: [lines.slice(next).join(CELL_BREAK), ...others].join('\t') },
  ];
}
