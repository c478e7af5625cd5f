// A PDF as PDFium reads it. The process ends after one question, so only what grows by the page is freed.

import { NEEDS_PASSWORD, type Picture, Refusal } from '../reading.js';
import { type Entry, entriesOf } from './entries.js';
import type { Line } from './layout.js';
import { Pdfium } from './pdfium.js';
import { linesOf } from './words.js';

const PASSWORD_ERROR = 4;
const FORM_IN_XFA = 2;
const OBJECT = { image: 3, group: 5 };
const RENDER = { annotations: 1, rgba: 16 };
const PICTURE_PIXELS = 1600;

export interface Page {
  /** For each direction that text runs in, the fullest first. */
  directions: Line[][];
  /** In the coordinates of the first direction. */
  entries: Entry[];
  isBlank: boolean;
  /** The share of it that pictures cover. */
  pictured: number;
}

export class PdfFile {
  readonly pages: number;
  /** Its pages only say that another viewer is needed. */
  readonly isXfa: boolean;
  private readonly document: number;
  private readonly form: number;

  static async open(bytes: Uint8Array): Promise<PdfFile> {
    return new PdfFile(await Pdfium.load(), bytes);
  }

  private constructor(
    private readonly pdfium: Pdfium,
    bytes: Uint8Array,
  ) {
    const { lib } = pdfium;
    this.document = lib.FPDF_LoadMemDocument(pdfium.store(bytes), bytes.length, '');
    if (!this.document)
      throw lib.FPDF_GetLastError() === PASSWORD_ERROR ? new Refusal(NEEDS_PASSWORD) : new Error('it is damaged');
    this.form = lib.PDFiumExt_InitFormFillEnvironment(this.document, lib.PDFiumExt_OpenFormFillInfo());
    this.pages = lib.FPDF_GetPageCount(this.document);
    this.isXfa = lib.FPDF_GetFormType(this.document) === FORM_IN_XFA;
  }

  /** Undefined if the page is damaged. */
  read(index: number): Page | undefined {
    const { pdfium } = this;
    const { lib } = pdfium;
    const page = lib.FPDF_LoadPage(this.document, index);
    if (!page) return undefined;
    // PDFium orders text as the page is shown, so each direction is read with the page turned to it.
    const upright = linesOf(pdfium, page, 0);
    const directions = [0, 1, 2, 3]
      .filter((quarters) => upright.characters[quarters])
      .sort((a, b) => (upright.characters[b] ?? 0) - (upright.characters[a] ?? 0));
    const read = {
      directions: directions.map((quarters) => (quarters === 0 ? upright : linesOf(pdfium, page, quarters)).lines),
      entries: entriesOf(pdfium, this.form, page, directions[0] ?? 0),
      isBlank: lib.FPDFPage_CountObjects(page) === 0,
      pictured: this.picturedShare(page),
    };
    lib.FPDF_ClosePage(page);
    return read;
  }

  picture(index: number): Picture {
    const { pdfium, form } = this;
    const { lib } = pdfium;
    const page = lib.FPDF_LoadPage(this.document, index);
    if (!page) throw new Error('that page is damaged');
    const points = [lib.FPDF_GetPageWidthF(page), lib.FPDF_GetPageHeightF(page)];
    const [width = 1, height = 1] = points.map((side) => Math.ceil((side / Math.max(...points)) * PICTURE_PIXELS) || 1);
    const bitmap = lib.FPDFBitmap_Create(width, height, 1);
    lib.FPDFBitmap_FillRect(bitmap, 0, 0, width, height, 0xffffffff);
    lib.FORM_OnAfterLoadPage(page, form);
    lib.FPDF_RenderPageBitmap(bitmap, page, 0, 0, width, height, 0, RENDER.annotations | RENDER.rgba);
    lib.FPDF_FFLDraw(form, bitmap, page, 0, 0, width, height, 0, RENDER.annotations | RENDER.rgba);
    const at = lib.FPDFBitmap_GetBuffer(bitmap);
    return { pixels: pdfium.bytesAt(at, 4 * width * height), width, height };
  }

  private picturedShare(page: number): number {
    const { lib, out } = this.pdfium;
    const hasPicture = (object: number, depth = 0): boolean => {
      const type = lib.FPDFPageObj_GetType(object);
      if (type !== OBJECT.group || depth > 5) return type === OBJECT.image;
      for (let i = lib.FPDFFormObj_CountObjects(object) - 1; i >= 0; i--)
        if (hasPicture(lib.FPDFFormObj_GetObject(object, i), depth + 1)) return true;
      return false;
    };
    let area = 0;
    for (let i = lib.FPDFPage_CountObjects(page) - 1; i >= 0; i--) {
      const object = lib.FPDFPage_GetObject(page, i);
      if (!hasPicture(object) || !lib.FPDFPageObj_GetBounds(object, out, out + 4, out + 8, out + 12)) continue;
      const { left, right, top, bottom } = this.pdfium.box(0);
      area += (right - left) * (top - bottom);
    }
    return area / (lib.FPDF_GetPageWidthF(page) * lib.FPDF_GetPageHeightF(page));
  }
}
