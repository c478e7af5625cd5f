// How text is taken apart for searching, for memory, knowledge, runs and teams alike. No language is detected, since a
// query is too short for that. A word has an exact term, and a loose one that its other forms share.

import { LRUCache } from 'lru-cache';
import snowball from 'snowball-stemmers';

/** Stored beside terms. Those of version 0 are PostgreSQL's English stems, or plain words, and are made anew in the background. */
export const TERMS_VERSION = 1;

const MOST_ASKED = 64;
/** A query of up to this many words is taken for keywords, in which each word is meant. */
const KEYWORDS = 3;
/** It begins a loose term. */
export const LOOSE = '~';
/** It ends a term that is the beginning of a word. */
const BEGUN = '*';
const LONGEST_BEGINNING = 20;

const UNSPACED = /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Hangul}\p{Script=Thai}ー]+/gu;
/** Words, and chains of them such as HS-12-33, max_tokens and 3.2.1. */
const CHAIN = /[\p{L}\p{N}\p{M}]{1,100}(?:[-_./:][\p{L}\p{N}\p{M}]{1,100}){0,15}/gu;
/** 1,500, but not two cells of a CSV row. */
const THOUSANDS = /(?<![\w.,-])\d{1,3}(?:,\d{3}){1,4}(?!\w|,\S)/g;
/** U.S and I.T, before any last dot. */
const DOTTED = /(?<![\w.])[A-Z](?:\.[A-Z]){1,5}(?!\.?\w)/g;
/** Names that only their signs tell apart. */
const SPELLED_OUT: Record<string, string> = { 'c++': 'cpp', 'c#': 'csharp', 'f#': 'fsharp' };
const STOP_WORDS = new Set(
  `i me my myself we our ours ourselves you your yours yourself yourselves he him his himself she her hers herself it its
   itself they them their theirs themselves what which who whom this that these those am is are was were be been being have
   has had having do does did doing a an the and but if or because as until while of at by for with about against between
   into through during before after above below to from up down in out on off over under again further then once here there
   when where why how all any both each few more most other some such no nor not only own same so than too very s t can will
   just don should now`.split(/\s+/),
);

const [english, german, russian, arabic] = ['english', 'german', 'russian', 'arabic'].map((name) => {
  let stemmer: ReturnType<typeof snowball.newStemmer> | undefined;
  return (word: string): string => {
    stemmer ??= snowball.newStemmer(name);
    return stemmer.stem(word) || word;
  };
}) as [Stem, Stem, Stem, Stem];
type Stem = (word: string) => string;
type Forms = [exact: string, loose: string];

