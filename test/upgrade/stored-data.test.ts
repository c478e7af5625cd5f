import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { sql } from 'drizzle-orm';
import { Webhook } from 'standardwebhooks';
import { describe, expect, inject, test, vi } from 'vitest';
import { renewOutdated } from '../../src/capabilities/context/knowledge/renewal.js';
import { documents } from '../../src/capabilities/context/knowledge/tables.js';
import { readSettings } from '../../src/cli/settings.js';
import { startService } from '../../src/cli/wire.js';
import { programFor, say, wordsOf } from '../doors/managed-agents/program.js';
import { Client, Session } from '../support/client.js';
import { bash, turns } from '../support/model.js';
import { previewOf, visit } from '../support/previews.js';
import { launchRunner } from '../support/runners.js';
import { end, KEYS, newDatabase, query, until } from '../support/servers.js';
import { expectSound, LOOPBACK, useWorld } from '../support/world.js';
import { answersTo, FIXTURES, PROVIDER_KEY, type ReleaseRecord, readFixture, SECRET } from './fixtures.js';
import { chat, DOCUMENTS, evaluate, playAdviser, type Since02, settled } from './since-0.2.js';
import { deliver, type Since03 } from './since-0.3.js';

const w = useWorld({ role: 'api' });

async function expectWorkingSince02(api: Client, stored: Since02): Promise<void> {
  const { model } = w;
  playAdviser(model);
  const adviceIn = async (environment: string) =>
    (await api.session({ knowledge: ['almanac'], sandbox: { environment } })).run('When do I prune?');
  expect((await adviceIn('shed')).output_text).toMatch(/first edition.*late winter/s);
  expect((await adviceIn('barn')).output_text).toContain('old barn');
  expect((await adviceIn('ruin')).error).toMatchObject({ code: 'environment_failed' });
  expect((await api.get(await evaluate(api))).results[0].scores.right.mean).toBe(1);

  // New passages draw their ids from a sequence, which a backup of 0.2 does not hold.
  await api.json('PUT', `${DOCUMENTS}/plums.md`, 'Thin plums in June.');
  await settled(api, DOCUMENTS, 'indexing');
  expect((await api.get('/v1/knowledge/almanac/search?query=plums')).data[0]).toMatchObject({ path: 'plums.md' });

  const members = await new Client(api.url, stored.ownerKey).all('/v1/members');
  expect(members.map(({ email, group, role }) => `${email ?? group} ${role}`).sort()).toEqual([
    'growers approver',
    'ravi@orchard.example approver',
  ]);

  model.script = () => ({ say: 'Row 5.' });
  // The database's own clock has long ended the token that was stored.
  const { token } = await api.post('/v1/users/ravi/tokens', { agents: ['picker'], send: true });
  await chat(api, token, stored.thread, 'And after that?');
  expect(model.last.source).toContain('Row 4 is ripe.');
  expect(await api.all('/v1/sessions?user=ravi')).toMatchObject([{ id: stored.threadSession }]);
}

async function expectWorkingSince03(url: string, stored: Since03): Promise<void> {
  const [{ model }, api] = [w, new Client(url, stored.key)];
  expect(await answersTo(api, Object.keys(stored.answers))).toMatchObject(stored.answers);
  const [builder, thread] = [new Session(api, stored.builder), new Session(api, stored.thread)];
  expect((await visit((await previewOf(builder)).url)).text).toBe('Open today\n');
  model.script = turns(bash('echo dates >> /mnt/team/stock.txt; cat /mnt/own/plan'));
  await builder.run('Add dates');
  expect(model.last.results).toEqual(['draft\n']);
  expect(`${await api.bytes('/v1/volumes/team/files/stock.txt')}`).toBe('figs\nplums\ndates\n');

  model.script = turns(bash('cat count'));
  const program = programFor(api, stored.program);
  expect(await program.list()).toMatchObject(stored.programEvents);
  expect(wordsOf(await program.turn(say('How many?')))).toEqual(['finished']);
  expect(model.last).toMatchObject({ results: ['6\n'], system: expect.stringContaining('You count seedlings.') });

  model.script = () => ({ say: 'Noted.' });
  const { last_seq } = await thread.get();
  await deliver(api, stored.hook, 'Make it seven');
  await thread.sees('agent_end', last_seq);
  expect(model.last.source).toMatch(/Order six figs.*Make it seven/s);

  const settings = { REPRISE_URL: url, REPRISE_RUNNER_KEY: stored.runnerKey };
  await end(await launchRunner({ ...settings, REPRISE_DATA_DIR: join(w.folder, crypto.randomUUID()) }), 'SIGTERM');
}

