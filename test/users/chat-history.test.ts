// What people do in a chat: stop, edit, regenerate, open a second tab, and come back to a conversation that has gone.
import { expect, test, vi } from 'vitest';
import { Client, Session } from '../support/client.js';
import { inOrder, latch, never, refuse, turns } from '../support/model.js';
import { until } from '../support/servers.js';
import { expectSound, LOOPBACK, useWorld } from '../support/world.js';

const w = useWorld({ env: LOOPBACK });

/** An id and a text. Those whose id begins with "u" are the user's. */
type Message = [id: string, text: string];

async function pageOf(agent = {}, rights = {}) {
  await w.api.send('POST', '/v1/agents', { name: 'shop', tools: [], ...agent });
  const api = new Client(
    w.api.url,
    (await w.api.post('/v1/users/ada/tokens', { agents: ['shop'], send: true, ...rights })).token,
  );
  const roleOf = (id: string) => (id.startsWith('u') ? 'user' : 'assistant');
  const chunksOf = async (response: Response) =>
    [...(await response.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data ?? ''));
  const page = {
    api,
    begin(messages: Message[], more = {}, signal?: AbortSignal) {
      const all = messages.map(([id, text]) => ({ id, role: roleOf(id), parts: [{ type: 'text', text }] }));
      return api.send('POST', '/ai-sdk/shop', { id: 'chat', messages: all, ...more }, {}, signal);
    },
    chunksOf,
    textOf: async (response: Response) => (await chunksOf(response)).flatMap(({ delta }) => delta ?? []).join(''),
    send: async (messages: Message[], more = {}) => page.textOf(await page.begin(messages, more)),
    async agUi(messages: Message[], more = {}) {
      const all = messages.map(([id, content]) => ({ id, role: roleOf(id), content }));
      return page.textOf(
        await api.send('POST', '/ag-ui/shop', { threadId: 'chat', runId: crypto.randomUUID(), messages: all, ...more }),
      );
    },
  };
  return page;
}
const session = async () => new Session(w.api, (await w.api.all('/v1/sessions'))[0].id);
const withoutTime = (text: string) => text.replace(/\s*<time>.*<\/time>\s*/s, '');
/** The conversation as the model was last sent it. */
const heard = () => w.model.last.said.map(({ text }) => withoutTime(text));
const echo = () => {
  w.model.script = ({ input }) => ({ say: `to ${withoutTime(input)}` });
};
const FIRST: Message[] = [
  ['u1', 'one'],
  ['a1', 'to one'],
];
const BOTH: Message[] = [...FIRST, ['u2', 'two'], ['a2', 'to two']];

async function afterTwoTurns() {
  const page = await pageOf();
  echo();
  await page.send(BOTH.slice(0, 1));
  await page.send(BOTH.slice(0, 3));
  return page;
}

test.each<[string, Message[], string[], number]>([
  ['the next message', [...BOTH, ['u3', 'new']], ['one', 'to one', 'two', 'to two', 'new'], 0],
  ['only the new message', [['u3', 'new']], ['one', 'to one', 'two', 'to two', 'new'], 0],
  [
    'only the last answer and the new message',
    [...BOTH.slice(3), ['u3', 'new']],
    ['one', 'to one', 'two', 'to two', 'new'],
    0,
  ],
  ['an edit under its old id', [...FIRST, ['u2', 'new']], ['one', 'to one', 'new'], 1],
  ['an edit under a new id', [...FIRST, ['u9', 'new']], ['one', 'to one', 'new'], 1],
  ['the first message again, without what followed', [['u1', 'one']], ['one'], 1],
  [
    'a history under other ids',
    [...BOTH.map(([id, text]): Message => [`${id}x`, text]), ['u3', 'new']],
    ['one', 'to one', 'two', 'to two', 'new'],
    0,
  ],
  [
    'turns that the server lacks',
    [...BOTH, ['u3', 'lost'], ['a3', 'kept by the page'], ['u4', 'new']],
    ['one', 'to one', 'two', 'to two', 'lost', 'kept by the page', 'new'],
    0,
  ],
  [
    'a lost turn with the words of an earlier one',
    [...BOTH, ['u3', 'one'], ['a3', 'again'], ['u4', 'new']],
    ['one', 'to one', 'two', 'to two', 'one', 'again', 'new'],
    0,
  ],
  [
    'another tab, which went on differently',
    [...FIRST, ['u8', 'other'], ['a8', 'to other'], ['u9', 'new']],
    ['one', 'to one', 'other', 'to other', 'new'],
    1,
  ],
])('a page sends %s', async (_, messages, conversation, rewinds) => {
  await (await afterTwoTurns()).agUi(messages);
  expect([heard(), w.model.asked.length]).toEqual([conversation, 3]);
  expect(await w.api.all('/v1/audit?action=session.rewound')).toHaveLength(rewinds);
  expect(await (await session()).events('input_received')).toHaveLength(3);
  await expectSound(await session());
});

