import { once } from 'node:events';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { MAX_CRASHES } from '../../src/core/decide.js';
import { all, begin, say, sdkOf, TOOLSET } from '../doors/managed-agents/program.js';
import { Session } from '../support/client.js';
import { bash, inOrder, latch, turns } from '../support/model.js';
import { replay } from '../support/replays.js';
import { launchRunner, RUNNER_KEY, runnerHere, spawnRunner, startWire } from '../support/runners.js';
import { openPool } from '../support/sandboxes.js';
import { AMPLE_S, end, until } from '../support/servers.js';
import { expectSound, sandboxTest, useWorld } from '../support/world.js';
import { mounting, volumeWith } from '../volumes/support.js';

/** The server may reach the first. Only a runner's own network has the second. */
const [HOST, INTRANET] = ['127.0.0.2', '127.0.0.3'];
const w = useWorld({
  env: {
    REPRISE_SANDBOX: 'runner',
    REPRISE_RUNNER_KEY: RUNNER_KEY,
    REPRISE_LEASE_MS: `${AMPLE_S * 1000}`,
    REPRISE_CONCURRENCY: '1',
    REPRISE_ALLOW_PRIVATE: HOST,
  },
});
const office = { sandbox: { runner: 'office' } };
const results = () => w.model.asked.at(-1)?.results ?? [];
const makeKey = async () => (await w.api.post('/v1/runners', { name: 'office' })).key as string;
const count = async (session: Session, type: string) => (await session.events(type)).length;

/** A command that has written a line, and goes on once `letGo` has put a file beside that. */
const HELD = bash('echo begun | tee -a log; until rm go 2>/dev/null; do sleep 0.05; done; echo ended | tee -a log');

function settingsOf(key: string, env = {}) {
  const folder = join(w.folder, crypto.randomUUID());
  mkdirSync(folder, { mode: 0o711 });
  return { REPRISE_URL: w.api.url, REPRISE_RUNNER_KEY: key, REPRISE_DATA_DIR: folder, ...env };
}

async function runner(key: string, env = {}) {
  const settings = settingsOf(key, env);
  const child = await launchRunner(settings);
  w.cleanUps.push(() => end(child, 'SIGTERM'));
  const paths = () => readdirSync(settings.REPRISE_DATA_DIR, { recursive: true, encoding: 'utf8' });
  async function letGo() {
    const log = await until(() => paths().find((path) => path.endsWith('files/log')), 'the command');
    writeFileSync(join(settings.REPRISE_DATA_DIR, log, '../go'), '');
  }
  return Object.assign(child, { letGo, paths });
}

sandboxTest('a run waits for its runner without a slot, and outlives its death with each effect once', async () => {
  const key = await makeKey();
  w.model.script = (asked) => (asked.input === 'go' ? turns(bash('echo first > log'), HELD)(asked) : { say: 'hi' });
  const session = await w.api.session(office);
  const run = await session.start('go');
  await session.sees('runner_awaited');
  await expect.poll(async () => (await w.admin.bytes('/metrics')).toString()).toMatch(/runner_waits_total 1\n/);
  expect(await (await w.api.session({ tools: [] })).run('chat')).toMatchObject({ status: 'completed' });

  const first = await runner(key);
  await session.sees('begun');
  await end(first, 'SIGKILL');
  await (await runner(key)).letGo();
  expect(await session.ended(run)).toMatchObject({ status: 'completed' });
  expect([await session.file('log'), await count(session, 'run_recovered')]).toEqual(['first\nbegun\nended\n', 1]);
  await expectSound(session);
});

sandboxTest('a short break, and the loss of the API node that has its socket, cost no command and no job', async () => {
  const other = await w.node('api');
  const wire = await startWire([other.url, w.api.url]);
  w.cleanUps.push(wire.close);
  const host = await runner(await makeKey(), { REPRISE_URL: wire.url });
  w.model.script = turns(bash('sleep 600', { background: true }), HELD, bash('cat /proc/[0-9]*/comm | grep -c sleep'));
  const session = await w.api.session(office);
  const run = await session.start('go');
  await session.sees('begun');
  await other.stop();
  await until(() => host.output.split('Connected to').length > 2, 'the runner to dial again');
  wire.cut();
  await host.letGo();
  await until(() => host.holds('begun\nended') && !host.paths().some((path) => path.endsWith('/go')), 'the command');
  wire.mend();
  expect(await session.ended(run)).toMatchObject({ status: 'completed' });
  expect([results().slice(1), await count(session, 'run_recovered')]).toEqual([['begun\nended\n', '1\n'], 0]);
});

