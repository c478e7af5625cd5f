import { expect, test } from 'vitest';
import { systemContext } from '../../src/platform/services.js';
import { deleteSessions } from '../../src/sessions/lifecycle/deletion.js';
import { Client } from '../support/client.js';
import { type Call, latch, never } from '../support/model.js';
import { until } from '../support/servers.js';
import { mostAtOnce, useWorld } from '../support/world.js';

const w = useWorld({ role: 'api' });
const times = <T>(count: number, make: (i: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, i) => make(i)));
async function tenant(limits?: object) {
  const api = await w.stranger(limits);
  w.cleanUps.push(() => deleteSessions(systemContext(w.service.services, api.tenant)));
  return api;
}

test.each([
  [40, 1],
  [2, 20],
])('a backlog of %i sessions with %i runs each costs another tenant one turnover', async (sessions, runs) => {
  const gates: (() => void)[] = [];
  w.model.script = () => new Promise((resolve) => gates.push(() => resolve({ say: 'ok' })));
  await times(sessions, async () => {
    const session = await w.api.session();
    await times(runs, () => session.start('flood'));
  });
  await w.node('worker', { REPRISE_CONCURRENCY: '2' });
  await until(() => gates.length === 2, 'both slots');
  await (await (await tenant()).session()).start('mine');
  gates[0]?.();
  await until(() => gates.length === 3, 'the next run');
  expect(w.model.last.input).toBe('mine');
});

test('concurrent runs hold across workers, for the tenant and for each user', async () => {
  const { opened, open } = latch();
  w.model.script = () => ({ say: [opened, 'ok'] });
  await times(2, () => w.node('worker'));
  const api = await tenant({ concurrent_runs: 3, user_concurrent_runs: 1 });
  const runs = await times(15, async (i) => {
    const user = i < 3 ? 'ada' : `u${i}`;
    return (await api.session(undefined, { user })).start(user);
  });
  await until(() => w.model.asked.length >= 3, 'the places to fill');
  open();
  expect([await mostAtOnce(w, runs), await mostAtOnce(w, runs.slice(0, 3))]).toEqual([3, 1]);
});

test('a waiting run and a subagent take no place, and a raised limit lets the queue go', async () => {
  await w.node('worker');
  const api = await tenant({ concurrent_runs: 1 });
  w.model.script = ({ input, turn }) =>
    input === 'hang'
      ? { say: ['a', never] }
      : turn || input === 'child'
        ? { say: 'ok' }
        : { calls: [['task', { agent: 'me', prompt: 'child' }]] };
  expect(
    await (await api.session({ name: 'me', subagents: ['me'], permissions: { mode: 'ask_all' } })).run('go'),
  ).toMatchObject({ status: 'waiting' });
  expect(await (await api.session({ name: 'me', subagents: ['me'] })).run('go')).toMatchObject({ status: 'completed' });
  const [first, second] = [await api.session(), await api.session()];
  await first.start('hang');
  await first.sees('message_update');
  const run = await second.start('child');
  await until(
    async () => (await w.sql('select from sessions where id = $1 and parked', second.id)).length,
    'it to be parked',
  );
  expect(await w.admin.all(`/v1/admin/runs?tenant_id=${api.tenant}`)).toMatchObject([
    { id: run.id, status: 'queued' },
    { status: 'running' },
    { status: 'waiting' },
  ]);
  expect(
    await w.admin.json('PATCH', `/v1/admin/tenants/${api.tenant}`, { limits: { concurrent_runs: null } }),
  ).toMatchObject({ limits: {} });
  expect(await second.ended(run)).toMatchObject({ status: 'completed' });
});

test('requests are counted across nodes, and a user’s tokens apart', async () => {
  const api = await tenant({ requests_per_minute: 3 });
  const nodes = [api, new Client((await w.node('api')).url, api.key)];
  const answers = await times(30, (i) => (nodes[i % 2] as Client).send('GET', '/v1/models'));
  expect(answers.filter(({ ok }) => ok)).toHaveLength(3);
  expect(Number(answers.find(({ ok }) => !ok)?.headers.get('retry-after'))).toBeGreaterThan(0);

  const other = await tenant({ user_requests_per_minute: 2 });
  for (const user of ['ada', 'bob']) {
    const { path } = await other.session(undefined, { user });
    const browser = new Client(other.url, (await other.post(`${path}/tokens`)).token);
    expect((await times(3, () => browser.send('GET', `${path}/runs`))).map(({ status }) => status).sort()).toEqual([
      200, 200, 429,
    ]);
  }
});