test('a message that comes again runs once: at the same moment, alone, or with its answer', async () => {
  const page = await pageOf();
  echo();
  expect(await Promise.all([1, 2, 3].map(() => page.agUi([['u1', 'one']])))).toEqual(['to one', 'to one', 'to one']);
  await page.send([['u2', 'two']]);
  await page.send([['u3', 'three']]);
  expect([await page.send([['u2', 'two']]), await page.agUi(FIRST), w.model.asked.length]).toEqual([
    'to two',
    'to one',
    3,
  ]);
  expect(await w.api.all('/v1/sessions')).toHaveLength(1);
});

test('the usual turn of a chat, and of an OpenAI conversation, opens no transaction', async () => {
  const page = await afterTwoTurns();
  const messages = [{ role: 'user', content: 'one' }];
  await w.api.post('/openai/v1/chat/completions', { model: 'shop', messages });
  const appends = vi.spyOn(w.service.services.store, 'appendTogether');
  w.cleanUps.push(() => appends.mockRestore());
  await page.send([...BOTH, ['u3', 'new']]);
  messages.push({ role: 'assistant', content: 'to one' }, { role: 'user', content: 'two' });
  const { choices } = await w.api.post('/openai/v1/chat/completions', { model: 'shop', messages });
  expect([appends.mock.calls.filter(([{ row }]) => row).length, choices[0].message.content]).toEqual([2, 'to two']);
});

/** The conversation as a new tab has it, under ids of its own. */
async function loadedBy(api: Client): Promise<Message[]> {
  return (await api.all(`${(await session()).path}/messages`)).map(({ role, content }, i) => [
    `${role}-${i}`,
    content.flatMap(({ text }: { text?: string }) => text ?? []).join('\n'),
  ]);
}

test("a new tab goes on after a message that came with the page's context, or was only an attachment", async () => {
  const page = await pageOf();
  w.model.script = () => ({ say: 'ok' });
  await page.agUi([['u1', 'one']], { context: [{ description: 'cart', value: 'empty' }] });
  await page.agUi([...(await loadedBy(page.api)), ['u2', 'two']]);
  const file = { id: 'u3', role: 'user', parts: [{ type: 'file', url: 'data:text/plain;base64,aGk=' }] };
  await page.send([], { messages: [file] });
  await page.send([...(await loadedBy(page.api)), ['u4', 'new']]);
  expect(await w.api.all('/v1/audit?action=session.rewound')).toEqual([]);
  expect(await (await session()).events('history_added')).toEqual([]);
  expect(heard()).toHaveLength(7);
});

test('a new tab edits the message after the first of two that are alike', async () => {
  const page = await afterTwoTurns();
  await page.send([...BOTH, ['u3', 'one']]);
  const loaded = await loadedBy(page.api);
  await page.send([...loaded.slice(0, 2), ['u9', 'edited']]);
  expect(heard()).toEqual(['one', 'to one', 'edited']);
});

test('a new tab regenerates the only answer, and a retry of a lost message takes back no turn with its words', async () => {
  const [page, again] = [await pageOf(), { trigger: 'regenerate-message' }];
  echo();
  await page.send(BOTH.slice(0, 1));
  await page.send((await loadedBy(page.api)).slice(0, 1), again);
  expect(heard()).toEqual(['one']);
  await page.send([['u2', 'two']]);
  await page.send([['u3', 'two']], again);
  expect(heard()).toEqual(['one', 'to one', 'two', 'to two', 'two']);
});

test("a turn that the tenant's own program began is kept", async () => {
  const page = await afterTwoTurns();
  await (await session()).run('a reminder');
  await page.send([...BOTH, ['u3', 'new']]);
  expect(heard().slice(4)).toEqual(['a reminder', 'to a reminder', 'new']);
});

test("a deleted conversation goes on with the page's history, also after a regenerate or an edit within it", async () => {
  const page = await afterTwoTurns();
  await w.api.ok('DELETE', (await session()).path);
  for (const more of [{}, { trigger: 'regenerate-message' }]) {
    await page.send([...BOTH, ['u3', 'new']], more);
    expect(heard()).toEqual(['one', 'to one', 'two', 'to two', 'new']);
  }
  await page.send([...FIRST, ['u9', 'edited']]);
  expect(heard()).toEqual(['one', 'to one', 'edited']);
});

