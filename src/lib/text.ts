/** Cuts text to about that many characters, never inside a surrogate pair. */
export function clip(text: string, length: number): string {
  return text.length <= length ? text : `${text.slice(0, length).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** One word of a POSIX shell command that stands for exactly this text. */
export function shellQuote(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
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
