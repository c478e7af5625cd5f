// What the steps from a page's words to its text pass to each other.

export interface Span {
  left: number;
  right: number;
}

/** Text without a wide gap in it. `y` is its baseline, and grows up the page. `size` is its font's. */
export interface Cell extends Span {
  text: string;
  y: number;
  size: number;
}

export interface Line {
  cells: Cell[];
  y: number;
  /** The last baseline of a row whose cells wrap. */
  bottom?: number;
  size: number;
}

/** A line as it will be written. */
export interface Written {
  text: string;
  /** 0 for what can be no heading. */
  size: number;
  /** It is in a table, and has a tab for each column. */
  isRow?: boolean;
  cells?: Cell[];
}

/** Whether the page before has that text as a line too, as with a table's header. */
export type IsRepeated = (text: string) => boolean;

/** Stands between the lines of a cell, until `withWordsWhole` joins them. */
export const CELL_BREAK = '\v';

/** A number, a sum or a date that is whole. */
export const FIGURE: RegExp = /^[^\p{L}\d]*\d[^\p{L}]*(?<![-/])$/u;
export const RIGHT_TO_LEFT: RegExp = /[\p{Script=Arabic}\p{Script=Hebrew}]/u;

export const overlap = (a: Span, b: Span): boolean => a.left < b.right && b.left < a.right;

/** Whether `below` reads as the rest of what `above` begins. */
export const goesOn = (above = '', below = ''): boolean => /^\p{Lu}/u.test(above) && /^\p{Ll}/u.test(below);

export function addCells(line: Line, cells: Cell[]): void {
  line.cells = [...line.cells, ...cells].sort((a, b) => a.left - b.left);
}