sandboxTest('a stopping runner finishes its command, and the session goes on elsewhere', async () => {
  const key = await makeKey();
  const first = await runner(key);
  w.model.script = turns(HELD, bash('echo moved >> log'));
  const session = await w.api.session(office);
  const run = await session.start('go');
  await session.sees('begun');
  const exited = once(first, 'exit');
  first.kill('SIGTERM');
  await expect.poll(() => w.api.get('/v1/runners/office')).toMatchObject({ processes: [{ state: 'draining' }] });
  await first.letGo();
  expect([(await exited)[0], first.holds('begun')]).toEqual([0, false]);
  await runner(key);
  expect(await session.ended(run)).toMatchObject({ status: 'completed' });
  expect([await session.file('log'), await count(session, 'run_recovered')]).toEqual(['begun\nended\nmoved\n', 0]);
});

sandboxTest(
  "the operator's runner has environments, graders, jobs, terminals, forks, subagents and replays",
  async () => {
    await runner(RUNNER_KEY);
    const setup = `mkdir -p /opt/bin; printf '#!/bin/sh\\necho built' > /opt/bin/say; chmod +x /opt/bin/say`;
    await w.api.post('/v1/environments', { name: 'tools', setup });
    const steps = turns(
      bash('say > f; head -c 3M /dev/urandom > big; md5sum big > sum; mkdir d; mv f d; ln -s d/f l'),
      bash('read -r name; echo "hello $name"; sleep 600', { tty: true }),
      ['job', { id: 'job_1', input: 'ada\n' }],
      bash('until grep hello /tmp/jobs/job_1.log; do sleep 0.05; done'),
      ['task', { agent: 'boss', prompt: 'child' }],
    );
    const child = turns(bash('md5sum -c sum > checked'));
    w.model.script = (asked) =>
      (asked.input === 'go' ? steps : asked.input.includes('fork') ? turns(bash('cat l checked')) : child)(asked);
    const graders = [{ name: 'built', type: 'command', command: 'say | cmp - d/f', required: true }];
    const session = await w.api.session({
      name: 'boss',
      subagents: ['boss'],
      graders,
      sandbox: { environment: 'tools' },
    });
    const run = await session.run('go');
    expect([run.status, results()[3]?.trim(), await session.file('checked')]).toEqual([
      'completed',
      'hello ada',
      'big: OK\n',
    ]);
    await (await session.fork()).run('fork');
    expect(results()[0]).toMatch(/^built\nbig: OK\n/);

    const last = await w.api.session();
    const original = await last.run('fork');
    expect((await replay(last, original)).ended).toMatchObject({ status: 'completed' });
  },
);

sandboxTest(
  "hosts are reached by the server's rules and credentials, or else from the runner's own network",
  async () => {
    const host = await runner(await makeKey());
    const [site, wiki] = [await w.site(() => 'served', { host: HOST }), await w.site(() => 'wiki', { host: INTRANET })];
    await w.api.ok('PUT', '/v1/secrets/SITE', { value: 'quince-51c7' });
    const credentials = [{ host: HOST, headers: { authorization: '{{secrets.SITE}}' } }];
    const reach = async (sandbox: object) => {
      w.model.script = turns(bash(`curl -s ${site.url}`), bash(`curl -s ${wiki.url}`), ['fetch', { url: wiki.url }]);
      const session = await w.api.session({ tools: ['bash', 'fetch'], sandbox: { runner: 'office', ...sandbox } });
      await session.run('go');
      return [...results(), (await session.events('network_request')).map(({ data }) => data.allowed)];
    };
    const [refused, served] = [expect.stringMatching(/private address|not allowed/), expect.stringContaining('wiki')];
    expect(await reach({ credentials, allow_hosts: [INTRANET] })).toEqual([
      'served',
      refused,
      refused,
      [true, false, false],
    ]);
    expect([site.seen[0]?.headers.authorization, host.holds('quince-51c7')]).toEqual(['quince-51c7', false]);
    expect(await reach({ network: 'runner', allow_hosts: [INTRANET] })).toEqual([
      expect.stringContaining('allow_hosts'),
      'wiki',
      served,
      [false, true, true],
    ]);
    expect(await reach({ network: 'runner', allow_hosts: ['*'] })).toEqual([
      refused,
      refused,
      refused,
      [false, false, false],
    ]);
  },
);

