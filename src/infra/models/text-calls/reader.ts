import { z } from 'zod';
import type { RawBlock } from '../../../core/ports/model.js';
import type { View } from '../../../core/view.js';
import { exactJson, markLargeNumbers } from '../../../lib/exact-json.js';
import { parseObject } from '../../../lib/json.js';
import { JsonObject } from '../../../protocol/common.js';
import { textOf } from '../../../protocol/content.js';
import type { Stop } from '../../../protocol/events.js';

const [OPEN, CLOSE] = ['<tool_call>', '</tool_call>'];
/** How a message may begin that is one call and nothing else, with its white space left out. */
const WHOLE_STARTS = ['', '```', '```json'].flatMap((fence) => [`${fence}{"name":`, `${fence}{"arguments":`]);
const MAX_LEAD = 200;
const MAX_CALLS = 1000;
/** A call's own text may hold the closing tag, so several are tried as its end. */
const MAX_ENDS = 50;

const Written = z.strictObject({ name: z.string(), arguments: JsonObject });

type CallBlock = Extract<RawBlock, { type: 'tool_call' }>;

/** Reads calls out of one block of a model's text as it streams in, and keeps their markup from the stream. */
export class TextCallReader {
  private text = '';
  /** How much of the text has been let through. */
  private shown = 0;
  /** `start`: it may yet be a call as a whole. `held`: the rest is calls, or is decided at the end. */
  private phase: 'start' | 'words' | 'held' = 'start';

  private bareResults?: string[];

  /** `view` has the tools and results as they are natively. */
  constructor(private readonly view: View) {}

  /** What may be shown of the text now that this piece has come. */
  push(piece: string): string {
    this.text += piece;
    if (this.phase === 'start') {
      const lead = this.text.replace(/\s/g, '');
      if (WHOLE_STARTS.some((start) => lead.startsWith(start))) this.phase = 'held';
      else if (this.text.length > MAX_LEAD || !WHOLE_STARTS.some((start) => start.startsWith(lead)))
        this.phase = 'words';
    }
    if (this.phase !== 'words') return '';
    const tag = this.nextTag();
    if (tag >= 0) this.phase = 'held';
    const tail = this.text.slice(-OPEN.length);
    const partial = tail.slice(tail.lastIndexOf('<'));
    return this.show(tag >= 0 ? tag : this.text.length - (OPEN.startsWith(partial) ? partial.length : 0));
  }

  /** At the message's end: the words, those of them that were held back, and the calls. Unless it ended well, an open tag is no call. */
  finish(stop: Stop): { text: string; rest: string; calls: CallBlock[] } {
    const whole = this.shown === 0 && stop === 'end_turn' ? this.wholeCall() : undefined;
    if (whole) return { text: '', rest: '', calls: [whole] };
    const tag = this.nextTag();
    const rest = stop === 'cancelled' ? '' : this.show(tag >= 0 ? tag : this.text.length);
    const calls = tag >= 0 && stop !== 'cancelled' ? this.callsIn(this.text.slice(tag), stop) : [];
    return { text: this.text.slice(0, this.shown), rest, calls };
  }

  private show(end: number): string {
    const piece = this.text.slice(this.shown, end);
    this.shown += piece.length;
    return piece;
  }

  /** A tag after a backtick is only being talked about. */
  private nextTag(): number {
    let at = this.text.indexOf(OPEN, this.shown);
    while (at > 0 && this.text[at - 1] === '`') at = this.text.indexOf(OPEN, at + 1);
    return at;
  }

  /** Without tags, JSON is a call only if it is all of the message and names a tool. Anything else is an answer. */
  private wholeCall(): CallBlock | undefined {
    const source = this.text.trim();
    const call = this.read(
      source.startsWith('```') && source.endsWith('```') ? source.slice(3, -3).replace(/^json/, '') : source,
    );
    return call?.json && this.view.tools.some(({ name }) => name === call.name) ? call : undefined;
  }

  /** The calls that follow one another. What comes after them is dropped: it is mostly a result that the model made up. */
  private callsIn(markup: string, stop: Stop): CallBlock[] {
    const calls: CallBlock[] = [];
    for (let rest = markup; rest.startsWith(OPEN) && calls.length < MAX_CALLS; ) {
      const parts = rest.slice(OPEN.length).split(CLOSE, MAX_ENDS);
      // A server that takes the closing tag for a stop word leaves it out.
      const ends = stop === 'end_turn' ? parts.length : parts.length - 1;
      let [source, call] = ['', undefined as CallBlock | undefined];
      for (let i = 0; i < ends && !call; i++) {
        source = parts.slice(0, i + 1).join(CLOSE);
        call = this.read(source);
      }
      calls.push(
        call ?? {
          type: 'tool_call',
          name: /"name"\s*:\s*"([\w.-]{1,64})"/.exec(parts[0] ?? '')?.[1] ?? 'unnamed',
          json: null,
        },
      );
      if (!call) break;
      rest = rest.slice(OPEN.length + source.length + CLOSE.length).trimStart();
    }
    return calls;
  }

  /** Nothing is repaired. A call that a tool's result spells out may only be a quotation of it, so it gets no arguments and is not run. */
  private read(source: string): CallBlock | undefined {
    const { data } = Written.safeParse(parseObject(markLargeNumbers(source)));
    if (!data) return undefined;
    const bare = (text: string): string => text.replace(/\s/g, '');
    const spellings = [source, exactJson(data)].map(bare);
    this.bareResults ??= this.view.messages.flatMap(({ role, content }) =>
      role === 'tool' ? bare(textOf(content)) : [],
    );
    const isQuoted = this.bareResults.some((result) => spellings.some((spelling) => result.includes(spelling)));
    return { type: 'tool_call', name: data.name, json: isQuoted ? null : exactJson(data.arguments) };
  }
}
