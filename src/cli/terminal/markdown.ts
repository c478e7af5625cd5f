import { stripVTControlCharacters } from 'node:util';
import { lexer, type MarkedToken, type Token, type Tokens } from 'marked';
import wrapAnsi from 'wrap-ansi';
import { aligned } from './print.js';
import { harmless, type Paint } from './style.js';

/** Markdown for a terminal of that width. */
export function renderMarkdown(source: string, paint: Paint, width: number): string {
  const inline = (tokens: Token[] = []): string => (tokens as MarkedToken[]).map(span).join('');
  const span = (token: MarkedToken): string => {
    switch (token.type) {
      case 'strong':
        return paint('bold', inline(token.tokens));
      case 'em':
        return paint('italic', inline(token.tokens));
      case 'del':
        return paint('strikethrough', inline(token.tokens));
      case 'codespan':
        return paint('cyan', harmless(token.text));
      case 'link':
      case 'image': {
        const target = paint('underline', harmless(token.href));
        return token.text === token.href ? target : `${inline(token.tokens)} (${target})`;
      }
      case 'br':
        return '\n';
      default:
        return harmless('text' in token ? token.text : token.raw);
    }
  };

  const blocks = (tokens: Token[], room: number, gap = '\n\n'): string =>
    (tokens as MarkedToken[])
      .filter(({ type }) => type !== 'space' && type !== 'checkbox')
      .map((token) => block(token, Math.max(room, 20)))
      .join(gap);
  const item = ({ start, ordered }: Tokens.List, each: Tokens.ListItem, index: number, room: number): string => {
    const mark = `${ordered ? `${Number(start) + index}.` : '•'} ${each.task ? `[${each.checked ? 'x' : ' '}] ` : ''}`;
    return mark + blocks(each.tokens, room - mark.length, '\n').replaceAll('\n', `\n${' '.repeat(mark.length)}`);
  };
  const block = (token: MarkedToken, room: number): string => {
    switch (token.type) {
      case 'heading':
        return paint(['bold', 'underline'], inline(token.tokens));
      case 'paragraph':
      case 'text':
        return wrapAnsi(token.tokens ? inline(token.tokens) : span(token), room);
      case 'code':
        return harmless(token.text).replace(/^.*$/gm, (line) => `  ${paint('cyan', line)}`);
      case 'blockquote':
        return blocks(token.tokens, room - 2).replace(/^/gm, paint('dim', '│ '));
      case 'list':
        return token.items.map((each, index) => item(token, each, index, room)).join('\n');
      case 'table': {
        const head = token.header.map((cell) => paint('bold', inline(cell.tokens)));
        const rows = token.rows.map((row) => row.map((cell) => inline(cell.tokens)));
        return aligned([head, ...rows], (text) => stripVTControlCharacters(text).length).join('\n');
      }
      case 'hr':
        return paint('dim', '─'.repeat(Math.min(room, 40)));
      default:
        return harmless(token.raw.trimEnd());
    }
  };
  return blocks(lexer(source), width);
}

/** Splits a text that is still being written into its finished blocks and the last, which may yet change. */
export function splitFinished(source: string): [finished: string, open: string] {
  // Only whole lines count: "2" under a list is a paragraph until its "." arrives.
  const tokens = lexer(source.slice(0, source.lastIndexOf('\n') + 1));
  const last = tokens.findLastIndex(({ type }) => type !== 'space');
  const finished = tokens.slice(0, Math.max(0, last)).reduce((text, { raw }) => text + raw, '');
  return source.startsWith(finished) ? [finished, source.slice(finished.length)] : ['', source];
}
