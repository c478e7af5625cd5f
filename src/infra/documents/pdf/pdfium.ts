// PDFium in WebAssembly, and the memory through which it answers.

import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { init, type WrappedPdfiumModule } from '@embedpdf/pdfium';
import type { Span } from './layout.js';

const ANSWER_BYTES = 2 ** 17;

export interface Box extends Span {
  top: number;
  bottom: number;
}

/** A point as it lies once the page has been turned clockwise by that many quarters. */
function turned(x: number, y: number, quarters: number): [number, number] {
  return quarters === 0 ? [x, y] : turned(y, -x, quarters - 1);
}

export class Pdfium {
  /** The address to which PDFium is told to write an answer. */
  readonly out: number;

  static async load(): Promise<Pdfium> {
    const wasm = readFileSync(createRequire(import.meta.url).resolve('@embedpdf/pdfium/pdfium.wasm'));
    return new Pdfium(await init({ wasmBinary: new Uint8Array(wasm).buffer }));
  }

  private constructor(readonly lib: WrappedPdfiumModule) {
    lib.PDFiumExt_Init();
    this.out = lib.pdfium.wasmExports.malloc(ANSWER_BYTES);
  }

  /** Copies them into PDFium's memory, and returns their address. */
  store(bytes: Uint8Array): number {
    const at = this.lib.pdfium.wasmExports.malloc(bytes.length);
    this.heap.HEAPU8.set(bytes, at);
    return at;
  }

  bytesAt(at: number, length: number): Uint8Array {
    return this.heap.HEAPU8.slice(at, at + length);
  }

  /** One of the numbers that PDFium has just written. */
  float(i: number): number {
    return this.heap.HEAPF32[this.out / 4 + i] as number;
  }

  /** The text that `write` has PDFium write, on one line. */
  string(write: (out: number, most: number) => number): string {
    const bytes = write(this.out, ANSWER_BYTES);
    if (bytes > ANSWER_BYTES) return '(too long to read)';
    const text = Buffer.from(this.bytesAt(this.out, Math.max(bytes - 2, 0)));
    return text.toString('utf16le').replace(/\s+/g, ' ').trim();
  }

  /** The point that PDFium has just written. */
  point(quarters: number): [x: number, y: number] {
    const { HEAPF64 } = this.heap;
    return turned(HEAPF64[this.out / 8] as number, HEAPF64[this.out / 8 + 1] as number, quarters);
  }

  /** The rectangle that PDFium has just written. */
  box(quarters: number): Box {
    const [x1, y1] = turned(this.float(0), this.float(1), quarters);
    const [x2, y2] = turned(this.float(2), this.float(3), quarters);
    return { left: Math.min(x1, x2), right: Math.max(x1, x2), bottom: Math.min(y1, y2), top: Math.max(y1, y2) };
  }

  /** Its views are made anew whenever the memory grows. */
  private get heap(): { HEAPU8: Uint8Array; HEAPF32: Float32Array; HEAPF64: Float64Array } {
    return this.lib.pdfium as unknown as Pdfium['heap'];
  }
}
