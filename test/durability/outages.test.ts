import { AwsClient } from 'aws4fetch';
import { expect, inject, test } from 'vitest';
import { findProgram } from '../../src/lib/host.js';
import { Client, collect, eventsIn, Session } from '../support/client.js';
import { bash, latch, turns } from '../support/model.js';
import { freePort, query, startPostgres, startRedis, startSeaweed } from '../support/servers.js';
import { expectSound, testWith, useWorld } from '../support/world.js';

const w = useWorld({ role: 'api', env: { REPRISE_LOG_LEVEL: 'silent' } });
const redisTest = testWith('redis-server or Docker', findProgram('redis-server') !== undefined || inject('hasDocker'));
const through = (url: string, session: Session) => new Session(new Client(url, w.api.key), session.id);

async function someRedis() {
  if (findProgram('redis-server')) return startRedis();
  const { GenericContainer } = await import('testcontainers');
  const port = await freePort();
  const image = new GenericContainer('redis:7').withExposedPorts({ container: 6379, host: port });
  let container = await image.start();
  const start = async () => {
    container = await image.start();
  };
  return { url: `redis://${container.getHost()}:${port}`, start, stop: () => container.stop() };
}

test('through a crash of PostgreSQL requests get 503, and a stream and its run go on as if nothing had happened', async () => {
  const postgres = await startPostgres();
  w.cleanUps.push(postgres.stop);
  const { url } = await w.node('all', { DATABASE_URL: postgres.url });
  const { opened, open } = latch();
  w.model.script = ({ turn }) =>
    turn ? { say: 'finished' } : { say: ['before ', opened, 'during'], calls: [bash('echo once >> f')] };
  const session = await (await Client.newTenant(url)).session();
  const stream = collect(eventsIn(await session.api.ok('POST', `${session.path}/runs`, { input: 'go', stream: true })));
  await session.sees('before');
  postgres.crash();
  await expect.poll(() => session.api.error('GET', session.path)).toMatchObject({ status: 503, code: 'unavailable' });
  open();
  expect([(await fetch(`${url}/readyz`)).status, (await fetch(`${url}/healthz`)).status]).toEqual([503, 200]);
  await postgres.back();
  expect(await stream).toEqual((await session.events()).slice(1));
  expect([await session.file('f'), w.model.asked.length]).toEqual(['once\n', 2]);
  expect(await session.run('again')).toMatchObject({ status: 'completed' });
  await expectSound(session);
  expect(await query(postgres.url, 'show fsync')).toEqual([{ fsync: 'on' }]);
});

test('a step whose planning loses its connection is planned again, and is no crash', async () => {
  await w.node('worker');
  const [asked, answered] = [latch(), latch()];
  w.model.script = async ({ input, turn }) => {
    if (input !== 'go' || turn > 0) return { say: 'finished' };
    asked.open();
    await answered.opened;
    return { calls: [['task', { agent: 'helper', prompt: 'help' }]] };
  };
  await w.api.post('/v1/agents', { name: 'helper' });
  const session = await w.api.session({ subagents: ['helper'] });
  const run = await session.start('go');
  await asked.opened;
  await w.service.store.transaction(async ({ db }) => {
    await db.$client.query('set local idle_in_transaction_session_timeout = 0; lock table agents');
    answered.open();
    const endWaiting = `select pg_terminate_backend(pid) from pg_locks where relation = 'agents'::regclass and not granted`;
    await expect.poll(() => w.sql(endWaiting)).not.toEqual([]);
  });
  expect(await session.ended(run)).toMatchObject({ status: 'completed' });
  expect([await session.outcomes(), await session.events('run_recovered')]).toEqual([['ok'], []]);
});

test('on PostgreSQL a run reaches a worker through BullMQ', async () => {
  const { worker } = await w.node('worker');
  const offered = new Promise((resolve) => Object.assign(worker ?? {}, { offer: async (id: string) => resolve(id) }));
  const session = await w.api.session();
  await session.start('go');
  expect(await offered).toBe(session.id);
});

redisTest('on Redis too, and runs go on while it is absent from the start, emptied or down', async () => {
  const redis = await someRedis();
  w.cleanUps.push(redis.stop);
  await redis.stop();
  const [api, node] = [await w.node('api', { REDIS_URL: redis.url }), await w.node('worker', { REDIS_URL: redis.url })];
  const session = through(api.url, await w.api.session());
  const offers: string[] = [];
  const offer = node.worker?.offer.bind(node.worker);
  Object.assign(node.worker ?? {}, { offer: async (id: string) => offers.push(id) && offer?.(id) });

  for (let round = 0; round < 2; round++) {
    await expect.poll(async () => (await api.health()).queue).toMatch(/unreachable/);
    expect(await session.run('without')).toMatchObject({ status: 'completed' });
    await redis.start();
    offers.length = 0;
    await expect.poll(async () => (await session.run('with')) && offers).toContain(session.id);
    await redis.stop();
  }
  await expectSound(session);
});

testWith('weed')(
  'with REPRISE_S3_URL files are in S3, where another worker finds them and collection deletes them',
  async () => {
    const s3 = await startSeaweed();
    w.cleanUps.push(s3.stop);
    const env = { REPRISE_S3_URL: `${s3.url}/files/`, ...s3.credentials };
    const aws = new AwsClient({
      accessKeyId: env.AWS_ACCESS_KEY_ID,
      secretAccessKey: env.AWS_SECRET_ACCESS_KEY,
      service: 's3',
      region: 'us-east-1',
    });
    await expect.poll(async () => (await aws.fetch(`${s3.url}/files`, { method: 'PUT' })).status).toBe(200);
    const objects = async () =>
      (await (await aws.fetch(`${s3.url}/files?list-type=2`)).text()).match(/blb_/g)?.length ?? 0;
    await expect(w.node('api', { ...env, AWS_SECRET_ACCESS_KEY: 'wrong' })).rejects.toThrow(/REPRISE_S3_URL.*403/);

    const before = await w.api.session(undefined, { files: { old: 'from PostgreSQL\n' } });
    const first = await w.node('all', env);
    w.model.script = turns(bash('cat old > new; seq 400000 > large'));
    await through(first.url, before).run('go');
    await first.stop();
    const second = await w.node('all', env);
    w.model.script = turns(bash('cat new; wc -l < large'));
    await through(second.url, before).run('go');
    expect(w.model.last.results).toEqual(['from PostgreSQL\n400000\n']);
    expect(
      await w.sql('select count(*)::int as n from blobs where tenant_id = $1 and data is null', w.api.tenant),
    ).toEqual([{ n: await objects() }]);
    expect(await objects()).toBeGreaterThan(1);
    await w.api.ok('DELETE', before.path);
    await second.store.blobs.collect(0);
    expect(await objects()).toBe(0);
  },
);

test('connections that the database ends while they are idle cost no request', async () => {
  const session = await w.api.session();
  await session.start('one');
  const ended = await w.sql(
    `select pg_terminate_backend(pid, 5000) from pg_stat_activity
     where datname = current_database() and pid <> pg_backend_pid() and query like '%from append_events%'`,
  );
  expect(ended).toHaveLength(1);
  await session.get();
  expect(await session.start('two')).toMatchObject({ status: 'queued' });
});