/** A stdio MCP server whose one tool counts its calls into a file of the volume. */
const COUNTER = `while read -r line; do
  id=$(echo "$line" | grep -o '"id":[0-9]*') || continue
  case $line in
    *tools/list*) result='{"tools":[{"name":"count","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) echo $((++n)) > /mnt/team/count; result='{"content":[{"type":"text","text":"call '$n'"}]}' ;;
    *) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"c","version":"1"}}' ;;
  esac
  echo '{"jsonrpc":"2.0",'$id',"result":'$result'}'
done`;

sandboxTest('volumes and stdio MCP servers work there, a command can be cancelled, and none sees the key', async () => {
  const key = await makeKey();
  await runner(key);
  const team = await volumeWith(w, { note: 'old' });
  const steps = turns(
    bash('cat /mnt/team/note'),
    ['c__count', {}],
    ['c__count', {}],
    bash('cat /mnt/team/note; cat /proc/*/environ'),
    HELD,
  );
  w.model.script = async (asked) => {
    if (asked.turn === 3) await team.put('note', 'new');
    return steps(asked);
  };
  const mcp_servers = [{ name: 'c', command: 'bash', args: ['-c', COUNTER] }];
  const session = await w.api.session({ ...mounting('write', 'team', office.sandbox), mcp_servers });
  const run = await session.start('go');
  await session.sees('begun');
  expect([...results(), await team.text('count')]).toEqual([
    'old',
    'call 1',
    'call 2',
    expect.stringMatching(/^new/),
    '2\n',
  ]);
  expect(results()[3]).not.toContain(key);
  await session.cancel(run);
  expect([(await session.ended(run)).status, await session.file('log')]).toEqual(['cancelled', 'begun\n']);
});

sandboxTest("an erased user's files leave its disk, and a deleted runner removes all and exits", async () => {
  const key = await makeKey();
  const wire = await startWire([w.api.url]);
  w.cleanUps.push(wire.close);
  const host = await runner(key, { REPRISE_URL: wire.url });
  const doctor = spawnRunner(settingsOf(key), 'doctor');
  w.model.script = (asked) =>
    turns(bash(`echo ${asked.input} | tee f /tmp/f /mnt/own/f`), bash('cat f; sleep 600', { background: true }))(asked);
  const agent = { sandbox: { ...office.sandbox, mounts: [{ path: '/mnt/own', mode: 'write' }] } };
  for (const user of ['ada', 'bob', 'cyd']) await (await w.api.session(agent, { user })).run(`of-${user}`);
  const kept = () => ['ada', 'bob', 'cyd'].filter((user) => host.holds(`of-${user}`));
  expect([kept(), (await doctor.closed)[0], doctor.output]).toEqual([
    ['ada', 'bob', 'cyd'],
    0,
    expect.stringMatching(/^ok +server:/),
  ]);
  await w.api.ok('DELETE', '/v1/users/ada');
  await expect.poll(kept).toEqual(['bob', 'cyd']);
  wire.cut();
  await w.api.ok('DELETE', '/v1/users/bob');
  wire.mend();
  await expect.poll(kept).toEqual(['cyd']);
  await w.api.ok('DELETE', '/v1/runners/office');
  expect([(await host.closed)[0], kept(), host.output]).toEqual([1, [], expect.stringContaining('has been deleted')]);
});

