import { expect, test } from 'vitest';
import { renewOutdated } from '../../src/evaluation/run-search/indexer.js';
import { SCOPES } from '../../src/protocol/tenants.js';
import { bash, turns } from '../support/model.js';
import { command, envOf } from '../support/terminal.js';
import { LOOPBACK, useWorld } from '../support/world.js';

const w = useWorld({ env: LOOPBACK });
const all = (path: string, query: Record<string, string>) => w.api.all(`${path}?${new URLSearchParams(query)}`);

test('the last owner can be neither demoted nor removed, also by two requests at once', async () => {
  const key = await w.keyWith(SCOPES);
  const ada = await key.post('/v1/members', { email: 'ada@example.com', role: 'owner' });
  expect([
    await key.error('POST', '/v1/members', { email: 'ADA@example.com', role: 'viewer' }),
    await key.error('DELETE', `/v1/members/${ada.id}`),
  ]).toMatchObject(Array(2).fill({ status: 409, message: expect.stringContaining('the only owner') }));
  await key.post('/v1/members', { group: 'staff', role: 'owner' });
  const both = await Promise.all([
    key.error('DELETE', `/v1/members/${ada.id}`),
    key.error('POST', '/v1/members', { group: 'staff', role: 'viewer' }),
  ]);
  expect(both.filter(({ status }) => status === 409)).toHaveLength(1);
  expect((await key.all('/v1/members')).filter(({ role }) => role === 'owner')).toHaveLength(1);
});

test('of two new secrets with one name, one is refused', async () => {
  const put = (value: string) => w.api.send('PUT', '/v1/secrets/SHOP?replace=false', { value });
  expect((await Promise.all([put('one-value'), put('two-value')])).map(({ status }) => status).sort()).toEqual([
    200, 409,
  ]);
});

test('the audit names keys, webhooks, schedules and who approved, after they are gone, and forgets an erased user', async () => {
  const key = await w.keyWith(SCOPES, { name: 'backend' });
  const [made, hook] = [
    await key.post('/v1/keys', { name: 'Reports' }),
    await key.post('/v1/webhooks', { url: `${w.model.url}/a-secret-path`, events: ['session_rewound'] }),
  ];
  await key.ok('DELETE', `/v1/keys/${made.id}`);
  await key.ok('DELETE', `/v1/webhooks/${hook.id}`);
  expect(await all('/v1/audit', { target_contains: 'PORT' })).toMatchObject([
    { action: 'key.revoked', target: made.id, target_name: 'Reports' },
    { action: 'key.created', target_name: 'Reports' },
  ]);
  expect(await all('/v1/audit', { query: 'WEBHOOK' })).toMatchObject(
    Array(2).fill({ target_name: new URL(w.model.url).host }),
  );
  await key.post('/v1/agents', { name: 'shop' });
  const schedule = await key.post('/v1/schedules', { agent: 'shop', cron: '0 9 1 1 *', input: 'Report.' });
  await key.patch(`/v1/schedules/${schedule.id}`, { cron: '0 8 1 1 *' });
  await key.ok('DELETE', `/v1/schedules/${schedule.id}`);
  expect(await all('/v1/audit', { target_contains: 'SHOP' })).toMatchObject([
    { action: 'schedule.deleted', target: schedule.id, target_name: 'shop at 0 8 1 1 *' },
    { action: 'schedule.changed', target_name: 'shop at 0 8 1 1 *' },
    { action: 'schedule.created', target_name: 'shop at 0 9 1 1 *' },
    { action: 'agent.created', target: 'shop', target_name: null },
  ]);
  expect(await all('/v1/audit', { action: 'tenant' })).toMatchObject([{ target_name: 'tester' }]);

  w.model.script = turns(bash('true'));
  const session = await w.api.session({ permissions: { mode: 'ask_all' } }, { user: 'ada' });
  const run = await session.run('go');
  await key.post(`${session.path}/actions/${run.pending[0].call_id}`, { decision: 'deny', by: 'ada' });
  expect((await session.events('action_resolved'))[0]?.data).toMatchObject({ actor_name: 'backend' });
  const entry = { action: 'call.denied', target: session.id, target_name: 'bash', actor_name: 'backend' };
  expect(await all('/v1/audit', { action: 'call' })).toMatchObject([{ ...entry, by: 'ada', user: 'ada' }]);
  await w.api.ok('DELETE', '/v1/users/ada');
  expect(await all('/v1/audit', { action: 'call' })).toMatchObject([{ ...entry, by: null, user: null }]);
});

test('a part of a name is text and no pattern, and a whole name stays exact', async () => {
  const users = ['ada', 'Adam', 'a.c', 'CORP\\"Ünal"', 'nul\0'];
  w.model.script = turns(['pay', {}]);
  for (const user of users) {
    await (await w.api.session({ client_tools: [{ name: 'pay' }] }, { user })).run('go');
    await w.api.post('/v1/memories', { user, text: 'tea' });
  }
  const parts = {
    ADA: ['Adam', 'ada'],
    '.': ['a.c'],
    'p\\"ün': [users[3]],
    '\0': [users[4]],
    user: [],
    '(': [],
    '%': [],
  };
  for (const path of ['/v1/actions', '/v1/runs', '/v1/memories', '/v1/users']) {
    const usersIn = async (query: Record<string, string>) => (await all(path, query)).map(({ user }) => user).sort();
    for (const [part, found] of Object.entries(parts))
      expect(await usersIn({ [path === '/v1/users' ? 'query' : 'user_contains']: part }), `${path} ${part}`).toEqual(
        found,
      );
    expect(await usersIn({ user: 'ada' })).toEqual(['ada']);
  }
  expect(await all('/v1/users', { limit: '2' })).toHaveLength(users.length);
});

