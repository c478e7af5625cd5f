import { CELL_BREAK } from './layout.js';

/** Joins the words that a line's end has broken. The hyphen stays where the document has it elsewhere, or in a name or code. */
export function withWordsWhole(text: string): string {
  const hyphenated = new Set(text.toLowerCase().match(/(?<!\p{L})\p{L}+-\p{L}+/gu));
  return text
    .replace(
      /(?<![\p{L}\p{N}])([\p{L}\p{N}]+)([-\u00ad\u2010])(\v|\n(?![^\n]*\t))(?!(?:and|or|und|oder) )([\p{L}\p{N}]+)(\S* ?)/gu,
      (_, head: string, hyphen: string, end: string, tail: string, rest: string) => {
        const isOneWord = /^\p{L}*\p{Ll} \p{Ll}+$|^\p{Lu}{4,} \p{Lu}+$/u.test(`${head} ${tail}`);
        const isBroken = hyphen === '\u00ad' || (isOneWord && !hyphenated.has(`${head}-${tail}`.toLowerCase()));
        return `${head}${isBroken ? '' : '-'}${tail}${end === CELL_BREAK ? rest : `${rest.trimEnd()}\n`}`;
      },
    )
    .replace(/(?<=[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}])\v(?=[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}])/gu, '')
    .replaceAll(CELL_BREAK, ' ')
    .replaceAll('\n\n', '\n')
    .replaceAll('\u00ad', '');
}