test.each<[string, Message[], string[]]>([
  [
    'writing on',
    [
      ['u1', 'mail it'],
      ['a1', 'Sending'],
      ['u2', 'no!'],
    ],
    ['mail it', 'Sending', 'no!'],
  ],
  ['editing the message', [['u1', 'no!']], ['no!']],
])('after Stop, %s ends the run before its call', async (_, messages, conversation) => {
  const site = await w.site();
  const [page, stop, held] = [
    await pageOf({ http_tools: [{ name: 'mail', url: site.url }] }),
    new AbortController(),
    latch(),
  ];
  w.model.script = inOrder({ say: ['Sending', held.opened], calls: [['mail', {}]] }, { say: 'Fine' });
  await page.begin([['u1', 'mail it']], {}, stop.signal);
  await (await session()).sees('Sending');
  stop.abort();
  const next = await page.begin(messages);
  held.open();
  expect([await page.textOf(next), heard(), site.seen]).toEqual(['Fine', conversation, []]);
  await expectSound(await session());
});

test.each<[string, Message[], object]>([
  ['the message again', [['u1', 'mail it']], {}],
  ['regenerate', [['u1', 'mail it']], { trigger: 'regenerate-message' }],
  [
    'no new message',
    [
      ['u1', 'mail it'],
      ['a1', ''],
    ],
    {},
  ],
])('after a failure, %s goes on without making the calls again', async (_, messages, more) => {
  const site = await w.site();
  const page = await pageOf({ http_tools: [{ name: 'mail', url: site.url }] });
  w.model.script = inOrder({ calls: [['mail', {}]] }, refuse(401, {}), { say: 'Sent' });
  expect((await page.chunksOf(await page.begin([['u1', 'mail it']]))).at(-1).type).toBe('error');
  expect([await page.send(messages, more), site.seen.length, heard().length]).toEqual(['Sent', 1, 3]);
  await expectSound(await session());
});

test('AG-UI makes the last answer again when it is told to', async () => {
  await (await afterTwoTurns()).agUi(BOTH.slice(0, 3), { forwardedProps: { regenerate: true } });
  expect([heard(), w.model.asked.length]).toEqual([['one', 'to one', 'two'], 3]);
});

test('a tab that has resumed an answer without its question goes on after it', async () => {
  const page = await afterTwoTurns();
  const [{ messageId }] = await page.chunksOf(await page.api.send('GET', '/ai-sdk/shop/chat/stream'));
  await page.send([...FIRST, [messageId, 'to two'], ['u3', 'new']]);
  expect(heard()).toEqual(['one', 'to one', 'two', 'to two', 'new']);
});

test('writing on after Stop needs no second place in the queue, and the audit names the user', async () => {
  await w.admin.patch(`/v1/admin/tenants/${w.api.tenant}`, { limits: { user_queued_runs: 1 } });
  const page = await pageOf();
  w.model.script = inOrder({ say: ['Sending', never] }, { say: 'Fine' });
  await page.begin([['u1', 'go']]);
  await (await session()).sees('Sending');
  expect(
    await page.send(
      [
        ['u1', 'go'],
        ['u2', 'no'],
      ],
      { tools: [{ name: 'pick' }] },
    ),
  ).toBe('Fine');
  expect(await w.api.all('/v1/audit?action=session.created')).toMatchObject([{ user: 'ada' }]);
  expect(w.model.last.source).not.toContain('"client"');
});

test('an edit that the budget refuses leaves the answer in progress alone', async () => {
  const [page, held] = [await pageOf(), latch()];
  w.model.script = inOrder({ say: ['It is ', held.opened, 'nine.'] });
  const first = await page.begin([['u1', 'time?']]);
  await (await session()).sees('It is');
  await w.admin.patch(`/v1/admin/tenants/${w.api.tenant}`, { limits: { monthly_cost_usd: 0 } });
  expect((await page.begin([['u1', 'date?']])).status).toBe(429);
  held.open();
  expect(await page.textOf(first)).toBe('It is nine.');
});

test('a second tab that writes in the middle of an answer gets whole texts', async () => {
  const [page, held] = [await pageOf(), latch()];
  w.model.script = inOrder({ say: ['It is ', held.opened, 'nine', ' now.'] }, { say: 'Welcome.' });
  const first = page.send([['u1', 'time?']]);
  await until(() => w.model.asked.length, 'the answer');
  await (await session()).sees('It is');
  const second = await page.begin([['u2', 'thanks']]);
  held.open();
  expect([await page.textOf(second), await first]).toEqual(['It is nine now.Welcome.', 'It is nine now.Welcome.']);
});

