import { strToU8, zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { type Call, turns } from '../support/model.js';
import { useWorld } from '../support/world.js';

const w = useWorld();
const PIXEL = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==',
  'base64',
);
const zip = (files: Record<string, string>) =>
  zipSync(Object.fromEntries(Object.entries(files).map(([name, text]) => [name, strToU8(text)])));

async function read(bytes: Uint8Array, more = {}, model = 'chat/m') {
  w.model.script = turns(['read', { path: 'file', ...more }] as Call);
  await (await w.api.session({ model })).run([
    { type: 'file', path: 'file', data: Buffer.from(bytes).toString('base64') },
  ]);
  return w.model.asked
    .at(-1)
    ?.said.find(({ role }) => role === 'tool')
    ?.text.replace(/^\d+\t/gm, '');
}

test('an image is shown to a model with vision, and is a note to one without', async () => {
  await read(PIXEL, {}, 'messages/m');
  expect(w.model.last.source).toContain(PIXEL.toString('base64'));
  expect(await read(PIXEL, {}, 'chat/blind')).toContain('cannot see images');
});

test('a PDF gives its text by page, and a damaged one says so', async () => {
  const page = (n: number, text: string) =>
    `${n} 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 99]/Contents ${n + 1} 0 R/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n${n + 1} 0 obj<</Length ${text.length + 27}>>stream\nBT /F 12 Tf 9 50 Td (${text}) Tj ET\nendstream endobj`;
  const pdf = Buffer.from(
    `%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R 5 0 R]/Count 2>>endobj\n${page(3, 'First page')}\n${page(5, 'Second page')}\ntrailer<</Root 1 0 R>>`,
  );
  expect(await read(pdf)).toBe('--- Page 1 ---\nFirst page\n--- Page 2 ---\nSecond page');
  expect(await read(pdf, { offset: 4 })).toBe('Second page');
  expect(await read(Buffer.from('%PDF-1.4\nnothing'))).toContain('could not be read');
});

test('a Word file gives headings, lists and tables, without what was deleted', async () => {
  const p = (text: string, properties = '') =>
    `<w:p><w:pPr>${properties}</w:pPr><w:r><w:t xml:space="preserve">${text}</w:t></w:r></w:p>`;
  const row = `<w:tr><w:tc>${p('a')}</w:tc><w:tc><w:p/></w:tc><w:tc>${p('b')}</w:tc></w:tr>`;
  const body = `${p('Über 茶', '<w:pStyle w:val="Heading2"/>')}${p('R&amp;D &#x20AC;', '<w:numPr><w:ilvl w:val="0"/></w:numPr>')}<w:del><w:delText>gone</w:delText></w:del><w:tbl>${row}${row}</w:tbl>`;
  expect(
    await read(
      zip({ 'word/document.xml': `<?xml version="1.0"?>\n<w:document><w:body>${body}</w:body></w:document>` }),
    ),
  ).toBe('## Über 茶\n- R&D €\na\t\tb\na\t\tb');
});

test('an Excel file gives its sheets with strings, dates and gaps in place', async () => {
  const sheet =
    '<row r="1"><c r="A1" t="s"><v>1</v></c><c r="B1" s="1"/><c r="C1" t="inlineStr"><is><t>größe</t></is></c></row><row r="2"><c r="A2" s="1"><v>45292</v></c><c r="B2"><f>1+1</f><v>2</v></c><c r="C2" t="b"><v>1</v></c></row>';
  const book = zip({
    'xl/workbook.xml': '<workbook><sheets><sheet name="Q&amp;A" sheetId="1" r:id="r7"/></sheets></workbook>',
    'xl/_rels/workbook.xml.rels': '<Relationships><Relationship Target="worksheets/s.xml" Id="r7"/></Relationships>',
    'xl/sharedStrings.xml': '<sst><si><t/></si><si><r><t>Da</t></r><r><t>y</t></r></si></sst>',
    'xl/styles.xml':
      '<styleSheet><cellXfs count="2"><xf numFmtId="0"/><xf numFmtId="14"><alignment/></xf></cellXfs></styleSheet>',
    'xl/worksheets/s.xml': `<worksheet><cols><col min="1"/></cols><sheetData>${sheet}</sheetData></worksheet>`,
  });
  expect(await read(book)).toBe('--- Sheet Q&A ---\nDay\t\tgröße\n2024-01-01\t2\tTRUE');
});

test('another zip is binary, and one that unpacks to too much fails alone', async () => {
  expect(await read(zip({ a: 'b' }))).toContain('binary');
  expect(await read(zipSync({ 'word/document.xml': new Uint8Array(80e6) }, { level: 1 }))).toMatch(
    /could not be read.*memory/,
  );
});
