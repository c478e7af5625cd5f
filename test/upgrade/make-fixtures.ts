// Has a release store some of everything, and saves it as a database dump, a backup and an export.
//   npx tsx test/upgrade/make-fixtures.ts FOLDER_OF_A_BUILT_RELEASE NAME
// It needs bubblewrap and pg_dump. The tests of the new fixtures wait for their wake-up, which is due a minute later.
import { execFile } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { gzipSync } from 'node:zlib';
import { OwnServer } from '../../src/infra/postgres/own-server/server.js';
import { removeTree } from '../../src/infra/sandbox/disk/home.js';
import { Client, type Session } from '../support/client.js';
import { bash, type Call, PNG, type ScriptedModel, startModel, turns } from '../support/model.js';
import { ADMIN_KEY, end, KEYS, launch, startSite, tempFolder, until } from '../support/servers.js';
import { answersTo, FIXTURES, PROVIDER_KEY, type ReleaseRecord, SECRET, type WaitingRun } from './fixtures.js';
import { storeSince02 } from './since-0.2.js';
import { storeSince03 } from './since-0.3.js';

const run = promisify(execFile);

async function defineAgents(api: Client, model: ScriptedModel): Promise<void> {
  await api.ok('PUT', '/v1/secrets/VAULT', { value: SECRET });
  await api.ok('PUT', '/v1/secrets/LOCKER?user=mei', { value: 'only-for-mei-0042' });
  await api.post('/v1/providers', {
    name: 'own',
    api: 'openai-completions',
    base_url: `${model.url}/v1`,
    api_key: PROVIDER_KEY,
    models: [{ id: 'm' }],
  });
  await api.post('/v1/skills', {
    files: {
      'SKILL.md': '---\nname: grafting\ndescription: Joins a scion to a rootstock\n---\nCut both at the same angle.',
      'tools.txt': 'knife, tape\n',
    },
  });
  await api.post('/v1/agents', { name: 'picker', instructions: 'You pick fruit.' });
  await api.post('/v1/agents', { name: 'keeper', instructions: 'You keep an orchard.' });
  await api.patch('/v1/agents/keeper', {
    skills: ['grafting'],
    subagents: ['picker'],
    memory: true,
    compaction: { keep_messages: 2 },
    sandbox: { env: { VAULT: '{{secrets.VAULT}}' } },
    permissions: { timeout_s: 300, rules: [{ tool: 'bash', match: 'cat *', decision: 'ask' }] },
  });
  await api.post('/v1/memories', { user: 'mei', text: 'Mei is allergic to quince' });
  await api.post('/v1/memories', { agent: 'keeper', text: 'The orchard closes at dusk' });
}

async function waitingIn(session: Session, input: string): Promise<WaitingRun> {
  const { id, pending } = await session.run(input);
  return { session: session.id, run: id, call_id: pending[0].call_id };
}

async function pathsOf(api: Client): Promise<string[]> {
  const lists = 'sessions agents agents/keeper/versions actions secrets secrets?user=mei providers skills memories';
  const more = 'skills/grafting schedules webhooks settings usage?group_by=model,user audit';
  const paths = `${lists} ${more}`.split(' ').map((list) => `/v1/${list}`);
  const ids = new Set<string>((await api.all('/v1/sessions')).map(({ id }) => id));
  for (const id of ids) {
    const path = `/v1/sessions/${id}`;
    paths.push(...['', '/runs', '/events?limit=1000', '/messages', '/files', '/diff?from=1'].map((end) => path + end));
    for (const file of await api.all(`${path}/files`))
      if (file.type === 'file') paths.push(`${path}/files/${file.path}`);
    for (const { type, seq, data } of await api.all(`${path}/events?limit=1000`)) {
      if (type === 'subagent_start') ids.add(data.session_id);
      if (type === 'turn_start') paths.push(`${path}/context?at=${seq}`);
      if (type === 'agent_end') paths.push(`${path}/files?at=${seq}`);
    }
  }
  return paths;
}

