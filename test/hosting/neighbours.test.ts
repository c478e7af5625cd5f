// What one tenant does must not stop another.
import { expect, test } from 'vitest';
import { findProgram } from '../../src/lib/host.js';
import { canMount, mountDisk } from '../support/disk.js';
import { bash, type Call, turns } from '../support/model.js';
import { until } from '../support/servers.js';
import { expectSound, LOOPBACK, testWith, useWorld } from '../support/world.js';

const w = useWorld({ role: 'api', env: LOOPBACK });

test('long runs that fill every slot give one up between turns, and go on afterwards', async () => {
  let isServed = false;
  w.model.script = ({ input, turn }) =>
    input === 'long' && !isServed
      ? { say: 'on', paceMs: 20, calls: [['todo', { items: [{ text: `${turn}`, status: 'active' }] }]] }
      : { say: 'ok' };
  await w.node('worker', { REPRISE_CONCURRENCY: '2' });
  const agent = { tools: ['todo'], limits: { max_turns: 100_000 } };
  const long = [await w.api.session(agent), await w.api.session(agent)];
  const runs = await Promise.all(long.map((session) => session.start('long')));
  for (const session of long) await session.sees('turn_end');
  expect(await (await (await w.stranger()).session()).run('short')).toMatchObject({ status: 'completed' });
  isServed = true;
  for (const [i, session] of long.entries()) {
    expect(await session.ended(runs[i])).toMatchObject({ status: 'completed' });
    await expectSound(session);
  }
});

test('a message may make 128 calls, and is told of the rest', async () => {
  await w.node('worker');
  w.model.script = turns(Array.from({ length: 200 }, (): Call => ['todo', { items: [] }]));
  await (await w.api.session({ tools: ['todo'] })).run('go');
  expect(w.model.last.results.map((result) => result.includes('only 128 calls'))).toEqual(
    Array.from({ length: 200 }, (_, i) => i >= 128),
  );
});

test('pages of large things are bounded in bytes, and lose nothing', async () => {
  await w.node('worker');
  const large = (i: number) => `${i}`.repeat(900_000);
  for (let i = 0; i < 7; i++) await w.api.post('/v1/agents', { name: `a${i}`, instructions: large(i) });
  const session = await w.api.session({ tools: [] });
  w.model.script = () => ({ say: large(w.model.asked.length), tokens: [10, 10] });
  for (let i = 0; i < 6; i++) await session.run('go');
  for (const [path, count] of [
    ['/v1/agents', 7],
    [`${session.path}/runs`, 6],
    [`${session.path}/messages`, 12],
  ] as const)
    expect([(await w.api.get(path)).data.length < count, (await w.api.all(path)).length], path).toEqual([true, count]);
  expect((await w.api.all(`${session.path}/messages`)).at(-1).content).toEqual([{ type: 'text', text: large(6) }]);
  const plugins = [0, 1, 2, 3, 4].map((i) => ({ name: `p${i}`, source: large(i) }));
  expect(await w.api.error('POST', '/v1/agents', { name: 'huge', plugins })).toMatchObject({ status: 413 });
});

test('a provider that sends only comments times out', async () => {
  await w.node('worker');
  const site = await w.site(
    (_, response) =>
      new Promise(() => {
        const timer = setInterval(() => response.write(': waiting\n\n'), 100);
        response.on('close', () => clearInterval(timer));
      }),
  );
  const compat = { first_byte_timeout_s: 1, idle_timeout_s: 1 };
  await w.api.post('/v1/providers', {
    name: 'own',
    api: 'openai-completions',
    base_url: site.url,
    compat,
    models: [{ id: 'm', context_window: 9000 }],
  });
  const session = await w.api.session({ model: 'own/m' });
  await session.start('go');
  expect((await session.sees('message_discarded')).data.error.code).toBe('provider_timeout');
});

testWith('bwrap and the right to mount', Boolean(findProgram('bwrap')) && canMount())(
  'a command that would fill the disk is stopped and rolled back, and the next one works',
  async () => {
    const folder = `${w.folder}/small`;
    w.cleanUps.push(mountDisk(folder, 200) as () => void);
    const worker = await w.node('worker', { REPRISE_DATA_DIR: folder });
    w.model.script = turns(bash('echo kept > a'), bash('yes > b; sleep 1000'), bash('ls'));
    const session = await w.api.session();
    await session.run('go');
    expect(w.model.last.results.slice(1)).toEqual([expect.stringContaining("its worker's disk"), 'a\n']);
    await until(async () => (await worker.health()).disk === 'ok', 'the space to come back');
  },
);

test.each([
  ['/v1/runs?score=good', 'scores'],
  ['/v1/agents/shop/stats', 'scores'],
  ['/v1/usage', 'usage'],
  ['/v1/audit', 'audit'],
  ['/v1/sessions?query=word', 'runs'],
])('slow requests for %s take turns, a hundred at most, and stop no other tenant', async (path, table) => {
  const neighbour = await w.stranger();
  await w.api.post('/v1/agents', { name: 'shop' });
  const blocked = () => w.sql(`select from pg_locks where relation = $1::regclass and not granted`, table);
  const { slow } = await w.service.store.transaction(async ({ db }) => {
    await db.$client.query(`set local idle_in_transaction_session_timeout = 0; lock table ${table}`);
    const slow = Array.from({ length: 101 }, () => w.api.error('GET', path).then(({ status }) => status));
    expect(await Promise.race(slow)).toBe(429);
    await expect.poll(blocked).not.toEqual([]);
    expect(await neighbour.all('/v1/agents')).toEqual([]);
    return { slow };
  });
  expect((await Promise.all(slow)).filter((status) => status === 200)).toHaveLength(100);
});
