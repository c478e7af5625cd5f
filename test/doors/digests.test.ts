import { expect, test } from 'vitest';
import { digestsOf } from '../../src/doors/openai/recognise.js';
import { sha256 } from '../../src/lib/crypto.js';
import { canonicalJson } from '../../src/lib/json.js';
import type { Said } from '../../src/sessions/index.js';

const question: Said = { role: 'user', parts: [{ type: 'text', text: 'Größe?' }] };
const answer: Said = { role: 'assistant', text: '42', calls: [] };

test.each([
  [[], [question]],
  [[], [answer, question]],
  [[question], [answer, question]],
  [
    [question, answer, question],
    [answer, question, question],
  ],
])("a history's digests are those that earlier releases stored (%#)", (asked, rest) => {
  const digest = (messages: Said[]) => sha256(canonicalJson(['agt_1', null, messages]));
  const whole = [...asked, ...rest];
  expect(digestsOf('agt_1', undefined, whole)).toEqual({ asked: digest(asked), all: digest(whole) });
});
