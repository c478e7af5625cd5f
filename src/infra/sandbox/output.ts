import { StringDecoder } from 'node:string_decoder';
import { headOf } from '../../lib/text.js';
import { KIB, LIMITS, MIB } from '../../protocol/limits.js';

/** Leaves room in a result for the notes around the output. */
const HALF = (LIMITS.resultBytes - 2 * KIB) / 2;
const KEPT_BYTES = 4 * MIB;
const LIVE_BYTES = 256 * KIB;
const MAX_CHUNKS = 256;
const LINE_CHARACTERS = 2000;

/** A command's output, in bounded memory however much there is. */
export class Output {
  bytes = 0;
  private keptBytes = KEPT_BYTES;
  private beginning: Buffer[] = [];
  private end: Buffer = Buffer.alloc(0);
  private readonly decoder = new StringDecoder();
  private report?: (delta: string) => void;

  /** From here on it keeps no more than is streamed. For output that has a log of its own, and may lie unread for long. */
  keepLittle(): this {
    this.keptBytes = Math.min(this.keptBytes, Math.max(this.bytes, LIVE_BYTES));
    return this;
  }

  /** Reports the beginning of the output: what has come so far, and what comes. A second call changes nothing. */
  follow(report: (delta: string) => void): void {
    if (this.report) return;
    this.report = report;
    this.stream(this.kept, 0, this.bytes);
  }

  readonly add = (chunk: Buffer): void => {
    this.stream(chunk, this.bytes, this.bytes + chunk.length);
    if (this.bytes < this.keptBytes) this.beginning.push(chunk.subarray(0, this.keptBytes - this.bytes));
    if (this.beginning.length > MAX_CHUNKS) this.beginning = [this.kept];
    this.end = chunk.length >= HALF ? chunk.subarray(-HALF) : Buffer.concat([this.end, chunk]).subarray(-HALF);
    this.bytes += chunk.length;
  };

  private stream(chunk: Buffer, from: number, to: number): void {
    if (!this.report || from > LIVE_BYTES) return;
    this.report(this.decoder.write(chunk.subarray(0, LIVE_BYTES - from)));
    if (to > LIVE_BYTES) this.report('\n[Further output is not streamed.]\n');
  }

  /** The first bytes, as they came. */
  get kept(): Buffer {
    return Buffer.concat(this.beginning);
  }

  /** Head and tail within a result's size, and whether anything had to go. `tidy` is applied to the text first. */
  summary(tidy: (text: string) => string = (text) => text): { text: string; cut: boolean } {
    const all = tidy(this.kept.toString());
    const whole = this.bytes <= this.keptBytes;
    const shown = shortenLines(whole ? all : headOf(all, 8 * HALF));
    if (whole && Buffer.byteLength(shown) <= 2 * HALF) return { text: shown, cut: shown !== all };
    const head = headOf(shown, HALF);
    const ending = Buffer.from(whole ? shown : shortenLines(tidy(this.end.toString())));
    const tail = ending
      .subarray(-HALF)
      .toString()
      .replace(/^\ufffd+/, '');
    return { text: `${head}\n[… the middle of ${this.bytes} bytes is left out …]\n${tail}`, cut: true };
  }
}

/** One minified line should not use up a whole result. */
function shortenLines(text: string): string {
  if (text.length <= LINE_CHARACTERS) return text;
  const shorten = (line: string): string => {
    if (line.length <= LINE_CHARACTERS + 100) return line;
    const head = line.slice(0, LINE_CHARACTERS - 200).replace(/[\ud800-\udbff]$/, '');
    const tail = line.slice(-200).replace(/^[\udc00-\udfff]/, '');
    return `${head}[… ${line.length - head.length - tail.length} characters …]${tail}`;
  };
  return text.split('\n').map(shorten).join('\n');
}
