// Which reader a document goes to. Each is loaded only when it is needed, since a process reads one document.

import { isUtf8 } from 'node:buffer';
import { type Unzipped, unzipSync, zipSync } from 'fflate';
import type { Sheet } from './excel.js';
import { containerOf, decodePart, formatOf } from './formats.js';
import type { ReadAttachment } from './mail.js';
import { type Format, MAX_CHARACTERS, NEEDS_PASSWORD, Refusal, type Text } from './reading.js';

const MAX_UNPACKED_BYTES = 64 * 2 ** 20;
/** Of mail that is attached to mail. */
const MAX_DEPTH = 3;

/** Throws a `Refusal` for a kind that is not read, and any other error for a damaged file. */
export async function textOf(bytes: Buffer, format: Format, depth = 0): Promise<Text> {
  const attachment: ReadAttachment = async (content, name, type) => {
    const its = formatOf(content, { name, type });
    if (its) return depth < MAX_DEPTH ? textOf(content, its, depth + 1).catch(() => undefined) : undefined;
    if (!isUtf8(content) || content.includes(0)) return undefined;
    return { text: /\.[ct]sv$/i.test(name) ? await tabbed(content.toString()) : content.toString() };
  };
  switch (format) {
    case 'pdf':
      return (await import('./pdf/index.js')).pdfText(bytes);
    case 'zip':
      return { text: await zippedText(bytes) };
    case 'compound':
      return compoundText(bytes, attachment);
    case 'rtf':
      return { text: await (await import('./rtf.js')).rtfText(bytes) };
    case 'mail':
      return (await import('./mail.js')).mailText(bytes, attachment);
    case 'html':
      return { text: (await import('./html.js')).savedPageText(decodePart(bytes)) };
    case 'flat-odf':
      return { text: (await import('./open-document.js')).openDocumentText(bytes) };
  }
}

/** CSV as other tables are written, since the text around it does not say that it is one. */
async function tabbed(csv: string): Promise<string> {
  const { default: Papa } = await import('papaparse');
  const { data, errors } = Papa.parse<string[]>(csv, { skipEmptyLines: true });
  if (errors.length > 0) return csv;
  return data.map((cells) => cells.map((cell) => cell.replace(/[\t\r\n]+/g, ' ')).join('\t')).join('\n');
}

/** Undefined if it is no Excel file. */
export async function sheetsOf(bytes: Buffer): Promise<Sheet[] | undefined> {
  if (containerOf(bytes) === 'pdf') return undefined;
  const zip = containerOf(bytes) === 'zip' ? unpack(bytes) : undefined;
  if (zip && !zip.has(/^xl\//)) return undefined;
  const sheets = (await import('./excel.js')).excelSheets(zip ? zipSync(zip.parts, { level: 0 }) : bytes);
  // Cells share their texts in the file, and each gets a copy on the way out of this process.
  let size = 0;
  for (const { cells } of sheets.flatMap(({ rows }) => rows)) for (const cell of cells) size += cell.length + 1;
  if (size > MAX_CHARACTERS) throw new Error('its cells hold over 8 million characters');
  return sheets;
}

async function zippedText(bytes: Buffer): Promise<string> {
  const { parts, has } = unpack(bytes);
  if (has(/^word\//)) return (await import('./word.js')).wordText(parts);
  if (has(/^xl\//)) return (await import('./excel.js')).excelText(zipSync(parts, { level: 0 }));
  if (has(/^ppt\//)) return (await import('./slides.js')).slidesText(parts);
  if (parts['META-INF/container.xml']) return (await import('./epub.js')).epubText(parts);
  const manifest = parts['META-INF/manifest.xml'];
  if (manifest && decodePart(manifest).includes('encryption-data')) throw new Refusal(NEEDS_PASSWORD);
  if (parts['content.xml'] && (manifest || has(/^mimetype$/)))
    return (await import('./open-document.js')).openDocumentText(parts['content.xml'], parts['styles.xml']);
  if (has(/\.iwa$|^Index\.zip$/))
    throw new Refusal('is a Pages, Numbers or Keynote file. Export it as PDF or for Office');
  if (has(/\.fdseq$/i)) throw new Refusal('is an XPS file. Print it to PDF');
  if (has(/^visio\//)) throw new Refusal('is a Visio drawing. Export it as PDF');
  throw new Refusal('is a zip archive, a binary file that cannot be read. Unpack it first');
}

/** The container of Office 97's files, which Outlook and encryption still use. */
async function compoundText(bytes: Buffer, attachment: ReadAttachment): Promise<Text> {
  const excel = await import('./excel.js');
  const streams = excel.streamsOf(bytes);
  const has = (name: RegExp): boolean => streams.some((each) => name.test(each));
  if (has(/^EncryptedPackage$/)) throw new Refusal(NEEDS_PASSWORD);
  if (has(/^WordDocument$/))
    throw new Refusal('is a Word 97 file (.doc), which cannot be read. Save it as .docx or PDF');
  if (has(/^PowerPoint Document$/))
    throw new Refusal('is a PowerPoint 97 file (.ppt), which cannot be read. Save it as .pptx or PDF');
  if (has(/^__substg1\.0_/)) return (await import('./mail.js')).outlookText(bytes, attachment);
  if (has(/^(workbook|book)$/i)) return { text: excel.excelText(bytes) };
  throw new Refusal('is a binary file of an older Windows program, such as Visio or Publisher. Export it as PDF');
}

/** The heap's limit does not cover buffers, so the parsers are given only what has been unpacked within a bound. */
function unpack(zip: Buffer): { parts: Unzipped; has(name: RegExp): boolean } {
  const names: string[] = [];
  const has = (name: RegExp): boolean => names.some((each) => name.test(each));
  unzipSync(zip, { filter: ({ name }) => names.push(name) < 0 });
  // A book's chapters may have any name.
  const isWanted = has(/^META-INF\/container\.xml$/)
    ? (name: string): boolean => !/\.(jpe?g|png|gif|webp|[ot]tf|woff2?|css|js|mp[34])$/i.test(name)
    : (name: string): boolean => /\.(xml|rels|vml)$|^xl\/.*\.bin$/i.test(name);
  let total = 0;
  const parts = unzipSync(zip, {
    filter({ name, size, originalSize }) {
      if (!isWanted(name)) return false;
      total += Math.max(size, originalSize);
      if (total > MAX_UNPACKED_BYTES) throw new Error('unpacked, it would take over 64 MiB of memory');
      return true;
    },
  });
  return { parts, has };
}
