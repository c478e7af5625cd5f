import { createInterface, type Interface } from 'node:readline';
import wrapAnsi from 'wrap-ansi';
import { type Paint, painterFor } from './style.js';

const FRAMES = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const FRAME_MS = 80;
/** Lines that come this close together were pasted, and are one input. */
const PASTE_MS = 15;

/** What is not final yet, and so is drawn anew each frame. */
export interface Live {
  text: string;
  /** Shown with a spinner. */
  status?: string;
}

/** Finished text scrolls up. Below it are the live part and then the line being typed. A pipe gets only the first. */
export class Screen {
  readonly paint: Paint;
  readonly isLive: boolean;
  private source?: () => Live;
  private keyboard?: Interface;
  private drawn: string[] = [];

  constructor(readonly stream: NodeJS.WriteStream) {
    this.paint = painterFor(stream);
    this.isLive = Boolean(stream.isTTY) && process.env.TERM !== 'dumb';
    if (this.isLive) setInterval(() => this.draw(), FRAME_MS).unref();
  }

  get width(): number {
    return this.stream.columns || 80;
  }

  get canAsk(): boolean {
    return this.isLive && Boolean(process.stdin.isTTY);
  }

  print(text: string): void {
    if (this.isLive) this.draw(`${text}\n`);
    else this.stream.write(`${text}\n`);
  }

  watch(source?: () => Live): void {
    this.source = source;
    if (this.isLive) this.draw();
  }

  /** Takes typed inputs until the result is called or the person presses Ctrl-D. Ctrl-C clears the line, or is a SIGINT. */
  listen(onInput: (text: string) => void, onEnd: () => void): () => void {
    const keyboard = createInterface({ input: process.stdin, output: this.stream, prompt: '' });
    const lines: string[] = [];
    let paste: NodeJS.Timeout | undefined;
    keyboard.on('line', (line) => {
      // Readline has left the line on the screen, beneath the live part.
      this.stream.write(erase(this.drawn.length + this.rowsOf(`${keyboard.getPrompt()}${line} `).length));
      this.drawn = [];
      this.draw('');
      lines.push(line);
      clearTimeout(paste);
      paste = setTimeout(() => onInput(lines.splice(0).join('\n')), PASTE_MS);
    });
    keyboard.on('SIGINT', () => {
      if (keyboard.line) for (const name of ['e', 'u']) keyboard.write(null, { ctrl: true, name });
      else process.kill(process.pid, 'SIGINT');
    });
    keyboard.on('close', () => {
      this.stream.write(erase(keyboard.getCursorPos().rows));
      this.keyboard = undefined;
      onEnd();
    });
    this.keyboard = keyboard;
    return () => keyboard.close();
  }

  prompt(text: string): void {
    if (!this.keyboard || this.keyboard.getPrompt() === text) return;
    this.keyboard.setPrompt(text);
    this.keyboard.prompt(true);
  }

  /** One input, or undefined on Ctrl-D or when the signal aborts. */
  ask(question: string, signal?: AbortSignal): Promise<string | undefined> {
    return new Promise((resolve) => {
      const take = (text?: string): void => {
        resolve(text);
        signal?.removeEventListener('abort', leave);
        if (this.keyboard) close();
      };
      const leave = (): void => take();
      const close = this.listen(take, leave);
      signal?.addEventListener('abort', leave);
      this.prompt(question);
    });
  }

  private rowsOf(text: string): string[] {
    return wrapAnsi(text, this.width, { hard: true, wordWrap: false, trim: false }).split('\n');
  }

  private draw(finished?: string): void {
    const { text = '', status } = this.source?.() ?? {};
    const frame = FRAMES.charAt(Math.floor(Date.now() / FRAME_MS) % FRAMES.length);
    const spinner = status ? [`${this.paint('magenta', frame)} ${this.paint('dim', status)}`] : [];
    // What has scrolled off the top could not be erased again.
    const most = Math.max(1, (this.stream.rows || 24) - 6);
    const lines = [...(text ? text.replaceAll('\t', '  ').split('\n').slice(-most) : []), ...spinner];
    const rows = lines.flatMap((line) => this.rowsOf(line)).slice(-most);
    if (finished === undefined && rows.join('\n') === this.drawn.join('\n')) return;
    const typed = this.keyboard?.getCursorPos().rows ?? 0;
    const live = rows.map((row) => `${row}\n`).join('');
    this.stream.write(erase(this.drawn.length + typed) + (finished ?? '') + live);
    this.drawn = rows;
    // Readline would go up by its own count of the input's rows, which is wrong after a paste.
    if (this.keyboard) Object.assign(this.keyboard, { prevRows: 0 }).prompt(true);
  }
}

/** Goes up that many rows, and clears from there down. */
function erase(rows: number): string {
  return `\r${rows > 0 ? `\x1b[${rows}A` : ''}\x1b[J`;
}
