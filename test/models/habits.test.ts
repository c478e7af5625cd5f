// What models write that is not quite what was asked for.
import { describe, expect, test } from 'vitest';
import { lostCallWarnings } from '../../src/infra/models/lost-calls.js';
import { ReplyBuilder } from '../../src/infra/models/reply.js';
import { closesUnopenedTag } from '../../src/infra/models/think-tags.js';
import { quoteLargeNumbers } from '../../src/lib/json-numbers.js';
import { faultAgainst } from '../../src/lib/json-schema.js';
import { coerceStrings } from '../../src/lib/schema-coercion.js';
import { NO_USAGE } from '../../src/protocol/common.js';
import { inOrder, MODEL_IDS, turns } from '../support/model.js';
import { useWorld } from '../support/world.js';

const w = useWorld();

describe('reasoning in tags', () => {
  test.each([
    ['\n<think>a < b</think>\n\nYes', ['thinking:a < b', 'text:Yes']],
    ['[THINK]so[/THINK]Use <think> tags', ['thinking:so', 'text:Use <think> tags']],
    ['<think></think> No', ['text:No']],
    ['<thin ice', ['text:<thin ice']],
    ['<th', ['text:<th']],
    ['Write <think>x</think>', ['text:Write <think>x</think>']],
    ['<think>It is 4', ['thinking:It is 4', 'text:<think>It is 4']],
  ])('%j is parted in the same way wherever the stream splits it', (said, expected) => {
    for (let size = 1; size <= said.length; size++) {
      const streamed: string[] = [];
      const reply = new ReplyBuilder(({ index, kind, delta }) => {
        streamed[index] = (streamed[index] ?? `${kind}:`) + delta;
      });
      const block = reply.open('text');
      for (let at = 0; at < said.length; at += size) reply.add(block, said.slice(at, at + size));
      reply.complete(block, said);
      reply.end('stop');
      expect(reply.finish(false).blocks.map((each) => `${each.type}:${'text' in each && each.text}`)).toEqual(expected);
      expect(streamed).toEqual(expected);
    }
  });

  test.each(MODEL_IDS)('that the template of %s opened costs the session one more request', async (model) => {
    w.model.script = () => ({ say: ['musing\n</th', 'ink>\n\nBlue'] });
    const session = await w.api.session({ model });
    for (const input of ['colour?', 'again']) expect(await session.run(input)).toMatchObject({ output_text: 'Blue' });
    expect(w.model.asked).toHaveLength(3);
    expect(w.model.last.source).not.toContain('musing');
  });

  test.each(['End it with </think>.', 'Use `</think>`', '```\n</think>\n```', 'As in <think>x</think>'])(
    'is not what %j is',
    (text) => expect(closesUnopenedTag(text)).toBe(false),
  );

  test.each(MODEL_IDS)('of %s is neither the answer nor sent back', async (model) => {
    w.model.script = inOrder({ say: ['<thi', 'nk>musing</th', 'ink>Blue'] });
    const session = await w.api.session({ model });
    expect(await session.run('colour?')).toMatchObject({ output_text: 'Blue' });
    await session.run('again');
    expect(w.model.last.source).not.toContain('musing');
  });
});

test.each([
  ['```json\n{"name": "grep", "parameters": {"pattern": "x"}}\n```', 1],
  ['Looking.\n<function=grep><parameter=pattern>x</parameter></function>', 1],
  ['[TOOL_CALLS]grep{"pattern": "x"}', 1],
  ['[grep(pattern="x")]', 1],
  ['I used grep (twice) to find it.', 0],
  ['{"name": "Ada", "arguments": ["none"]}', 0],
])('the text %j has %i warnings of a call', (text, count) => {
  const tools = [{ name: 'grep', description: '', parameters: {} }];
  expect(
    lostCallWarnings('p/m', { blocks: [{ type: 'text', text }], stop: 'end_turn', usage: NO_USAGE }, tools),
  ).toHaveLength(count);
});

test('a string becomes what the schema wants only where it is exactly that, and no string would do', () => {
  const schema = {
    properties: {
      rows: { type: 'array', items: { $ref: '#/$defs/row' } },
      either: { type: ['string', 'number'] },
      flag: { anyOf: [{ type: 'boolean' }, { type: 'null' }] },
    },
    additionalProperties: { type: 'integer' },
    $defs: { row: { type: 'object', properties: { n: { type: 'number' } } } },
  };
  const kept = { either: '5', zip: '007', blank: '', id: '9007199254740993' };
  expect(coerceStrings(schema, { rows: '[{"n": "-1.5"}]', flag: 'false', ...kept })).toEqual({
    rows: [{ n: -1.5 }],
    flag: false,
    ...kept,
  });
});

test('only numbers that parsing would alter are quoted', () => {
  const json = '[9007199254740993, 9007199254740991, 0.12345678901234567890, 1e999, "a\\" 9007199254740993"]';
  expect(JSON.parse(quoteLargeNumbers(json))).toEqual([
    '9007199254740993',
    2 ** 53 - 1,
    expect.closeTo(0.1234567, 6),
    '1e999',
    'a" 9007199254740993',
  ]);
});

test('a client tool gets a large integer as its digits, and a quoted number as a number', async () => {
  const tool = (name: string, type: string) => ({
    name,
    parameters: { properties: { id: { type }, n: { type: 'integer' } } },
  });
  const args = '{"id": 1234567890123456789, "n": "2"}';
  w.model.script = turns([
    ['by_number', args],
    ['by_text', args],
  ]);
  const session = await w.api.session({ client_tools: [tool('by_number', 'integer'), tool('by_text', 'string')] });
  const pending: { arguments: object; large_numbers?: string[] }[] = await session.pending(
    await session.start('go'),
    2,
  );
  expect(pending.map((action) => [action.arguments, action.large_numbers])).toEqual([
    [{ id: '1234567890123456789', n: 2 }, ['/id']],
    [{ id: '1234567890123456789', n: 2 }, undefined],
  ]);
});

test.each([
  ['^\\d+\\-\\#\\ \\p{L}$', '12-# é', '12-# 3'],
  ['^[\\w-.]+$', 'a-b.c', 'a,b'],
  ['^{[a-z]{2}}$', '{ab}', '{abc}'],
  ['\\A(?P<year>\\d{4})\\Z', '1999', '19999'],
])('the pattern %s is applied as its author meant it', (pattern, good, bad) => {
  const schema = { properties: { key: { type: 'string', pattern } } };
  expect(faultAgainst(schema, { key: good })).toBeUndefined();
  expect(faultAgainst(schema, { key: bad })).toMatch(/does not match/);
});

test("a pattern that cannot be read is left to its tool, and fails an output's check", () => {
  const schema = { type: 'string', pattern: '^a++$' };
  expect(faultAgainst(schema, 'aa')).toBeUndefined();
  expect(faultAgainst(schema, 'aa', 'refuse')).toMatch(/cannot be applied/);
});

test('a message that used up its limit is cut short, whatever the provider calls it', async () => {
  w.model.script = () => ({ say: 'half of', tokens: [100, 60] });
  const session = await w.api.session({ model: 'responses/m', settings: { max_output_tokens: 60 } });
  expect(await session.run('go')).toMatchObject({ status: 'incomplete', stop_reason: 'length' });
});

test('tokens that the server kept to itself are a warning', async () => {
  w.model.script = () => ({ tokens: [400, 18] });
  const session = await w.api.session();
  await session.run('go');
  expect(await session.events('warning')).toMatchObject([{ data: { code: 'empty_answer' } }]);
});