async function fill(url: string, model: ScriptedModel, receiver: string): Promise<ReleaseRecord> {
  const api = await Client.newTenant(url, { name: 'orchard' });
  const readOnly = await new Client(url, ADMIN_KEY).post(`/v1/admin/tenants/${api.tenant}/keys`, { read_only: true });
  await defineAgents(api, model);
  const { paths, ...since02 } = await storeSince02(api, model);
  const webhook = await api.post('/v1/webhooks', { url: receiver, events: ['session_rewound'] });
  const schedule = await api.post('/v1/schedules', { cron: '0 6 * * *', agent: 'picker', input: 'Pick', paused: true });
  const play = (...calls: Call[]): void => {
    model.script = (asked) =>
      (asked.system.includes('You pick fruit.') ? turns(bash('echo 12 pears > basket.txt')) : turns(...calls))(asked);
  };

  const files = { 'rows.csv': 'row,tree\r\n1,梨\r\n', 'notes/frost.md': '# Frost\n' };
  const main = await api.session('keeper', { user: 'mei', title: 'Spring\t\\.', metadata: { plot: 'north' }, files });
  play(
    bash(
      String.raw`mkdir shed; ln -s rows.csv latest; printf '\377\0\1' > raw.bin; echo 'echo wet' > water; chmod +x water`,
    ),
    ['skill', { name: 'grafting' }],
    ['remember', { text: 'Mei prunes in February' }],
    ['task', { agent: 'picker', prompt: 'Pick row 1' }],
  );
  await main.run([
    { type: 'text', text: 'Plan the season \0 🍐' },
    { type: 'image', media_type: 'image/png', data: PNG },
  ]);
  const { last_seq } = await main.get();
  play(bash('rm rows.csv; echo felled > stump.txt'));
  await main.run('Fell row 1');
  await api.post(`${main.path}/rewind`, { to: last_seq });
  await until(
    async () => (await api.all(`/v1/webhooks/${webhook.id}/deliveries`))[0]?.status === 'delivered',
    'a hook',
  );
  play();
  await api.post(`${main.path}/compact`);
  await main.sees('compaction_finished');
  const fork = await main.fork();
  play(bash('echo mulch >> notes/frost.md'));
  await fork.run('Mulch instead');

  const visitor = await api.session('keeper');
  await api.post(`${visitor.path}/tokens`, { ttl_s: 300 });
  play(['remember', { text: 'The orchard gate code is 7391' }], ['remember', { text: 'The orchard closes at dusk' }]);
  await visitor.run('Note these');
  await visitor.fork();

  play(bash('cat basket.txt latest; printf %s "$VAULT" | wc -c'));
  const approval = await waitingIn(main, 'Count the harvest');
  const weigh = { type: 'script', source: 'export default () => "40 kg"', next: ['sign'] };
  const nodes = { weigh, sign: { type: 'approval' } };
  const flow = await waitingIn(
    await api.session({ kind: 'flow', start: 'weigh', output: '{{nodes.weigh}}', nodes }),
    'Go',
  );
  const { token } = await api.post(`${main.path}/tokens`, { ttl_s: 300 });
  return {
    madeAt: new Date().toISOString(),
    key: api.key,
    readOnlyKey: readOnly.key,
    token,
    webhook: { id: webhook.id, secret: webhook.secret },
    schedule: schedule.id,
    approval,
    flow,
    exported: fork.id,
    visitor: visitor.id,
    since02,
    answers: await answersTo(api, [...paths, ...(await pathsOf(api))]),
    since03: await storeSince03(url, model),
  };
}

/** Plain statements that need no psql, without the one setting that PostgreSQL before 17 lacks. */
async function dumpOf(dataDir: string): Promise<string> {
  const password = readFileSync(join(dataDir, 'database-password'), 'utf8').trim();
  const url = OwnServer.urlIfRunning({ folder: join(dataDir, 'postgres'), password });
  const { stdout } = await run('pg_dump', ['--inserts', '--no-owner', '--no-acl', `${url}`], { maxBuffer: 2 ** 26 });
  return stdout.replace(/^(\\(un)?restrict|SET transaction_timeout) .*\n/gm, '');
}

const [release, name] = process.argv.slice(2);
if (!release || !name) throw new Error('Give the folder of a built release, and a name for its fixtures.');
const [folder, model, receiver] = [tempFolder(), await startModel(), await startSite()];
const env = {
  ...KEYS,
  REPRISE_DATA_DIR: join(folder, 'data'),
  REPRISE_MODELS: model.writeConfig(folder),
  REPRISE_ALLOW_PRIVATE: '127.0.0.1',
  REPRISE_SANDBOX: 'bubblewrap',
};
const server = await launch(env, 'all', resolve(release));
try {
  const record = await fill(server.url, model, receiver.url);
  const target = join(FIXTURES, name);
  const save = (file: string, content: string | Buffer): void =>
    writeFileSync(join(target, `${file}.gz`), gzipSync(content, { level: 9 }));
  mkdirSync(target, { recursive: true });
  save('record.json', JSON.stringify(record));
  save('export.ndjson', await new Client(server.url, record.key).bytes(`/v1/sessions/${record.exported}/export`));
  save('database.sql', await dumpOf(env.REPRISE_DATA_DIR));
  await run(process.execPath, [resolve(release, 'bin/reprise.js'), 'backup', join(folder, 'backup.gz')], { env });
  chmodSync(join(folder, 'backup.gz'), 0o644);
  copyFileSync(join(folder, 'backup.gz'), join(target, 'backup.gz'));
} finally {
  await end(server, 'SIGTERM');
  model.close();
  receiver.close();
  await removeTree(folder);
}