/** It came due while the database was shut. */
async function expectWoken(url: string, stored: Since03): Promise<void> {
  const sleeper = new Session(new Client(url, stored.key), stored.sleeper);
  await until(async () => (await sleeper.events('agent_end')).length > 1, 'the wake-up', 120_000);
  const [, ...woken] = await sleeper.events('input_received');
  expect(woken.map(({ data }) => data.content[0].text)).toEqual([expect.stringContaining('Water the figs')]);
}

describe.each(readdirSync(FIXTURES))('what %s stored', (release) => {
  const record: ReleaseRecord = JSON.parse(readFixture(release, 'record.json').toString());

  /** The clock goes back to when the fixtures were made, since their token and approvals have an end. */
  async function open(env: Record<string, string>): Promise<Client> {
    vi.useFakeTimers({ toFake: ['Date'], now: new Date(record.madeAt), shouldAdvanceTime: true });
    w.cleanUps.push(() => vi.useRealTimers());
    const shared = {
      PORT: '0',
      REPRISE_MODELS: w.env.REPRISE_MODELS,
      REPRISE_LOG_LEVEL: 'error',
      REPRISE_DELTA_DAYS: '0',
    };
    w.model.script = turns();
    const service = await startService(readSettings({ ...shared, ...LOOPBACK, ...env }, 'all'), () => {});
    w.cleanUps.push(service.stop);
    // Documents are indexed anew in the background, and are listed as they were only once that is over.
    await renewOutdated(service.services);
    const isDue = sql`version = 0 and not replaced or status = 'indexing'`;
    await until(async () => (await service.store.db.$count(documents, isDue)) === 0, 'the documents');
    if (record.since03) await expectWoken(service.url, record.since03);
    return new Client(service.url, record.key);
  }

  async function openDump(): Promise<{ api: Client; url: string }> {
    const url = await newDatabase(inject('postgresUrl'));
    await query(url, readFixture(release, 'database.sql').toString());
    return {
      url,
      api: await open({ ...KEYS, DATABASE_URL: url, REPRISE_DATA_DIR: join(w.folder, crypto.randomUUID()) }),
    };
  }

  async function expectWhole(api: Client): Promise<void> {
    // A later release may add fields, and change nothing else. A broken document has been read again, in today's words.
    const answers = JSON.parse(
      JSON.stringify(record.answers).replace(
        /a PDF, Word or Excel file:[^"]*/,
        'a PDF: it is damaged. Save it again from the program that made it, in parts if it is large.',
      ),
    );
    expect(await answersTo(api, Object.keys(answers))).toMatchObject(answers);
    // 0.1 had neither field, so a migration has filled them. Later releases have theirs among the answers.
    for (const { id, preview, updated_at } of record.since02 ? [] : await api.all('/v1/sessions')) {
      const events = await new Session(api, id).events();
      const said = events
        .find(({ type }) => type === 'input_received')
        ?.data.content.find(({ type }) => type === 'text');
      expect([preview, updated_at]).toEqual([said ? [...said.text].slice(0, 200).join('') : null, events.at(-1)?.at]);
    }
    const messages = `/v1/sessions/${record.approval.session}/messages`;
    for (const key of [record.token, record.readOnlyKey]) {
      const holder = new Client(api.url, key);
      expect((await holder.get(messages)).data).not.toEqual([]);
      expect(await holder.error('POST', '/v1/agents', { name: 'a' })).toMatchObject({ status: 403 });
    }

    for (const [waiting, output_text] of [
      [record.flow, '40 kg'],
      [record.approval, 'finished'],
    ] as const) {
      const session = new Session(api, waiting.session);
      expect(await session.answer(waiting, { decision: 'allow' })).toMatchObject({ status: 200 });
      expect(await session.ended({ id: waiting.run })).toMatchObject({ status: 'completed', output_text });
      await expectSound(session);
    }
    expect(w.model.last.results).toEqual([`12 pears\nrow,tree\r\n1,梨\r\n${SECRET.length}\n`]);

    const [found] = await api.all('/v1/runs?tool=bash&status=completed').then((runs) => runs.reverse());
    const again = await api.post(`/v1/sessions/${found.session_id}/runs/${found.id}/replay`);
    expect(await new Session(api, again.session_id).ended(again)).toMatchObject({ status: 'completed' });
    expect(await api.all(`/v1/runs?query=${encodeURIComponent(found.input_text)}`)).toContainEqual({
      ...found,
      replays: expect.any(Number),
    });
    await api.patch('/v1/providers/own', { base_url: `${w.model.url}/v1` });
    await (await api.session({ model: 'own/m' })).run('Hello');
    expect(w.model.last.headers.authorization).toBe(`Bearer ${PROVIDER_KEY}`);
    if (record.since02) await expectWorkingSince02(api, record.since02);
    if (record.since03) await expectWorkingSince03(api.url, record.since03);
  }

  test('a database opens whole, and its waiting runs, webhook and schedule go on', async () => {
    const { api, url } = await openDump();
    await expectWhole(api);
    vi.useRealTimers();

    const receiver = await w.site();
    await query(url, 'update webhooks set url = $1', [JSON.stringify(receiver.url)]);
    await api.post(`/v1/sessions/${record.exported}/rewind`, { to: 1 });
    const { body, headers } = await until(() => receiver.seen[0], 'a delivery');
    expect(new Webhook(record.webhook.secret).verify(body, headers as Record<string, string>)).toMatchObject({
      session_id: record.exported,
    });

    const schedule = `/v1/schedules/${record.schedule}`;
    await api.patch(schedule, { cron: '* * * * * *', paused: false });
    const { session_id, run_id } = await until(async () => (await api.get(schedule)).last, 'the schedule');
    expect(await new Session(api, session_id).ended({ id: run_id })).toMatchObject({ status: 'completed' });
  });

  test('a backup is restored whole with its own keys, and its waiting runs go on', async () => {
    const env = { REPRISE_DATA_DIR: join(w.folder, `restored-${release}`) };
    const args = ['bin/reprise.js', 'restore', join(FIXTURES, release, 'backup.gz')];
    await promisify(execFile)(process.execPath, args, { env: { PATH: process.env.PATH, ...env } });
    await expectWhole(await open(env));
  });

  test('what a session without a user remembered stays with it, and the tenant’s own memories reach everyone', async () => {
    const { api } = await openDump();
    w.model.script = turns(['recall', { query: 'orchard Mei' }]);
    const recalledBy = async (session: Session): Promise<string[]> => {
      await session.run('What do you know?');
      return ['7391', 'dusk', 'February', 'quince'].filter((word) => w.model.last.results[0]?.includes(word));
    };
    expect(await recalledBy(new Session(api, record.visitor))).toEqual(['7391', 'dusk']);
    expect(await recalledBy(await api.session('keeper'))).toEqual(['dusk']);
    expect(await recalledBy(await api.session('keeper', { user: 'mei' }))).toEqual(['dusk', 'February', 'quince']);
  });

  test('an export is imported whole, goes on, and can be exported again', async () => {
    const importOf = async (bytes: Buffer): Promise<Session> =>
      new Session(
        w.api,
        (await w.api.post('/v1/sessions/import', bytes, { 'content-type': 'application/x-ndjson' })).id,
      );
    const session = await importOf(readFixture(release, 'export.ndjson'));
    const before = `/v1/sessions/${record.exported}`;
    const kept = Object.keys(record.answers).filter(
      (path) => path.startsWith(before) && /\/(messages|files|diff)/.test(path),
    );
    const moved = kept.map((path) => path.replace(before, session.path));
    expect(Object.values(await answersTo(w.api, moved))).toMatchObject(kept.map((path) => record.answers[path]));
    const { data: events } = record.answers[`${before}/events?limit=1000`] as { data: unknown[] };
    expect((await session.events()).slice(0, events.length)).toMatchObject(events);

    await w.node('worker');
    await w.api.ok('PUT', '/v1/secrets/VAULT', { value: SECRET });
    await w.api.post('/v1/agents', { name: 'picker' });
    w.model.script = turns(bash('./water > log; ls -d shed; tail -n 1 notes/frost.md'));
    expect(await session.run('Water the trees')).toMatchObject({ status: 'completed' });
    expect(w.model.last.results).toEqual(['shed\nmulch\n']);
    const again = await importOf(await w.api.bytes(`${session.path}/export`));
    expect([await again.file('log'), await again.file('basket.txt')]).toEqual(['wet\n', '12 pears\n']);
  });
});
