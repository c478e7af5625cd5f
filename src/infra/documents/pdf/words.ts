// From a page's characters to its words, in lines as the file draws them.

import { linesFrom, type Word, type WordLine } from './cells.js';
import type { Line } from './layout.js';
import type { Pdfium } from './pdfium.js';

/** The lines that run in one direction, and how many characters run in each. */
export function linesOf(pdfium: Pdfium, page: number, quarters: number): { lines: Line[]; characters: number[] } {
  const { lib, out } = pdfium;
  lib.FPDFPage_SetRotation(page, quarters);
  const text = lib.FPDFText_LoadPage(page);
  const lines: WordLine[] = [];
  const characters: number[] = [];
  let run = { object: 0, quarters: 0, size: 0 };
  let word: Word | undefined;
  // PDFium adds a space where it sees a gap. Some files have no others.
  let [hasOwnSpaces, followsOwnSpace] = [false, false];
  for (let i = 0, count = lib.FPDFText_CountChars(text); i < count; i++) {
    const code = lib.FPDFText_GetUnicode(text, i);
    // PDFium has codes of its own for a hyphen at the end of a line.
    const endsLine = code === 2 || code === 0xfffe;
    const character = endsLine ? '-' : String.fromCodePoint(Math.min(code || 0xfffd, 0x10ffff));
    if (/\s/.test(character)) {
      word = undefined;
      if (lib.FPDFText_IsGenerated(text, i) === 0) [hasOwnSpaces, followsOwnSpace] = [true, true];
      continue;
    }
    const object = lib.FPDFText_GetTextObject(text, i);
    const beginsRun = object !== run.object;
    if (beginsRun && lib.FPDFText_GetMatrix(text, i, out)) {
      const angle = Math.atan2(pdfium.float(1), pdfium.float(0));
      const scale = Math.hypot(pdfium.float(2), pdfium.float(3));
      const size = Math.abs(scale * lib.FPDFText_GetFontSize(text, i)) || 1;
      run = { object, quarters: (Math.round(angle / (Math.PI / 2)) + 4) % 4, size };
    }
    characters[run.quarters] = (characters[run.quarters] ?? 0) + 1;
    if (run.quarters !== quarters) continue;
    lib.FPDFText_GetLooseCharBox(text, i, out);
    const { left, right, top, bottom } = pdfium.box(quarters);
    // Some fonts state a size of 1, and draw their letters larger.
    const size = Math.max(run.size, (top - bottom) / 2);
    // Only a new word may begin a line, so Japanese that runs down the page stays together.
    if (!word || Math.max(left - word.right, word.left - right) > size) {
      lib.FPDFText_GetCharOrigin(text, i, out, out + 8);
      const [, y] = pdfium.point(quarters);
      word = { text: '', left, right, y, size, isApart: hasOwnSpaces && !followsOwnSpace, beginsRun };
      addWord(lines, word);
    }
    word.text += character;
    word.left = Math.min(word.left, left);
    word.right = Math.max(word.right, right);
    followsOwnSpace = false;
    if (endsLine) word = undefined;
  }
  lib.FPDFText_ClosePage(text);
  return { lines: linesFrom(lines), characters };
}

function addWord(lines: WordLine[], word: Word): void {
  const [line, { y, size }] = [lines.at(-1), word];
  const larger = Math.max(size, line?.size ?? 0);
  // Two lines of a cell may both be near the one line of the cell before it.
  if (!line || Math.abs(y - line.y) > 0.6 * larger || (line.words.at(-1) as Word).y - y > 0.9 * larger)
    lines.push({ words: [word], y, size });
  else {
    line.words.push(word);
    line.size = Math.max(line.size, size);
  }
}
