import { expect, test } from 'vitest';
import { passagesIn } from '../../src/capabilities/context/knowledge/split.js';
import { pdfText } from '../../src/infra/documents/pdf/index.js';
import { browserTest, launchBrowser } from '../support/browser.js';
import { drawnPdf, shownAt } from '../support/pdf.js';

const WORDS = 'the maker replaces a faulty part in Leeds within ten days and pays for its carriage'.split(' ');
const sentence = (length: number) => ['Then', ...Array.from({ length }, (_, i) => WORDS[i % WORDS.length])].join(' ');

async function passagesOf(text: string) {
  const all: string[] = [];
  for await (const passage of passagesIn(text, 'a.pdf', 'pdf')) all.push(passage.text);
  return all;
}

/** Draws lines of cells that have tabs between them, each line so many points below the last. */
function drawn(...lines: [below: number, text: string][]) {
  let y = 750;
  return lines
    .flatMap(([below, text]) => {
      y -= below;
      return text.split('\t').map((cell, i) => (cell ? shownAt(50 + 180 * i, y, cell) : ''));
    })
    .join('');
}
const linesOf = async (...pages: string[]) => (await pdfText(drawnPdf(pages))).text.trim().split('\n').slice(1);

browserTest(
  'a row that a browser prints is one line, however its cells wrap, and no passage begins in it',
  async () => {
    const header = ['Part', 'Fault', 'Paid out', 'Paid in', 'Terms'];
    const rows = Array.from({ length: 24 }, (_, i) => [
      `P${i} ${sentence(i % 4 ? 1 : 14)}`,
      sentence((i * 7) % 30),
      ...(i % 2 ? ['', `${i}.50`] : [`${i}.50`, '']),
      sentence((i * 11) % 40),
    ]);
    const html = (cells: string[], tag: string) => `<tr>${cells.map((cell) => `<${tag}>${cell}`).join('')}`;
    const table = `<table><thead>${html(header, 'th')}</thead>${rows.map((row) => html(row, 'td')).join('')}</table>`;
    const browser = await launchBrowser();
    try {
      const page = await browser.newPage();
      for (const style of [
        '',
        'vertical-align: top; padding: 0 8px',
        'vertical-align: bottom; line-height: 1.5; padding: 6px',
      ]) {
        await page.setContent(
          `<style>tr { break-inside: avoid } th { white-space: pre } td { ${style} }</style><h1>Repairs</h1>${table}`,
        );
        const passages = await passagesOf((await pdfText(await page.pdf())).text);
        const above = `# Repairs\n${header.join('\t')}\n`;
        expect(passages.filter((passage) => !passage.startsWith(above))).toEqual([]);
        expect(passages.flatMap((passage) => passage.slice(above.length).split('\n'))).toEqual(
          rows.map((row) => row.join('\t')),
        );
      }
    } finally {
      await browser.close();
    }
  },
);

test('in a table that is drawn line by line, the spacing tells a wrapped cell from the next row', async () => {
  const page = drawn(
    [0, 'Day\tPayee\tSum'],
    [20, 'Monday\tMill Lane Bakery, for a deliv-\t12.00'],
    [12, '\tery of flour'],
    [12, '\tRef 4471'],
    [20, '\tWater board\t30.00'],
    [20, 'Savings'],
    [20, 'Friday\tInterest\t0.40'],
  );
  expect(await linesOf(page)).toEqual([
    'Day\tPayee\tSum',
    'Monday\tMill Lane Bakery, for a delivery of flour Ref 4471\t12.00',
    '\tWater board\t30.00',
    'Savings',
    'Friday\tInterest\t0.40',
  ]);
});

test.each([
  [['Part\tTerms', '\tand its carriage'], 'Kettle [continued]\tand its carriage'],
  [['\tAnd its carriage'], 'Kettle [continued]\tAnd its carriage'],
  [[], 'Toaster\tOne year'],
])("the rest of a row on the next page has its first cell and its table's header: %j", async (top, start) => {
  const page = (...lines: string[]) => drawn(...lines.map((line): [number, string] => [12, line]));
  const pages = [
    page('Part\tTerms', 'Iron\tTwo years', 'Kettle\tThe maker pays for the part'),
    page(...top, 'Toaster\tOne year', 'Whisk\tNone'),
  ];
  const [, second] = await passagesOf((await pdfText(drawnPdf(pages))).text);
  expect(second?.split('\n').slice(0, 2)).toEqual(['Part\tTerms', start]);
});

test.each([
  [['Berlin office or the one in', 'Leeds'], ['Berlin office or the one in Leeds\t']],
  [['Berlin office\tand its carriage'], ['Berlin office\tand its carriage']],
  [['Toaster\tOne year'], []],
])('a first cell whose last line is full goes on over the page, unless a whole row follows: %j', async (top, rest) => {
  const first = [
    drawn([0, 'Part\tTerms'], [20, 'Iron\tTwo years']),
    shownAt(50, 710, 'Kettle that was bought from'),
    shownAt(50, 698, 'a shop, from the web or the'),
    shownAt(230, 710, 'The maker pays for the part'),
  ];
  const second = drawn([0, 'Part\tTerms'], ...top.map((line): [number, string] => [12, line]), [20, 'Whisk\tNone']);
  const lines = await linesOf(first.join(''), second);
  expect(lines.filter((line) => line.includes('[continued]'))).toEqual(
    rest.map((text) => `Kettle that was bought from a shop, from the web or the [continued] ${text}`),
  );
});

test.each([
  ['first', 0],
  ['last', 2],
])('a cell that is merged downwards and drawn with its %s row cuts none of its rows', async (_, drawnWith) => {
  const merged = ['The north and', 'the islands that', 'lie off its', 'coast'];
  const rows = [0, 1, 2].map((i) => [
    ...(i === drawnWith ? merged.map((line, j) => shownAt(50, 730 - 12 * j, line)) : []),
    shownAt(230, 730 - 30 * i, `Part ${i} and`),
    shownAt(230, 718 - 30 * i, 'its carriage'),
    shownAt(410, 730 - 30 * i, `${i}.50`),
  ]);
  expect(await linesOf(drawn([0, 'Region\tPart\tSum']) + rows.flat().join(''))).toEqual([
    'Region\tPart\tSum',
    `${merged.join(' ')}\tPart 0 and its carriage\t0.50`,
    '\tPart 1 and its carriage\t1.50',
    '\tPart 2 and its carriage\t2.50',
  ]);
});

test('a line without a first cell stays in the passage of the row above it', async () => {
  const rows = Array.from({ length: 30 }, (_, i) => `Day ${i}\tRent\t9.00\n\t${sentence(20)}\t1.00\n\tFee\t2.00`);
  for (const passage of await passagesOf(`Day\tPayee\tSum\n${rows.join('\n')}`))
    expect(passage).toMatch(/^Day\tPayee\tSum\nDay \d/);
});
