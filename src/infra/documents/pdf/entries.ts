// What was typed into a PDF's form, or written onto its pages.

import { addCells, type Line } from './layout.js';
import type { Box, Pdfium } from './pdfium.js';

const ANNOTATION = { note: 1, freeText: 3, widget: 20, hiddenFlag: 2 };
const FIELD = { checkbox: 2, radio: 3, choice: 4, list: 5, text: 6, passwordFlag: 1 << 13 };

export interface Entry extends Box {
  text: string;
  /** A field's own name, for where no label is beside it. */
  name: string;
}

export function entriesOf(pdfium: Pdfium, form: number, page: number, quarters: number): Entry[] {
  const { lib } = pdfium;
  return Array.from({ length: lib.FPDFPage_GetAnnotCount(page) }, (_, i) => {
    const annotation = lib.FPDFPage_GetAnnot(page, i);
    const isHidden = lib.FPDFAnnot_GetFlags(annotation) & ANNOTATION.hiddenFlag;
    const text = isHidden ? '' : entryText(pdfium, form, annotation);
    const name =
      text &&
      (pdfium.string((...out) => lib.FPDFAnnot_GetFormFieldAlternateName(form, annotation, ...out)) ||
        pdfium.string((...out) => lib.FPDFAnnot_GetFormFieldName(form, annotation, ...out)));
    lib.FPDFAnnot_GetRect(annotation, pdfium.out);
    const box = pdfium.box(quarters);
    lib.FPDFPage_CloseAnnot(annotation);
    return text ? [{ text, name, ...box }] : [];
  }).flat();
}

function entryText(pdfium: Pdfium, form: number, annotation: number): string {
  const { lib } = pdfium;
  const kind = lib.FPDFAnnot_GetSubtype(annotation);
  const own = (key: string): string => pdfium.string((...out) => lib.FPDFAnnot_GetStringValue(annotation, key, ...out));
  if (kind === ANNOTATION.freeText) return own('Contents');
  if (kind === ANNOTATION.note) return own('Contents').replace(/.+/, '[Comment: $&]');
  if (kind !== ANNOTATION.widget) return '';
  const type = lib.FPDFAnnot_GetFormFieldType(form, annotation);
  // A file that was put together from others may have fields that its form does not list.
  if (type < 0) return own('V').replace(/^Off$/, '');
  if (type === FIELD.checkbox || type === FIELD.radio)
    return (own('AS') ? own('AS') !== 'Off' : lib.FPDFAnnot_IsChecked(form, annotation)) ? '[x]' : '[ ]';
  const value = pdfium.string((...out) => lib.FPDFAnnot_GetFormFieldValue(form, annotation, ...out));
  if (type === FIELD.text) return lib.FPDFAnnot_GetFormFieldFlags(form, annotation) & FIELD.passwordFlag ? '' : value;
  if (type !== FIELD.choice && type !== FIELD.list) return '';
  const chosen = Array.from({ length: lib.FPDFAnnot_GetOptionCount(form, annotation) }, (_, i) => i)
    .filter((i) => lib.FPDFAnnot_IsOptionSelected(form, annotation, i))
    .map((i) => pdfium.string((...out) => lib.FPDFAnnot_GetOptionLabel(form, annotation, i, ...out)));
  return chosen.join(', ') || value;
}

export const baselineOf = ({ top, bottom }: Entry): number => Math.max(bottom + (top - bottom) / 4, top - 14);

/** Puts it in the line that it is beside, or else in one of its own, with the field's name. */
export function addEntry(entry: Entry, lines: Line[]): void {
  const y = baselineOf(entry);
  const { name, top, bottom, ...cell } = { ...entry, y, size: 0 };
  const [beside] = lines
    .filter((line) => Math.abs(line.y - y) < 0.7 * line.size)
    .sort((a, b) => Math.abs(a.y - y) - Math.abs(b.y - y));
  const above = lines.reduce((best, line, i) => (line.y > y && line.y <= (lines[best]?.y ?? line.y) ? i : best), -1);
  if (beside) addCells(beside, [cell]);
  else
    lines.splice(above + 1, 0, { cells: [{ ...cell, text: name ? `${name}: ${cell.text}` : cell.text }], y, size: 0 });
}
