import { cpSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, inject, test } from 'vitest';
import { migrate } from '../../src/infra/postgres/migrate.js';
import { draft } from '../../src/protocol/events.js';
import { latch } from '../support/model.js';
import { newDatabase, query } from '../support/servers.js';
import { useWorld } from '../support/world.js';

const w = useWorld({ role: 'api' });
const note = (message: string) => draft('warning', null, { code: 'test', message });
const append = (session: string, more = {}) =>
  w.service.store.append(w.api.tenant, { session, events: [note('a'), note('b')], ...more });

test('writers on two nodes get one order without gaps, in far fewer commits than writes', async () => {
  const [session, { store }] = [await w.api.session(), await w.node('api')];
  await Promise.all(
    Array.from({ length: 200 }, (_, i) =>
      (i % 2 ? store : w.service.store).append(w.api.tenant, { session: session.id, events: [note(`${i}`)] }),
    ),
  );
  expect((await session.events()).map((event) => event.seq)).toEqual(Array.from({ length: 201 }, (_, i) => i + 1));
  expect((await w.sql('select distinct xmin::text from events where session_id = $1', session.id)).length).toBeLessThan(
    20,
  );
});

test("a write is refused if its lease is gone, the log has moved, it was made before or the session is another's", async () => {
  const { id } = await w.api.session();
  const { leases } = w.service.store;
  await append(id, { wake: true });
  const lease = await leases.claim(id, 0);
  const as = (epoch: number, write: number) => ({ lease: { epoch, write, ms: 10_000 } });
  expect([lease, await leases.claim(id, 9)]).toMatchObject([{ epoch: 1, lastSeq: 3, crashed: false }, undefined]);
  const outcomes = [];
  for (const more of [as(0, 1), { ...as(1, 1), expect: 2 }, { ...as(1, 1), expect: 3 }, as(1, 1)])
    outcomes.push((await append(id, more)).outcome);
  expect(outcomes).toEqual(['fenced', 'behind', 'ok', 'repeated']);
  expect(await w.service.store.append('ten_other', { session: id, events: [note('x')] })).toMatchObject({
    outcome: 'missing',
  });
  expect([await leases.release(lease as never, 3, null), await leases.claim(id, 9)]).toEqual([5, undefined]);
});

test('a write is refused if a failover has lost the one before it, or a blob that it needs', async () => {
  const { id } = await w.api.session();
  const { leases, blobs } = w.service.store;
  await append(id, { wake: true });
  await leases.claim(id, 0);
  await blobs.of(w.api.tenant).put('stored', Buffer.from('x'));
  const as = (write: number, ...blobs: string[]) => ({ lease: { epoch: 1, write, ms: 10_000 }, blobs });
  const delta = draft('message_update', null, { message_id: 'm', index: 0, kind: 'text', delta: 'a' });
  const outcomes = [];
  for (const more of [as(2), { ...as(2), events: [delta] }, as(1, 'stored', 'lost'), as(1, 'stored')])
    outcomes.push((await append(id, more)).outcome);
  expect(outcomes).toEqual(['fenced', 'fenced', 'fenced', 'ok']);
});

test('a lone delta is taken once, from the holder alone, and waits for a locked row', async () => {
  const session = await w.api.session();
  const { store } = w.service;
  await append(session.id, { wake: true });
  await store.leases.claim(session.id, 0);
  const data = { message_id: 'm', index: 0, kind: 'text', delta: 'a\tb\n\0' } as const;
  const send = (epoch: number, write: number, tenant = w.api.tenant) =>
    store.append(tenant, {
      session: session.id,
      events: [draft('message_update', null, data)],
      lease: { epoch, write, ms: 10_000 },
    });
  const together = await Promise.all([send(0, 1), send(1, 1, 'ten_other'), send(1, 1)]);
  expect([...together, await send(1, 1)].map(({ outcome }) => outcome)).toEqual([
    'fenced',
    'missing',
    'ok',
    'repeated',
  ]);
  const { waiting } = await store.transaction(async (tx) => {
    await tx.sessions.lock(w.api.tenant, session.id);
    const waiting = send(1, 2);
    await send(0, 1, 'ten_other');
    await tx.append(w.api.tenant, { session: session.id, events: [note('c')] });
    return { waiting };
  });
  expect(await waiting).toMatchObject({ outcome: 'ok', lastSeq: 6 });
  const { events } = await store.events.page(w.api.tenant, session.id, { after: 3 });
  expect(events.map((event) => JSON.parse(event.data))).toEqual([data, note('c').data, data]);
});

test('neither a locked session nor a bad value holds up its neighbours', async () => {
  const [locked, bad, good] = [await w.api.session(), await w.api.session(), await w.api.session()];
  const [taken, done] = [latch(), latch()];
  const holder = w.service.store.transaction((tx) =>
    tx.sessions
      .lock(w.api.tenant, locked.id)
      .then(taken.open)
      .then(() => done.opened),
  );
  await taken.opened;
  const waiting = append(locked.id);
  const results = await Promise.allSettled([
    append(bad.id, { events: [draft('agent_start', 'run_\0', {})] }),
    append(good.id),
  ]);
  expect(results).toMatchObject([{ status: 'rejected' }, { value: { outcome: 'ok', lastSeq: 3 } }]);
  done.open();
  await holder;
  expect(await waiting).toMatchObject({ outcome: 'ok', lastSeq: 3 });
});

test('migrations run once when several processes start, and an older release refuses only a breaking one', async () => {
  const url = await newDatabase(inject('postgresUrl'));
  await Promise.all([migrate(url), migrate(url), migrate(url)]);
  const newer = join(w.folder, 'migrations');
  cpSync('migrations', newer, { recursive: true });
  writeFileSync(join(newer, '9000_adds.sql'), 'create table added ()');
  await migrate(url, newer);
  await migrate(url);
  writeFileSync(join(newer, '9001_breaks.sql'), '-- breaking\ndrop table added');
  writeFileSync(join(newer, '9002_fails.sql'), 'nonsense');
  await expect(migrate(url, newer)).rejects.toThrow(/9002_fails.sql failed/);
  expect(await query(url, 'select * from added')).toEqual([]);
  writeFileSync(join(newer, '9002_fails.sql'), '');
  await migrate(url, newer);
  await expect(migrate(url)).rejects.toThrow(/newer Reprise.*9001_breaks/);
});