test('at a cost limit an active run ends and a new one is refused, for that user alone and for this month alone', async () => {
  await w.node('worker');
  w.model.script = ({ turn }) => ({ calls: [['glob', { pattern: `${turn}` }]], tokens: [90_000, 3000] });
  const api = await tenant({ user_monthly_cost_usd: 0.5, monthly_cost_usd: 1 });
  const [ada, bob, nobody] = [
    await api.session(undefined, { user: 'ada' }),
    await api.session(undefined, { user: 'bob' }),
    await api.session(),
  ];
  const again = () => api.error('POST', `${ada.path}/runs`, { input: 'go', wait: true }, { 'idempotency-key': 'k' });
  await again();
  expect(await ada.get('/runs')).toMatchObject({ data: [{ stop_reason: 'budget', usage: { cost_usd: 0.6 } }] });
  expect([await again(), await api.error('POST', `${ada.path}/runs`, { input: 'more' })]).toMatchObject([
    { status: 200 },
    { status: 429, code: 'quota_exceeded' },
  ]);
  await bob.run('go');
  expect(await api.error('POST', `${nobody.path}/runs`, { input: 'go' })).toMatchObject({ code: 'quota_exceeded' });
  await w.sql(
    `update usage set at = date_trunc('month', now(), 'UTC') - interval '1 second' where tenant_id = $1`,
    api.tenant,
  );
  expect(await api.error('POST', `${ada.path}/runs`, { input: 'go' })).toMatchObject({ status: 202 });
});

test.each([
  ['a user', { user_monthly_cost_usd: 0.001 }, {}],
  ['a tenant', { monthly_cost_usd: 0.001 }, {}],
  [
    "a user's flows",
    { user_monthly_cost_usd: 0.001 },
    { kind: 'flow', start: 'ask', nodes: { ask: { type: 'llm', prompt: 'x' } } },
  ],
])('runs of %s that start at once, on two workers, pass a cost limit by one call', async (_, limits, agent) => {
  w.model.script = () => ({ say: ['a', 'b'], paceMs: 100, tokens: [90_000, 3000] });
  const api = await tenant(limits);
  const sessions = await times(8, () => api.session(agent, { user: 'ada' }));
  await times(8, async (i) => sessions[i]?.start('go'));
  await times(2, () => w.node('worker'));
  const ended = () => w.sql('select status from runs where tenant_id = $1 and end_seq is not null', api.tenant);
  await expect.poll(ended).toHaveLength(8);
  expect((await ended()).filter(({ status }) => status === 'completed')).toHaveLength(1);
  expect(await w.sql('select sum(cost_usd)::float8 from usage where tenant_id = $1', api.tenant)).toEqual([
    { sum: 0.3 },
  ]);
});

test.each([
  ['one user with plenty left', 1000, () => 'ada'],
  ['users with little left', 0.001, (i: number) => `user${i}`],
])('the calls of %s are made side by side', async (_, user_monthly_cost_usd, userOf) => {
  await w.node('worker');
  const [all, api] = [latch(), await tenant({ user_monthly_cost_usd })];
  let asked = 0;
  w.model.script = () => {
    if (++asked === 4) all.open();
    return { say: [all.opened, 'ok'] };
  };
  const runs = await times(4, async (i) => (await api.session(undefined, { user: userOf(i) })).run('go'));
  expect(runs.map(({ status }) => status)).toEqual(Array(4).fill('completed'));
});

test('with room for one call at a time, a parent and its subagents all finish', async () => {
  await w.node('worker');
  const api = await tenant({ user_monthly_cost_usd: 0.001 });
  await api.post('/v1/agents', { name: 'aide' });
  const task: Call = ['task', { agent: 'aide', prompt: 'help' }];
  w.model.script = ({ input, turn }) => ({
    ...(input === 'go' && turn === 0 ? { calls: [task, task] } : { say: 'done' }),
    tokens: [1, 1],
  });
  const run = await (await api.session({ subagents: ['aide'] }, { user: 'ada' })).run('go');
  expect([run.status, w.model.last.results]).toEqual(['completed', Array(2).fill(expect.stringContaining('done'))]);
});

test('queued runs and open streams are capped', async () => {
  const api = await tenant({ queued_runs: 2, open_streams: 1 });
  const session = await api.session();
  const [run] = [await session.start('a'), await session.start('b')];
  expect(await api.error('POST', `${session.path}/runs`, { input: 'c' })).toMatchObject({
    status: 429,
    code: 'rate_limited',
  });
  await session.cancel(run);
  const reader = new AbortController();
  const follow = (signal?: AbortSignal) => api.send('GET', `${session.path}/events?stream=true`, undefined, {}, signal);
  await follow(reader.signal);
  expect([
    (await follow()).status,
    (await api.error('POST', `${session.path}/runs`, { input: 'c', wait: true })).status,
  ]).toEqual([429, 429]);
  reader.abort();
  await session.start('c');
  await until(async () => (await follow()).ok, 'the place to be free');
});

test('a key expires', async () => {
  const make = (expires_at: string) => w.admin.post(`/v1/admin/tenants/${w.api.tenant}/keys`, { expires_at });
  const statusOf = async ({ key }) => (await new Client(w.api.url, key).send('GET', '/v1/models')).status;
  const [due, lasting] = [await make('2998-01-01'), await make('2999-01-01T00:00:00+02:00')];
  await w.sql(`update api_keys set expires_at = now() where id = '${due.id}'`);
  expect([await statusOf(due), await statusOf(lasting)]).toEqual([401, 200]);
  const late = await w.admin.error('POST', `/v1/admin/tenants/${w.api.tenant}/keys`, { expires_at: '2001-01-01' });
  expect(late).toMatchObject({ status: 400, param: 'expires_at' });
});