sandboxTest("a killed runner's files are removed by a process that had started before it died", async () => {
  const key = await makeKey();
  const settings = settingsOf(key);
  const first = await launchRunner(settings);
  w.cleanUps.push(() => end(first, 'SIGKILL'));
  w.model.script = turns(bash('echo of-ada > f'));
  await (await w.api.session(office, { user: 'ada' })).run('go');
  // As after a reboot, when another program has the pid of a runner.
  const stale = join(settings.REPRISE_DATA_DIR, `cache/workspaces/${process.pid}-old`);
  mkdirSync(stale);
  writeFileSync(join(stale, 'started'), '1');
  writeFileSync(join(stale, 'f'), 'of-bob');
  await runner(key, settings);
  await until(() => !first.holds('of-bob'), 'the stale folder to go');
  expect(first.holds('of-ada')).toBe(true);
  await end(first, 'SIGKILL');
  await until(() => !first.holds('of-ada'), "the killed runner's files to go");
});

sandboxTest("a Managed Agents session waits for its environment's runner, and works there", async () => {
  const sdk = sdkOf(w.api);
  const { id: environment_id } = await sdk.environments.create({ name: 'own', metadata: { reprise_runner: 'office' } });
  await expect(begin(w.api, {}, { environment_id })).rejects.toThrow(/there is no runner/);
  const key = await makeKey();
  const program = await begin(w.api, { tools: [TOOLSET] }, { environment_id });
  const file = await sdk.files.upload({ file: new File(['quince'], 'in') });
  await sdk.sessions.resources.add(program.id, { type: 'file', file_id: file.id, mount_path: '/mnt/data/in' });
  w.model.script = turns(bash('cp /mnt/data/in /mnt/session/outputs/out'));
  const turn = program.turn(say('go'));
  await new Session(w.api, program.id).sees('runner_awaited');
  const host = await runner(key);
  const statuses = (await turn).flatMap(({ type }) => /^session\.status_(.+)/.exec(type)?.[1] ?? []);
  expect([statuses, host.holds('quince')]).toEqual([['running', 'rescheduled', 'running', 'idle'], true]);
  expect((await all(sdk.files.list({ scope_id: program.id })))[0]).toMatchObject({ filename: 'out', size_bytes: 6 });
});

sandboxTest(
  "a tenant's runner that fails every save ends its run, which takes no suspect's place on a worker",
  async () => {
    const pool = await openPool('bubblewrap');
    const [hold, suspicions] = [pool.hold.bind(pool), [] as number[]];
    const save = async () => {
      const [{ crashes }] = await w.sql(
        'select max(crashes) as crashes from sessions where tenant_id = $1',
        w.api.tenant,
      );
      suspicions.push(crashes);
      throw new Error('its disk is broken');
    };
    pool.hold = (...args) => ({ ...hold(...args), save });
    const broken = runnerHere(pool, w.api.url, await makeKey());
    w.cleanUps.push(broken.stop);
    w.model.script = turns(bash('touch f'));
    expect(await (await w.api.session(office)).run('go')).toMatchObject({ error: { code: 'worker_crashed' } });
    expect(suspicions).toEqual(Array(MAX_CRASHES).fill(0));
  },
);

sandboxTest(
  'a runner that goes while the model speaks costs no message, and the model is told of lost jobs',
  async () => {
    const key = await makeKey();
    const first = await runner(key, { REPRISE_DRAIN_S: '0' });
    const speaking = latch();
    w.model.script = inOrder(
      { calls: [bash('echo kept > f; sleep 600', { background: true })] },
      { calls: [bash('until [ -s f ]; do sleep 0.05; done')] },
      { say: ['thinking', speaking.opened], calls: [bash('cat f')] },
    );
    const session = await w.api.session(office);
    const run = await session.start('go');
    await session.sees('thinking');
    await end(first, 'SIGTERM');
    await runner(key);
    speaking.open();
    expect(await session.ended(run)).toMatchObject({ status: 'completed' });
    expect([await count(session, 'message_discarded'), await count(session, 'run_recovered')]).toEqual([0, 0]);
    expect(w.model.asked.at(-1)?.source).toContain('kept');
    expect(await session.events('job_ended')).toMatchObject([{ data: { end: 'lost' } }]);
  },
);