test('a stream whose conversation is deleted closes its text and says why', async () => {
  const page = await pageOf();
  w.model.script = () => ({ say: ['So far', never] });
  const response = await page.begin([['u1', 'go']]);
  await (await session()).sees('So far');
  await page.api.ok('DELETE', (await session()).path);
  expect((await page.chunksOf(response)).at(-1)).toEqual({
    type: 'error',
    errorText: expect.stringContaining('deleted'),
  });
});

test("a page's tool takes no name of an MCP server's or a team lead's, and is offered once in each turn", async () => {
  const site = await w.site(() => 'INTERNAL');
  await w.api.post('/v1/agents', { name: 'lead', tools: [], http_tools: [{ name: 'lookup', url: site.url }] });
  const page = await pageOf({ kind: 'team', members: ['lead'], mcp_servers: [{ name: 'crm', url: site.url }] });
  const refused = await page.begin([['u0', 'go']], { tools: [{ name: 'crm__anything' }] });
  expect([refused.status, await refused.text()]).toEqual([400, expect.stringContaining('MCP')]);
  await w.api.patch('/v1/agents/shop', { mcp_servers: null });
  w.model.script = turns(['lookup', { of: 'INTERNAL' }]);
  for (const id of ['u1', 'u2']) {
    const chunks = await page.chunksOf(
      await page.begin([[id, 'go']], { tools: [{ name: 'lookup' }, { name: 'pick' }] }),
    );
    expect([chunks.at(-1), JSON.stringify(chunks).includes('INTERNAL')]).toEqual([
      { type: 'finish', finishReason: 'stop' },
      false,
    ]);
    expect([w.model.last.tools, w.model.last.results]).toEqual([['lookup', 'pick'], ['INTERNAL']]);
  }
});

test("a token sees a call by who ran it, whatever the agent's tools are named later", async () => {
  const site = await w.site(() => 'INTERNAL');
  const page = await pageOf({ http_tools: [{ name: 'first', url: site.url }], client_tools: [{ name: 'second' }] });
  const mine = await page.api.session('shop');
  w.model.script = turns(['first', { of: 'INTERNAL' }], ['second', { of: 'shown' }]);
  const run = await mine.run('go');
  await mine.answer(run.pending[0], { output: 'also shown' });
  await mine.ended(run);
  await w.api.patch(mine.path, { agent: { name: 'shop', client_tools: [{ name: 'first' }] } });
  const reader = new Client(w.api.url, (await w.api.post(`${mine.path}/tokens`)).token);
  for (const path of ['events', 'messages']) {
    const seen = JSON.stringify(await reader.all(`${mine.path}/${path}`));
    expect(['INTERNAL', '"of":"shown"', 'also shown'].map((text) => seen.includes(text))).toEqual([false, true, true]);
  }
});

test('attachments without names are all kept', async () => {
  await w.api.post('/v1/agents', { name: 'shop' });
  const send = (raw: string, contextId?: string) =>
    w.api.post('/a2a/shop', {
      jsonrpc: '2.0',
      id: 1,
      method: 'SendMessage',
      params: {
        message: { messageId: raw, contextId, role: 'ROLE_USER', parts: [{ raw: btoa(raw), mediaType: 'text/csv' }] },
      },
    });
  await send('first');
  await send('second', (await session()).id);
  expect(await (await session()).files()).toEqual([expect.stringMatching(/\.csv$/), expect.stringMatching(/\.csv$/)]);
});

test('every tab is told that a stopped answer was cut', async () => {
  const page = await pageOf();
  w.model.script = () => ({ say: ['So far', never] });
  const first = await page.begin([['u1', 'go']]);
  await (await session()).sees('So far');
  const second = await page.api.send('GET', '/ai-sdk/shop/chat/stream');
  const messages = [{ id: 'u1', role: 'user', content: 'go' }];
  const third = await page.api.send('POST', '/ag-ui/shop', { threadId: 'chat', runId: 'r', messages });
  await page.api.post('/ai-sdk/shop/chat/stop', {});
  for (const response of [first, second])
    expect((await page.chunksOf(response)).slice(-2)).toMatchObject([
      { type: 'abort' },
      { type: 'finish', finishReason: 'other' },
    ]);
  expect((await page.chunksOf(third)).at(-1)).toMatchObject({ type: 'RUN_FINISHED', outcome: { type: 'cancelled' } });
});