test("runs are found by a part of a tool's or a score's name, also those that an earlier release indexed", async () => {
  w.model.script = turns(['write', { path: 'a', content: 'b' }]);
  const session = await w.api.session();
  const { id } = await session.run('go');
  await w.api.post(`${session.path}/runs/${id}/scores`, { name: 'politeness', value: 0.2, comment: 'curt' });
  expect(await all('/v1/runs', { score_contains: 'LITE', max_score: '0.5' })).toMatchObject([{ id, comment: 'curt' }]);
  await w.sql('update run_index set tools = null where run_id = $1', id);
  expect(await all('/v1/runs', { tool_contains: 'write' })).toHaveLength(1);
  await renewOutdated(w.service.services);
  expect([
    await all('/v1/runs', { tool_contains: 'RIT' }),
    await all('/v1/runs', { tool_contains: 'read' }),
  ]).toMatchObject([[{ id }], []]);
});

test('an agent uses what its newest version or a rolled-out one names', async () => {
  for (const name of ['manuals', 'manuals-2']) await w.api.post('/v1/knowledge', { name });
  for (const name of ['held', 'moved', 'shop']) await w.api.post('/v1/agents', { name, knowledge: ['manuals'] });
  await w.api.patch('/v1/agents/held?hold=true', { knowledge: null });
  await w.api.patch('/v1/agents/moved', { knowledge: ['manuals-2'] });
  expect(await all('/v1/agents', { uses: 'knowledge:manuals', limit: '1' })).toMatchObject([
    { name: 'shop' },
    { name: 'held', version: 1 },
  ]);
  const { code, err } = await command(envOf(w), ['knowledge', 'delete', 'manuals']);
  expect([code, err]).toEqual([0, expect.stringContaining('shop, held')]);
});

test('the command line finds and erases a user, and edits a webhook', async () => {
  const reprise = (...args: string[]) => command(envOf(w), args);
  await w.api.session(undefined, { user: 'Ada' });
  const { id } = await w.api.post('/v1/webhooks', { url: w.model.url });
  const [listed, unconfirmed, mistyped] = await Promise.all([
    reprise('users', 'list', 'AD'),
    reprise('users', 'erase', 'Ada'),
    reprise('users', 'erase', 'ada', '--yes'),
    reprise('webhooks', 'edit', id, '--agent', 'shop,desk', '--off'),
  ]);
  expect([listed.out, unconfirmed.code, mistyped.out, mistyped.err]).toEqual([
    expect.stringMatching(/^Ada\t1\t/),
    1,
    'ada: no session erased\n',
    expect.stringContaining('no sessions'),
  ]);
  expect(await w.api.get(`/v1/webhooks/${id}`)).toMatchObject({
    agents: ['shop', 'desk'],
    disabled_at: expect.any(String),
  });
  expect(await reprise('users', 'erase', 'Ada', '--yes')).toEqual({ code: 0, out: 'Ada: erased\n', err: '' });
  expect(await w.api.all('/v1/sessions')).toEqual([]);
});

test.each(['.', '..'])('the name %s is refused for a new user, and one that is stored can be erased', async (user) => {
  await w.api.post('/v1/agents', { name: 'shop' });
  const session = await w.api.session();
  const messages = [{ id: 'u', role: 'user', parts: [{ type: 'text', text: 'x' }] }];
  for (const [method, path, body] of [
    ['POST', '/v1/sessions', { user }],
    ['PATCH', session.path, { user }],
    ['POST', '/v1/memories', { user, text: 'x' }],
    ['POST', '/v1/schedules', { user, agent: 'shop', cron: '0 0 1 1 *', input: 'x' }],
    ['POST', `/ai-sdk/shop?user=${user}`, { id: 'chat', messages }],
    ['POST', '/ai-sdk/shop', { id: user, messages }],
  ] as const)
    expect(await w.api.error(method, path, body), path).toMatchObject({
      status: 400,
      message: expect.stringContaining('a URL cannot hold'),
    });
  await w.sql('update sessions set "user" = $1 where id = $2', JSON.stringify(user), session.id);
  expect(await w.api.all('/v1/sessions')).toMatchObject([{ user }]);
  expect(await command(envOf(w), ['users', 'erase', user, '--yes'])).toMatchObject({
    code: 0,
    out: `${user}: erased\n`,
  });
  expect(await w.api.all('/v1/sessions')).toEqual([]);
});

test.each([
  [{}, 'name: is required'],
  [{ name: 'a', limits: { max_turns: 0 } }, 'limits.max_turns: must be at least 1'],
  [{ name: 'a', limits: { max_cost_usd: 0 } }, 'limits.max_cost_usd: must be more than 0'],
  [{ name: 'a', description: 'x'.repeat(4001) }, 'description: must have at most 4,000 characters'],
  [{ name: 'a', members: [] }, 'members: must not be empty'],
  [{ name: 'a', tools: 'bash' }, 'tools: must be a list'],
  [{ name: 'a', kind: 'crew' }, 'kind: must be one of "agent", "team", "flow"'],
])('a wrong field is explained in plain words (%#)', async (body, message) => {
  expect(await w.api.error('POST', '/v1/agents', body)).toMatchObject({ status: 400, message });
});
