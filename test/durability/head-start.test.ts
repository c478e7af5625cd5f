import { expect, test, vi } from 'vitest';
import type { SandboxHost } from '../../src/core/ports/placement.js';
import type { Session } from '../support/client.js';
import { bash, turns } from '../support/model.js';
import { expectSound, sandboxTest, useWorld } from '../support/world.js';

const w = useWorld();

/** A run, and then the moment when its worker has let go. */
async function runAndRest(session: Session, input = 'go', headers = {}) {
  const run = await session.api.post(`${session.path}/runs`, { input, wait: true }, headers);
  await w.service.worker?.freed(session.id);
  return run;
}

const commitsOf = (run: { id: string }) =>
  w.sql(
    `select distinct xmin::text from events where run_id = $1 and type in ('input_received', 'turn_start')`,
    run.id,
  );

test('an input and its first turn share a commit, in a new session and in one that has had a run', async () => {
  await runAndRest(await w.api.session());
  const session = await w.api.session();
  for (const run of [await runAndRest(session), await runAndRest(session)])
    expect([run.status, (await commitsOf(run)).length]).toEqual(['completed', 1]);
  await expectSound(session);
});

test('a turn that was planned on settings that have changed since is not committed', async () => {
  const session = await w.api.session();
  await runAndRest(session);
  await w.api.patch('/v1/settings', { rules: 'Answer in Frisian.' });
  await runAndRest(session);
  expect(w.model.last.system).toContain('Frisian');
  expect(await session.events('turn_start')).toHaveLength(2);
  await expectSound(session);
});

test.each([
  ['an append', `last_seq = last_seq + 1`],
  ['a lease', 'epoch = epoch + 1'],
])('nor one that was planned without knowing of %s', async (_, change) => {
  const session = await w.api.session();
  await runAndRest(session);
  await w.sql(
    `with changed as (update sessions set ${change} where id = $1 returning id, last_seq)
     insert into events (session_id, seq, at, version, type, delta, data)
     select id, last_seq, now(), (select max(version) from events), 'session_updated', false, '{"title":"Sloe"}' from changed
     on conflict do nothing`,
    session.id,
  );
  const run = await runAndRest(session);
  expect([run.status, (await commitsOf(run)).length]).toEqual(['completed', 2]);
  await expectSound(session);
});

test("nor under another worker's lease, though that has the very epoch that was guessed", async () => {
  const session = await w.api.session();
  await runAndRest(session);
  const held = `epoch = epoch + 1, writes = 0, lease_until = now() + interval '1 hour'`;
  await w.sql(`update sessions set ${held} where id = $1`, session.id);
  const run = await session.start('go');
  await w.service.worker?.freed(session.id);
  expect((await session.events()).at(-1)?.type).toBe('input_received');
  await w.sql('update sessions set lease_until = null where id = $1', session.id);
  expect(await session.ended(run)).toMatchObject({ status: 'completed' });
});

test("an input for another tenant's session plans nothing with that session", async () => {
  const [session, stranger] = [await w.api.session(), await w.stranger()];
  await runAndRest(await stranger.session());
  await runAndRest(session);
  const hold = vi.spyOn(w.service.services.placer?.nearest({ tenant: '' }, '') as SandboxHost, 'hold');
  w.cleanUps.push(() => hold.mockRestore());
  expect((await stranger.error('POST', `${session.path}/runs`, { input: 'go' })).status).toBe(404);
  expect(hold).not.toHaveBeenCalled();
  await runAndRest(session);
  expect(hold).toHaveBeenCalledOnce();
});

sandboxTest('a request that is sent again asks the model nothing, and leaves the sandbox warm', async () => {
  w.model.script = (asked) => turns(bash(asked.input))(asked);
  const [session, once] = [await w.api.session(), { 'idempotency-key': 'k' }];
  const first = await runAndRest(session, 'echo kept > /tmp/note', once);
  expect((await runAndRest(session, 'echo kept > /tmp/note', once)).id).toBe(first.id);
  await runAndRest(session, 'cat /tmp/note');
  expect(w.model.last.results.at(-1)).toBe('kept\n');
  expect(await session.events('turn_start')).toHaveLength(4);
});
