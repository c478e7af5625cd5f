import { isObject } from '../../../lib/json.js';
import { oncePerObject } from '../../../lib/memo.js';
import { matchesWildcard } from '../../../lib/text.js';
import { type Asked, allTermsOf, askedIn, termsOf } from '../../../lib/words.js';
import type { ToolSpec } from '../../../protocol/events.js';

const MOST_BY_NAME = 20;
const MOST_BY_WORDS = 5;
/** Under 2, so that two words of a description beat one as common in a name. */
const NAME_WEIGHT = 1.5;
/** A tool that fits much worse than the best only shares a common word with the query. */
const SHARE_OF_BEST = 0.4;

interface Terms {
  /** Of the first word of its description, which as a rule says what it does. */
  action: Set<string>;
  name: Set<string>;
  all: Set<string>;
}

interface Scored {
  spec: ToolSpec;
  score: number;
  /** For each word of the query: 0 unless it is in the name or is the tool's action, 1 for the name, and 2 for the action. */
  claims: number[];
}

export interface Hits {
  best: ToolSpec[];
  /** The others that share a word with the query, the better first. */
  rest: ToolSpec[];
}

/** The tools that the query names or, if it says more than names, also those that its words fit best. */
export function search(specs: ToolSpec[], query: string): Hits {
  const words = query.split(/[\s,;:"'`()[\]]+/).filter(Boolean);
  const byWord = words.map((word) => specs.filter((spec) => isNamed(spec, word)));
  const named = [...new Set(byWord.flat())];
  const scored = named.length > 0 && byWord.every((found) => found.length > 0) ? [] : byWords(specs, query);
  const least = (scored[0]?.score ?? 0) * SHARE_OF_BEST;
  const fitting = scored.slice(0, MOST_BY_WORDS).flatMap(({ spec, score }) => (score >= least ? spec : []));
  const best = new Set([...named.slice(0, MOST_BY_NAME), ...fitting, ...leadersOf(scored)]);
  const all = new Set([...named, ...scored.map(({ spec }) => spec)]);
  return { best: [...best], rest: [...all].filter((spec) => !best.has(spec)) };
}

/**
 * For each word, the best of the tools that are most about it. A query and a tool often share only one word, since
 * synonyms do not match, and the many tools that have another of its words would take every place.
 */
function leadersOf(scored: Scored[]): ToolSpec[] {
  const leaders = (scored[0]?.claims ?? []).flatMap((_, word) => {
    const claiming = (claim: number): Scored | undefined => scored.find(({ claims }) => claims[word] === claim);
    return claiming(2) ?? claiming(1) ?? [];
  });
  return scored.flatMap((each) => (leaders.includes(each) ? each.spec : [])).slice(0, MOST_BY_WORDS);
}

/** With or without its server's name, or by a pattern such as `crm__get_*`. */
function isNamed({ name }: ToolSpec, word: string): boolean {
  const [whole, given] = [name.toLowerCase(), word.toLowerCase()];
  return whole.endsWith(`__${given}`) || (given.replaceAll('*', '') !== '' && matchesWildcard(given, whole));
}

/** A rare word counts for more than a common one, and a word of the name or the action for more than one of the description. */
function byWords(specs: ToolSpec[], query: string): Scored[] {
  const has = (terms: Set<string>, word: Asked): boolean => allTermsOf(word).some((term) => terms.has(term));
  const rarities = askedIn(spaced(query)).map((word) => {
    const having = specs.filter((spec) => has(termsOfTool(spec).all, word)).length;
    return { word, rarity: word.weight * Math.log(1 + (specs.length - having + 0.5) / (having + 0.5)) };
  });
  const scored = specs.map((spec) => {
    const { action, name, all } = termsOfTool(spec);
    const weightOf = (word: Asked): number =>
      has(name, word) || has(action, word) ? NAME_WEIGHT : Number(has(all, word));
    return {
      spec,
      score: rarities.reduce((sum, { word, rarity }) => sum + rarity * weightOf(word), 0),
      claims: rarities.map(({ word }) => (has(action, word) ? 2 : Number(has(name, word)))),
    };
  });
  return scored
    .filter(({ score }) => score > 0)
    .sort((a, b) => b.score - a.score || a.spec.name.length - b.spec.name.length);
}

const termsOfTool = oncePerObject(({ name, description, parameters }: ToolSpec): Terms => {
  const fields = isObject(parameters.properties) ? Object.keys(parameters.properties) : [];
  const setOf = (...texts: string[]): Set<string> => new Set(termsOf(spaced(texts.join(' '))));
  return {
    action: setOf(/\p{L}+/u.exec(description)?.[0] ?? ''),
    name: setOf(name),
    all: setOf(name, description, ...fields),
  };
});

/** The words of run_query and of runQuery. */
const spaced = (text: string): string => text.replace(/_+|(?<=\p{Ll})(?=\p{Lu})/gu, ' ');
