type Unzip = (zip: Uint8Array, options: { filter(file: { name: string }): boolean }) => Record<string, Uint8Array>;

/**
 * The text of a Word or Excel file, or null for any other zip. It is sent to QuickJS as source, so it may use nothing
 * from outside itself. The zip comes as latin1, and the text goes back as the bytes of its UTF-8.
 */
export function officeText(zip: string, unzip: Unzip): string | null {
  const bytes = new Uint8Array(zip.length);
  for (let i = 0; i < zip.length; i++) bytes[i] = zip.charCodeAt(i);
  const wanted = /^(word\/document|xl\/(workbook|styles|sharedStrings|worksheets\/[^/]+))\.xml$|^xl\/_rels\/workbook/;
  const files = unzip(bytes, { filter: ({ name }) => wanted.test(name) });
  const read = (name: string): string => {
    const file = files[name] ?? new Uint8Array();
    const parts: string[] = [];
    for (let at = 0; at < file.length; at += 8192) parts.push(String.fromCharCode(...file.subarray(at, at + 8192)));
    return parts.join('').replace(/(<\/?)x:/g, '$1');
  };
  const named: Record<string, string> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };
  const utf8 = (code: number): string =>
    encodeURIComponent(String.fromCodePoint(code)).replace(/%(..)/g, (_, hex) =>
      String.fromCharCode(Number.parseInt(hex, 16)),
    );
  const plain = (xml: string): string =>
    xml
      .replace(/<[^>]*>/g, '')
      .replace(
        /&(#?\w+);/g,
        (all, name: string) => named[name] ?? (name[0] === '#' ? utf8(Number(name.replace('#', '0'))) : all),
      );
  const elements = (xml: string, tag: string): [attributes: string, inside: string][] =>
    [...xml.matchAll(new RegExp(`<${tag}(\\s[^>]*?)??(?:/>|>(.*?)</${tag}>)`, 'gs'))].map((match) => [
      match[1] ?? '',
      match[2] ?? '',
    ]);
  const attribute = (attributes: string, name: string): string =>
    plain(new RegExp(`\\s${name}="([^"]*)"`).exec(attributes)?.[1] ?? '');

  if (files['word/document.xml']) {
    const marked = read('word/document.xml')
      .replace(/>\s*\n\s*</g, '><')
      .replace(/<(w:delText|w:instrText|w:tabs|mc:Fallback)\b.*?<\/\1>/gs, '')
      .replace(/<w:pStyle w:val="Heading([1-6])"/g, (_, level) => `${'#'.repeat(Number(level))} <`)
      .replace(/<w:numPr>/g, '- ')
      .replace(/<w:tab\/>|(<\/w:p>|<w:p\b[^>]*\/>)?<\/w:tc>/g, '\t')
      .replace(/<\/w:(p|tr)>|<w:(p|br|cr)\b[^>]*\/>/g, '\n');
    return plain(marked).replace(/\t\n/g, '\n').trim();
  }
  if (!files['xl/workbook.xml']) return null;

  const [workbook, styles] = [read('xl/workbook.xml'), read('xl/styles.xml')];
  const textIn = (xml: string): string =>
    elements(xml.replace(/<rPh\b.*?<\/rPh>/gs, ''), 't')
      .map(([, inside]) => plain(inside))
      .join('');
  const strings = elements(read('xl/sharedStrings.xml'), 'si').map(([, inside]) => textIn(inside));
  const formats = new Map(
    elements(styles, 'numFmt').map(([a]) => [attribute(a, 'numFmtId'), attribute(a, 'formatCode')]),
  );
  const isDate = elements(elements(styles, 'cellXfs')[0]?.[1] ?? '', 'xf').map(([a]) => {
    const id = attribute(a, 'numFmtId');
    return (
      /^(1[4-9]|2[0-2])$/.test(id) || /[dyh]/i.test((formats.get(id) ?? '').replace(/"[^"]*"|\[[^\]]*\]|\\./g, ''))
    );
  });
  const epoch = /date1904="(1|true)"/.test(workbook) ? 24_107 : 25_569;
  const cellText = ([attributes, inside]: [string, string]): string => {
    const [type, value] = [attribute(attributes, 't'), plain(/<v>(.*?)<\/v>/s.exec(inside)?.[1] ?? '')];
    if (type === 'inlineStr') return textIn(inside);
    if (value === '') return inside.includes('<f') ? `=${plain(inside)}` : '';
    if (type === 's' || type === 'b') return (type === 's' ? strings : ['FALSE', 'TRUE'])[Number(value)] ?? '';
    const date = new Date(Math.round((Number(value) - epoch) * 86_400) * 1000);
    if ((type && type !== 'n') || !isDate[Number(attribute(attributes, 's'))] || Number.isNaN(+date)) return value;
    return Number(value) < 1
      ? date.toISOString().slice(11, 19)
      : date.toISOString().slice(0, 19).replace('T00:00:00', '');
  };
  const targets = new Map(
    elements(read('xl/_rels/workbook.xml.rels'), 'Relationship').map(([a]) => [
      attribute(a, 'Id'),
      attribute(a, 'Target'),
    ]),
  );
  const lines: string[] = [];
  for (const [sheet] of elements(workbook, 'sheet')) {
    lines.push(`--- Sheet ${attribute(sheet, 'name')} ---`);
    for (const [, row] of elements(
      read(`xl/${targets.get(attribute(sheet, '\\w+:id'))?.replace(/^\/?xl\//, '')}`),
      'row',
    )) {
      const cells: string[] = [];
      for (const cell of elements(row, 'c')) {
        const column = [...attribute(cell[0], 'r').replace(/\d/g, '')].reduce(
          (n, letter) => n * 26 + letter.charCodeAt(0) - 64,
          0,
        );
        cells[column > 0 ? column - 1 : cells.length] = cellText(cell).replace(/[\t\r\n]+/g, ' ');
      }
      if (cells.some(Boolean)) lines.push(cells.join('\t').replace(/\t+$/, ''));
    }
  }
  return lines.join('\n');
}
