/** Cuts text to about that many characters, never inside a surrogate pair. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** One word of a POSIX shell command that stands for exactly this text. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** As much of the text's beginning as fits that many bytes of UTF-8, in whole characters. */
export function headOf(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(bytes)).read);
}

/** Text within that many bytes of UTF-8: its head and its tail, with a note between them if anything had to go. */
export function clipBytes(text: string, limit: number): string {
  const size = Buffer.byteLength(text);
  if (size <= limit) return text.toWellFormed();
  const note = `\n[… the middle of ${size} bytes is left out …]\n`;
  const [bytes, half] = [Buffer.from(text), Math.max(0, (limit - Buffer.byteLength(note)) >> 1)];
  const head = bytes.toString('utf8', 0, half).replace(/\ufffd$/, '');
  return head + note + bytes.toString('utf8', size - half).replace(/^\ufffd+/, '');
}

/** Whether the whole text matches a pattern in which `*` is any text and `?` any character. It never backtracks far. */
export function matchesWildcard(pattern: string, text: string): boolean {
  let [p, t, star, resume] = [0, 0, -1, 0];
  while (t < text.length) {
    if (pattern[p] === '*') [star, resume] = [p++, t];
    else if (pattern[p] === '?' || pattern[p] === text[t]) [p, t] = [p + 1, t + 1];
    else if (star >= 0) [p, t] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(p));
}

/** Someone else's text in a prompt, between tags that it cannot close. */
export function tagged(tag: string, text: string, source?: string): string {
  const safe = text.replace(new RegExp(`<(?=\\s{0,8}/?\\s{0,8}${tag}\\b)`, 'gi'), '&lt;');
  return `<${tag}${source ? ` from=${JSON.stringify(source).replace(/[<>]/g, '_')}` : ''}>\n${safe}\n</${tag}>`;
}

/** What `tagged` has put in that tag, within a text that may be cut short. Without the tag, the whole text. */
export function untagged(tag: string, text: string): string {
  const opening = text.indexOf(`<${tag}`);
  if (opening < 0) return text;
  const [start, end] = [text.indexOf('\n', opening) + 1, text.indexOf(`\n</${tag}>`, opening)];
  return text.slice(start, end < 0 ? undefined : end);
}

export function oneLine(text: string): string {
  return text.replace(/\s+/g, ' ').trim();
}

/** A session's title, from its first input. */
export function titleOf(input: string): string {
  return clip(oneLine(input), 80);
}
