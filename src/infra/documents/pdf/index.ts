// A PDF stores where its characters stand, and no lines, tables or headings. `writtenLines` has the steps that work them out.

import { MAX_CHARACTERS, MOSTLY_PICTURE, NO_TEXT, type Picture, Refusal, type Text } from '../reading.js';
import { textsOf } from './columns.js';
import { addEntry, baselineOf } from './entries.js';
import { type Page, PdfFile } from './file.js';
import { headingMarker } from './headings.js';
import { withWordsWhole } from './hyphens.js';
import type { Written } from './layout.js';
import { withLevelLinesJoined } from './level-lines.js';
import { withMergedCellsPlaced } from './merged-cells.js';
import { repeatsOf, withRowContinued } from './page-breaks.js';
import { withRowsWhole } from './rows.js';

/** A scan may have been stamped with a line or two of real text. */
const STAMP_CHARACTERS = 100;
const MOST_RANGES = 30;

/** A PDF's text by page. It stops at the first page past `MAX_CHARACTERS`. */
export async function pdfText(bytes: Uint8Array): Promise<Text> {
  const file = await PdfFile.open(bytes);
  if (file.isXfa) throw new Refusal('is an XFA form, which only Adobe Reader shows. Print it to a new PDF from there');
  const [pages, scans]: [Written[][], number[]] = [[], []];
  for (let i = 0, total = 0; i < file.pages && total <= MAX_CHARACTERS; i++) {
    const page = file.read(i);
    const all = page ? writtenLines(page, pages.at(-1) ?? []) : [];
    const text = all.map((line) => line.text).join('\n');
    // A font without a table of its letters gives codes that are none.
    const isLegible = text.replace(/[\p{Co}\ufffd]|[^\P{Cc}\s]/gu, '').length > text.length / 2;
    const isScan = isLegible ? text.length < STAMP_CHARACTERS && (page?.pictured ?? 0) > 0.7 : !page?.isBlank;
    if (isScan) scans.push(i + 1);
    const note = isScan ? [{ text: isLegible ? MOSTLY_PICTURE : NO_TEXT, size: 0 }] : [];
    pages.push([...(isLegible ? all : []), ...note]);
    total += text.length + 20;
  }
  const marked = headingMarker(pages.flat());
  const text = pages.map((lines, i) => `--- Page ${i + 1} ---\n${marked(lines)}`).join('');
  const which = scans.length === 1 ? `Page ${scans[0]} has` : `Pages ${rangesOf(scans)} have`;
  return {
    text: withWordsWhole(
      text.replace(/[\ufb00-\ufb06]/g, (ligature) => ligature.normalize('NFKC')).replace(/[^\P{Cc}\s]/gu, ''),
    ),
    ...(scans.length > 0 && { hasScans: true, unread: `${which} little or no text that can be read, as with a scan.` }),
  };
}

export async function pdfPicture(bytes: Uint8Array, page: number): Promise<Picture> {
  const file = await PdfFile.open(bytes);
  if (page > file.pages) throw new Refusal(`has only ${file.pages === 1 ? 'one page' : `${file.pages} pages`}`);
  return file.picture(page - 1);
}

/** `before` is the page before, whose last table may go on. */
function writtenLines({ directions, entries }: Page, before: Written[]): Written[] {
  const isRepeated = repeatsOf(before);
  const [main = [], ...others] = directions.map((drawn, i) => {
    const filled = i === 0 ? entries.map(baselineOf) : [];
    return withLevelLinesJoined(withRowsWhole(withMergedCellsPlaced(drawn), filled, isRepeated));
  });
  for (const entry of entries.toSorted((a, b) => b.top - a.top)) addEntry(entry, main);
  const turned = others.flatMap(textsOf).map((written) => ({ ...written, size: 0 }));
  return withRowContinued([...textsOf(main), ...turned], before);
}

/** As in `2-4, 9`. */
function rangesOf(numbers: number[]): string {
  const ranges: [number, number][] = [];
  for (const n of numbers) {
    const last = ranges.at(-1);
    if (last?.[1] === n - 1) last[1] = n;
    else ranges.push([n, n]);
  }
  const shown = ranges.slice(0, MOST_RANGES).map(([from, to]) => (from === to ? from : `${from}-${to}`));
  return shown.join(', ') + (ranges.length > MOST_RANGES ? ' and others' : '');
}