/** Scripts that are written without spaces give each pair of neighbours, and each Han character, which has a meaning by itself. */
function chainsOf(text: string): string[] {
  const spaced = text
    .normalize('NFKC')
    .replace(/[\u00ad\u2060]/g, '')
    .replace(/[\u2010-\u2013\u2212]/g, '-')
    .replace(THOUSANDS, (number) => number.replaceAll(',', '.'))
    .replace(DOTTED, (letters) => letters.replaceAll('.', ''))
    // 401(k) is a chain.
    .replace(/(?<=\d)\(([a-z])\)/gi, '-$1')
    .replace(/\b(?:c\+\+|[cf]#)/gi, (name) => `${name[0]} ${SPELLED_OUT[name.toLowerCase()]} `)
    .replace(UNSPACED, (run) => {
      const characters = [...run];
      const pairs = characters.slice(1).map((character, i) => characters[i] + character);
      return ` ${[...pairs, ...characters.filter((character) => pairs.length === 0 || /\p{Script=Han}/u.test(character))].join(' ')} `;
    });
  return spaced.match(CHAIN) ?? [];
}

const partsOf = (chain: string): string[] => chain.split(/[-_./:]/);

function folded(word: string): string {
  return word
    .normalize('NFD')
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC')
    .toLowerCase();
}

/** The words of a text, in lower case and without accents. */
export function wordsOf(text: string): string[] {
  return chainsOf(text).flatMap(partsOf).map(folded).filter(Boolean);
}

const known = new LRUCache<string, Forms>({ max: 20_000, memoMethod: (word) => stemsOf(word) });

function stemsOf(word: string): Forms {
  const plain = folded(word);
  if (/^\p{Script=Cyrillic}+$/u.test(plain)) {
    const stem = folded(russian(word.toLowerCase().replaceAll('ё', 'е').replaceAll('\u0301', '')));
    // The stemmer takes the end of some nouns for a verb's, so it is asked again about what is left.
    return [stem, stem.length > 4 ? russian(stem) : stem];
  }
  if (/\p{Script=Arabic}/u.test(plain)) {
    const bare = plain
      .replace(/[\u064b-\u065f\u0670\u0640]/g, '')
      .replace(/[آأإٱ]/g, 'ا')
      .replace(/[ىی]/g, 'ي')
      .replaceAll('ک', 'ك')
      .replace(/[٠-٩۰-۹]/g, (digit) => `${digit.charCodeAt(0) % 16}`)
      .replace(/^[وف]?(?:[بك]?ال|لل)(?=..)/, '');
    // The stemmer leaves the ا of a feminine plural.
    return [bare.replace(/ة$/, 'ه'), arabic(bare.replace(/(?<=...)ات$/, 'ة'))];
  }
  // Hebrew's vowel points.
  const latin = plain.replaceAll('ß', 'ss').replace(/[\u0591-\u05c7]/g, '');
  if (!/^[a-z]+$/.test(latin)) return [latin, latin];
  // Müller is also typed Mueller.
  return [english(latin), german(latin.replace(/innen$/, 'in').replace(/(?<=[ao]|(?<![aeq])u)e(?=..)/g, ''))];
}

/** A chain as a whole, and its pieces between slashes or dots, where they are codes or hyphenated words. */
function codesOf(chain: string): Forms[] {
  if (!/[-_./:]/.test(chain)) return [];
  const codes = new Set([
    ...[chain, ...chain.split(/[/:]/)].filter((each) => /\d/.test(each)),
    ...chain.split(/[./:]/),
  ]);
  return [...codes].flatMap((code): Forms[] => {
    const parts = partsOf(code).map(folded);
    const joined = parts.join('');
    return parts.length > 1 && joined.length <= 100 ? [[parts.join('-'), known.memo(joined)[1]]] : [];
  });
}

/** What a text is indexed by, as often as each occurs. A stop word counts only with a capital: IT, Will, plan A. */
export function termsOf(text: string): string[] {
  const terms: string[] = [];
  const add = ([exact, loose]: Forms): void => {
    if (exact) terms.push(exact);
    if (loose !== exact) terms.push(LOOSE + loose);
  };
  for (const chain of chainsOf(text)) {
    for (const word of partsOf(chain)) {
      const lower = word.toLowerCase();
      if (!STOP_WORDS.has(lower)) add(known.memo(word));
      else if (word !== lower) terms.push(word);
    }
    codesOf(chain).forEach(add);
  }
  return terms;
}

/** One word or code of a query. */
export interface Asked {
  exact: string;
  /** The terms of its other forms, which count for less. */
  loose: string[];
  /** 1, or less for what may not be meant by itself. */
  weight: number;
  /** `code` names one thing, such as a part. `hint` only orders what the rest has found. */
  kind: 'word' | 'code' | 'hint';
}

export const allTermsOf = ({ exact, loose }: Asked): string[] => [exact, ...loose];

function askedOf([exact, loose]: Forms, typed: string, weight: number): Asked {
  // The last two are what version 0 has stored.
  const others = [LOOSE + exact, LOOSE + loose, loose, ...(/^[a-z]*$/.test(typed) ? [] : [typed, english(typed)])];
  const isCode = /\d/.test(exact) && exact.length >= (/^\d+$/.test(exact) ? 5 : 4);
  return {
    exact,
    loose: [...new Set(others)].filter((term) => term && term !== exact),
    weight,
    kind: isCode ? 'code' : 'word',
  };
}

/** For a search that filters and does not rank: the terms that a text is found by. */
export function filterTermsOf(text: string): string[] {
  return [...new Set([...wordsOf(text), ...pairsOf(text), ...termsOf(text)])];
}

/** The further terms by which a word or a code is found before it has been typed to its end. Up to `most`, the first words' first. */
export function beginningsOf(text: string, most: number): string[] {
  const beginnings = new Set<string>();
  for (const whole of new Set([...wordsOf(text), ...pairsOf(text)])) {
    // A pair's first half is never cut.
    let begun = whole.slice(0, whole.indexOf('-') + 1);
    for (const character of [...whole.slice(begun.length)].slice(0, -1).slice(0, LONGEST_BEGINNING)) {
      if (beginnings.size === most) return [...beginnings];
      begun += character;
      beginnings.add(begun + BEGUN);
    }
  }
  return [...beginnings];
}

/**
 * What such a search needs: one form of each word, and one of each of the `pairs`, which version 0 has not stored.
 * Each may be only a beginning, unless the query is in double quotes.
 */
export function filterFor(query: string): { words: string[][]; pairs: string[][] } {
  const isQuoted = /^\s*["“].*["”]\s*$/s.test(query);
  const asTyped = (term: string): string[] => (isQuoted ? [term] : [term, term + BEGUN]);
  // With no ranking to put them last, short stems would give "care" for "car".
  const isTelling = (term: string): boolean => !/^~?[a-z]{0,3}$/.test(term);
  const words = [...new Set(chainsOf(query).flatMap(partsOf))].map((word) => {
    const { exact, loose } = askedOf(known.memo(word), folded(word), 1);
    return [...new Set([...asTyped(folded(word)), exact, ...loose.filter(isTelling)])];
  });
  return { words: words.filter(([plain]) => plain), pairs: pairsOf(query).map(asTyped) };
}

/** The neighbours in each code, so that HS-12-33 is not HS-33-12, and a part of it finds it too. */
function pairsOf(text: string): string[] {
  const codes = chainsOf(text).filter((chain) => /\d/.test(chain));
  return codes
    .map((code) => partsOf(code).map(folded))
    .flatMap((parts) => parts.slice(1).map((part, i) => `${parts[i]}-${part}`));
}

/** What a query looks for. */
export function askedIn(query: string): Asked[] {
  const chains = chainsOf(query);
  const words = chains.flatMap(partsOf);
  const areKeywords = words.length <= KEYWORDS;
  // Where most words have a capital, none is a name for that reason.
  const hasLowerCase = 2 * words.filter((word) => /^\p{Ll}/u.test(word)).length >= words.length;
  const inMidSentence = new Set(query.match(/(?<=[\p{L}\p{N},] )\p{Lu}\p{L}*/gu));
  const isShouted = !/\p{Ll}/u.test(query);
  const asked = new Map<string, Asked>();
  const add = (each: Asked): unknown => each.exact && !asked.has(each.exact) && asked.set(each.exact, each);
  for (const chain of chains) {
    const codes = codesOf(chain).map((code) => askedOf(code, code[0], /\d/.test(code[0]) ? 1 : 0.5));
    codes.forEach(add);
    for (const word of partsOf(chain)) {
      const [lower, upper] = [word.toLowerCase(), word.toUpperCase()];
      if (!STOP_WORDS.has(lower)) {
        add(askedOf(known.memo(word), folded(word), codes.some(({ kind }) => kind === 'code') ? 0.5 : 1));
        continue;
      }
      const isAcronym = word === upper && word.length > 1 && (areKeywords || !isShouted);
      const isName =
        word !== lower &&
        word !== 'I' &&
        (words.length === 1 || (inMidSentence.has(word) && (hasLowerCase || areKeywords)));
      if (isAcronym || isName) add({ exact: word, loose: [], weight: 1, kind: 'word' });
      else if (areKeywords)
        add({ exact: word === lower ? upper : word, loose: [], weight: 0.5, kind: words.length > 1 ? 'hint' : 'word' });
    }
  }
  // A code that was typed with spaces.
  if (chains.length > 1 && words.length <= KEYWORDS + 1 && /\d/.test(query)) {
    const parts = words.map(folded);
    add(askedOf([parts.join('-'), parts.join('')], '', 1));
  }
  return [...asked.values()].sort((a, b) => b.exact.length - a.exact.length).slice(0, MOST_ASKED);
}
