const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Script=Thai}ー]+/gu;

/**
 * The words of a text, for searching. Scripts that are written without spaces give each pair of neighbours, and each
 * Han character, which is a word's worth of meaning by itself.
 */
export function wordsOf(text: string): string[] {
  const spaced = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC')
    .toLowerCase()
    .replace(UNSPACED, (run) => {
      const characters = [...run];
      const pairs = characters.slice(1).map((character, i) => characters[i] + character);
      return ` ${[...pairs, ...characters.filter((character) => pairs.length === 0 || /\p{Script=Han}/u.test(character))].join(' ')} `;
    });
  return spaced.match(/[\p{L}\p{N}\p{M}]{1,100}/gu) ?? [];
}
