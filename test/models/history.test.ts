import { expect, test } from 'vitest';
import { type Answer, bash, inOrder, MODEL_IDS, refuse, turns } from '../support/model.js';
import { frames } from '../support/wire-formats.js';
import { expectSound, useWorld } from '../support/world.js';

const w = useWorld();
const raw = (...events: (object | string)[]): Answer => ({ raw: (response) => response.end(frames(events)) });
const chatCall = (more = {}) => ({
  tool_calls: [{ id: '', function: { name: 'glob', arguments: '{"pattern":"*"}' }, ...more }],
});
const chat = (...deltas: object[]) => raw(...deltas.map((delta) => ({ choices: [{ delta }] })), '[DONE]');
const claude = (block: object, ...deltas: object[]) =>
  raw(
    { type: 'content_block_start', index: 0, content_block: block },
    ...deltas.map((delta) => ({ type: 'content_block_delta', index: 0, delta })),
    {
      type: 'content_block_start',
      index: 1,
      content_block: { type: 'tool_use', name: 'glob', input: { pattern: '*' } },
    },
    { type: 'content_block_stop', index: 1 },
    { type: 'message_stop' },
  );
const png = (bytes: number) => ({
  type: 'image',
  media_type: 'image/jpeg',
  data: Buffer.concat([Buffer.from('89504e470d0a1a0a', 'hex')], bytes).toString('base64'),
});

test.each([
  [
    'a signature',
    'messages/m',
    claude({ type: 'thinking' }, { thinking: 'Hm' }, { signature: 'OPA' }, { signature: 'QUE' }),
    '{"type":"thinking","thinking":"Hm","signature":"OPAQUE"}',
  ],
  [
    'redacted thinking',
    'messages/m',
    claude({ type: 'redacted_thinking', data: 'OPAQUE' }),
    '{"type":"redacted_thinking","data":"OPAQUE"}',
  ],
  [
    'reasoning_content',
    'chat/m',
    chat({ reasoning_content: 'OPA' }, { reasoning_content: 'QUE' }, chatCall()),
    '"reasoning_content":"OPAQUE"',
  ],
  [
    'a thought signature',
    'chat/m',
    chat(chatCall({ extra_content: { google: { thought_signature: 'OPAQUE' } } })),
    '"thought_signature":"OPAQUE"',
  ],
  [
    'reasoning_details',
    'chat/m',
    chat(
      { reasoning_details: [{ type: 't', text: 'H' }] },
      { reasoning_details: [{ type: 't', text: 'm', signature: 'OPAQUE' }] },
      chatCall(),
    ),
    '"reasoning_details":[{"type":"t","text":"Hm","signature":"OPAQUE"}]',
  ],
  [
    'encrypted reasoning',
    'responses/m',
    raw({
      type: 'response.completed',
      response: {
        output: [
          { type: 'reasoning', id: 'rs_1', encrypted_content: 'OPAQUE' },
          { type: 'function_call', name: 'glob', arguments: '{"pattern":"*"}' },
        ],
      },
    }),
    '{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"OPAQUE"}',
  ],
])('%s goes back unchanged to the model that made it, and to no other', async (_, model, answer, expected) => {
  w.model.script = inOrder(answer);
  const session = await w.api.session({ model });
  await session.run('go');
  expect(await session.outcomes()).toEqual(['ok']);
  expect(w.model.last.source).toContain(expected);
  for (const other of [...MODEL_IDS.filter((id) => id !== model), model.replace('/m', '/blind')]) {
    await session.run('again', { model: other });
    expect(w.model.last.source).not.toContain('OPAQUE');
  }
  expect(JSON.stringify(await session.get('/messages'))).not.toContain('signature');
});

test('empty messages, blank inputs, silent commands and illegal names leave a history that every provider takes', async () => {
  w.model.script = inOrder({ say: ' \n', calls: [bash('true'), ['not.a tool', '[1]'], ['', '']] }, { say: [] });
  const session = await w.api.session();
  await session.run(' ');
  for (const model of MODEL_IDS) expect(await session.run('next', { model })).toMatchObject({ status: 'completed' });
  expect(w.model.last.source).toContain('"name":"not_a_tool","input":{}');
  await expectSound(session);
});

test.each(MODEL_IDS)('each request to %s extends the one before', async (model) => {
  w.model.script = turns([
    ['glob', '{"pattern": "b"}'],
    ['glob', { pattern: 'a' }],
  ]);
  const session = await w.api.session({ model });
  await session.run('one');
  await session.run('two');
  const parts = w.model.asked.map(({ source }) => {
    const body = JSON.parse(source, (key, value) => (key === 'cache_control' ? undefined : value));
    return JSON.stringify([body.tools, body.system ?? body.instructions, ...(body.messages ?? body.input)]).slice(
      0,
      -1,
    );
  });
  expect(parts.slice(1).map((part, i) => part.startsWith(parts[i] ?? '-'))).toEqual([true, true, true]);
  expect(await session.events('context_updated')).toHaveLength(1);
});

test.each(MODEL_IDS)('an image goes to %s under its true type, unless it is too large', async (model) => {
  const session = await w.api.session({ model });
  await session.run([png(64)]);
  expect(w.model.last.source).toMatch(/image\/png.{1,20}iVBORw0KGgo/);
  await session.run([png(5 << 20)]);
  expect(w.model.last.input).toContain('too large');
  const [{ content }] = (await session.get('/messages')).data;
  expect(await w.api.bytes(`${session.path}/blobs/${content[0].blob_id}`)).toHaveLength(64);
});

test('a model without vision gets a note', async () => {
  await (await w.api.session({ model: 'chat/blind' })).run([png(64)]);
  expect(w.model.last.input).toContain('cannot see images');
});

test('an image that the provider refuses becomes a note, for this turn and all later ones', async () => {
  w.model.script = ({ source }) =>
    source.includes('base64') ? refuse(400, { message: 'Could not process image' }) : { say: 'fine' };
  const session = await w.api.session();
  expect(await session.run([png(64)])).toMatchObject({ status: 'completed' });
  expect(await session.run('again')).toMatchObject({ status: 'completed' });
  expect(w.model.asked).toHaveLength(3);
  expect(w.model.last.source).toContain('the provider refused it');
});
