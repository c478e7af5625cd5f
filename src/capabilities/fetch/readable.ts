import { compile } from 'html-to-text';
import { inTime } from '../../lib/deadline.js';

const PATIENCE_MS = 1000;
const skipped = ['img', 'svg', 'nav', 'noscript', 'template', 'head', 'title', 'script', 'style'];
const convert = compile({
  wordwrap: false,
  limits: { maxDepth: 200 },
  selectors: [
    ...skipped.map((selector) => ({ selector, format: 'skip' })),
    ...[1, 2, 3, 4, 5, 6].map((level) => ({ selector: `h${level}`, options: { uppercase: false } })),
    { selector: 'a', options: { hideLinkHrefIfSameAsText: true } },
    { selector: 'tr', format: 'block', options: { leadingLineBreaks: 1, trailingLineBreaks: 1 } },
    ...['td', 'th'].map((selector) => ({ selector, format: 'inlineSurround', options: { prefix: '| ', suffix: ' ' } })),
  ],
});

/** A response's body as text for a model. */
export function readableText(bytes: Buffer, contentType: string): string {
  const opening = bytes.toString('latin1', 0, 2048);
  const charset =
    /charset=["']?([\w-]+)/i.exec(contentType)?.[1] ?? /<meta[^>]{0,200}charset=["']?([\w-]+)/i.exec(opening)?.[1];
  const text = decoderFor(charset).decode(bytes);
  if (text.slice(0, 8192).includes('\0'))
    return `[The response is binary (${contentType}). Download it with curl to use it.]`;
  const isHtml = contentType ? /html/i.test(contentType) : /<(!doctype )?html/i.test(opening);
  return isHtml ? (inTime(PATIENCE_MS, () => convert(text)) ?? text) : text;
}

function decoderFor(charset = 'utf-8'): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(charset);
  } catch {
    return new TextDecoder();
  }
}
