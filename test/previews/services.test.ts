import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { expect } from 'vitest';
import { STAY } from '../../src/runtime/previews/stay.js';
import { Client, type Session } from '../support/client.js';
import { bash, type Call, latch, turns } from '../support/model.js';
import {
  APP,
  ask,
  closed,
  FILES,
  APP_FILES as files,
  open,
  previewOf,
  runAt as run,
  serve,
  socketTo,
  UPGRADE,
  visit,
} from '../support/previews.js';
import { until } from '../support/servers.js';
import { expectSound, sandboxTest, useWorld } from '../support/world.js';

const w = useWorld();

async function app(sandbox = {}, fields = {}, api = w.api) {
  const session = await api.session({ sandbox: { services: [APP], ...sandbox } }, { files, ...fields });
  return { session, ...(await previewOf(session)) };
}
async function act(session: Session, ...calls: Call[]) {
  w.model.script = turns(...calls);
  await session.run('go');
  return (await session.get()).last_seq as number;
}
const seen = async (...asked: Parameters<typeof visit>) => JSON.parse((await visit(...asked)).text);
const isHeld = async ({ id }: Session) =>
  (await w.sql('select lease_until is not null as held from sessions where id = $1', id))[0].held;

function sleepsSoon() {
  STAY.idleMs = 50;
  w.cleanUps.push(() => Object.assign(STAY, { idleMs: 10_000 }));
}

sandboxTest('bodies, events and WebSockets pass through another API node, on connections that are kept', async () => {
  const { url } = await app();
  const { port } = new URL((await w.node('api')).url);
  const [first, second] = [await seen(url, '/a%20b?c=/v1/x', { port }), await seen(url, '/v1/sessions', { port })];
  expect([first.path, second.path, first.pid]).toEqual(['/a%20b?c=/v1/x', '/v1/sessions', second.pid]);
  await until(
    async () => new Set([(await seen(url)).peer, (await seen(url)).peer]).size === 1,
    'a connection to be used again',
  );

  const bodies = Array.from({ length: 20 }, (_, i) => randomBytes(i === 0 ? 8_000_000 : 100_000));
  const echo = async (body: Buffer) => body.equals(await buffer(await open(url, '/', { method: 'POST', body, port })));
  expect(await Promise.all(bodies.map(echo))).not.toContain(false);

  const events = await open(url, '/events', { port });
  expect(`${(await once(events, 'data'))[0]}`).toContain('data: tick');
  events.destroy();
  const { socket, hears } = await socketTo(w, url);
  socket.write('there');
  await hears('hello THERE');
  expect((await seen(url, '/declined', { headers: UPGRADE })).upgrade).toBe('websocket');
  expect((await seen(url, '/', { headers: { connection: 'upgrade', upgrade: 'h2c' } })).upgrade).toBeUndefined();
});

sandboxTest('a service is told that it is on localhost, and its answers keep to their own origin', async () => {
  const { url } = await app();
  const { origin, host } = new URL(url);
  const headers = {
    origin,
    referer: `${url}page`,
    'x-forwarded-host': host,
    'x-forwarded-proto': 'https',
    cookie: 'a=1',
    'if-modified-since': 'Fri, 01 Jan 2100 00:00:00 GMT',
  };
  const told = await seen(url, '/', { headers });
  expect(told).toMatchObject({
    host: 'localhost:8000',
    origin: 'http://localhost:8000',
    referer: 'http://localhost:8000/page',
    cookie: 'a=1',
  });
  expect(JSON.stringify(told)).not.toMatch(new RegExp(`${host.slice(0, 40)}|https|2100 00`));
  expect((await seen(url, '/', { headers: { origin: `${origin}.other.test` } })).origin).toBe(`${origin}.other.test`);

  const answer = [
    ['location', 'http://localhost:8000/next?to=1'],
    ['refresh', '0; url=http://127.0.0.1:8000/next'],
    ['link', '<http://localhost:8000>; rel=up, <http://localhost:8001/a>; rel=next'],
    ['hx-redirect', 'https://other.test/?back=http://localhost:8000/'],
    ['set-cookie', 'a=1; Domain=localhost; Path=/'],
    ['set-cookie', 'b=2;domain = .localhost'],
    ['content-security-policy', "frame-ancestors 'none'; img-src 'self'"],
    ['cache-control', 'public, max-age=60'],
    ...['x-frame-options', 'clear-site-data', 'x-accel-redirect'].map((name) => [name, 'unwanted']),
  ];
  const passed = (await visit(url, '/headers', { headers: { 'x-answer': JSON.stringify(answer) } })).headers;
  expect(passed).toMatchObject({
    location: `${url}next?to=1`,
    refresh: `0; url=${url}next`,
    link: `<${origin}>; rel=up, <http://localhost:8001/a>; rel=next`,
    'hx-redirect': 'https://other.test/?back=http://localhost:8000/',
    'set-cookie': ['a=1; Path=/', 'b=2'],
    'content-security-policy': "; img-src 'self'",
    'cache-control': 'private, max-age=60',
    'referrer-policy': 'same-origin',
  });
  expect(JSON.stringify(passed)).not.toContain('unwanted');
  expect((await visit(url, 'http://127.0.0.1:8001/')).status).toBe(400);
  expect((await seen(url, '/', { headers: { host: `${new URL(url).hostname}:8001` } })).host).toBe('localhost:8000');
});

sandboxTest('the unusual answers and requests of real servers pass, and a broken one never looks whole', async () => {
  const { url } = await app();
  const raw = (answer: string) => visit(url, `/raw/${Buffer.from(answer, 'latin1').toString('base64url')}`);
  expect(await raw('HTTP/1.1 200 \r\ncontent-length: 2\r\n\r\nok')).toMatchObject({ status: 200, text: 'ok' });
  expect(await raw('HTTP/1.0 404 Gone\r\n\r\nuntil the end')).toMatchObject({ status: 404, text: 'until the end' });
  expect((await raw('HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n')).status).toBe(204);
  expect((await raw('HTTP/1.1 304 Not Modified\r\ncontent-length: 9\r\n\r\n')).status).toBe(304);
  const named = await raw(
    'HTTP/1.0 200 OK\r\ncontent-length: 0\r\ncontent-disposition: attachment; filename="\xc3\xbc"\r\n\r\n',
  );
  expect(named).toMatchObject({ status: 200, headers: { 'content-disposition': 'attachment; filename="\xc3\xbc"' } });
  expect((await raw('no HTTP at all\r\n\r\n')).status).toBe(502);
  for (const head of ['content-length: 9\r\n\r\nhalf', 'transfer-encoding: chunked\r\n\r\n4\r\nhalf\r\n'])
    await expect(raw(`HTTP/1.1 200 OK\r\n${head}`)).rejects.toThrow(/aborted|hang up|ECONNRESET/);

  const upload = ask(url, '/', { method: 'POST', headers: { expect: '100-continue' } });
  upload.once('continue', () => upload.write('in ', () => upload.end('pieces'))).flushHeaders();
  expect(`${await buffer((await once(upload, 'response'))[0])}`).toBe('in pieces');
  const { headers } = await socketTo(w, url);
  expect(headers['x-seen']).toBe('localhost:8000 chat');
});

sandboxTest(
  'a WebSocket lives through runs, also under a limit on runs, and a visit is answered during one',
  async () => {
    const api = await w.stranger({ concurrent_runs: 1 });
    const { session, url } = await app({}, {}, api);
    const { socket, hears } = await socketTo(w, url);
    await act(session, bash('echo one > a'));
    await act(session, bash('echo two > a'));
    const { opened, open } = latch();
    w.model.script = ({ turn }) =>
      turn === 0
        ? { calls: [bash('echo begun; until [ -e go ]; do sleep 0.01; done')] }
        : { say: ['thinking', opened] };
    const { last_seq } = await session.get();
    const going = await session.start('go');
    await session.sees('begun', last_seq);
    expect(await run(url, 'touch go; cat a')).toBe('two\n');
    await session.sees('thinking', last_seq);
    socket.write('a');
    await hears('hello A');
    open();
    expect((await session.ended(going)).status).toBe('completed');
    socket.write('b');
    await hears('hello AB');
    await expectSound(session);
    await api.ok('DELETE', session.path);
    await closed(socket);
  },
);

sandboxTest(
  'what it writes is saved, and then it sleeps with no lease, is charged, and wakes where it was',
  async () => {
    const { session, url } = await app({}, { user: 'ada' });
    const events = await open(url, '/events');
    await run(url, 'echo one > data');
    await expect.poll(() => session.files()).toContain('data');
    expect([await isHeld(session), (await session.get()).status]).toEqual([true, 'idle']);
    sleepsSoon();
    await run(url, 'echo two > data; echo kept > /tmp/a');
    events.destroy();
    await expect.poll(() => isHeld(session)).toBe(false);
    expect(await session.file('data')).toBe('two\n');
    await expect
      .poll(async () => (await w.api.get('/v1/usage?group_by=user')).data)
      .toMatchObject([{ user: 'ada', preview_ms: expect.toSatisfy((ms) => ms > 50) }]);
    expect(await run(url, 'cat /tmp/a')).toBe('kept\n');
  },
);

sandboxTest('an upload, a rewind and a wait for approval each leave the preview right', async () => {
  const agent = {
    tools: ['bash', 'serve'],
    permissions: { rules: [{ tool: 'bash', match: 'touch *', decision: 'ask' }] },
  };
  const session = await w.api.session(agent, { files: { 'index.html': 'one' } });
  const to = await act(session, serve());
  const { url } = await previewOf(session);
  const shows = (text: string) => expect.poll(async () => (await visit(url)).text).toBe(text);
  await shows('one');
  await w.api.ok('PUT', `${session.path}/files/index.html`, 'two');
  await shows('two');
  await w.api.post(`${session.path}/rewind`, { to });
  await shows('one');
  w.model.script = turns(bash('touch a && printf three > index.html'));
  const waiting = await session.run('go');
  await shows('one');
  await session.answer(waiting.pending[0], { decision: 'allow' });
  expect((await session.ended(waiting)).status).toBe('completed');
  await shows('three');
  expect(await session.events('run_recovered')).toEqual([]);
});

sandboxTest('what a service has just written outlasts an upload and a deletion, on any node', async () => {
  const { session, url } = await app();
  const other = new Client((await w.node('api')).url, w.api.key);
  await run(url, 'echo one >> data');
  await Promise.all(['a', 'b'].map((name) => w.api.ok('PUT', `${session.path}/files/${name}`, name)));
  await run(url, 'echo two >> data');
  await other.ok('DELETE', `${session.path}/files/a`);
  expect(await run(url, 'cat data; ls')).toBe('one\ntwo\napp.py\nb\ndata\n');
  await expectSound(session);
});

sandboxTest(
  'what a service writes during a run is saved before the next turn, though no call has changed a file',
  async () => {
    const session = await w.api.session({ sandbox: { services: [APP] } }, { files });
    const { url } = await previewOf(session);
    w.model.script = async ({ turn }) => {
      if (turn > 1) return { say: `${await session.files()}` };
      if (turn === 1) await run(url, 'echo one > data');
      return { calls: [turn === 0 ? bash('true') : ['read', { path: 'app.py' }]] };
    };
    expect((await session.run('go')).output_text).toBe('app.py,data');
    await expectSound(session);
  },
);

sandboxTest('a copy has the files of its event, no network and no secrets, and changes nothing', async () => {
  await w.api.ok('PUT', '/v1/secrets/KEY', { value: 'very-secret-value' });
  const sandbox = { allow_hosts: ['example.test'], env: { KEY: 'a {{secrets.KEY}}' } };
  const { session, url: live } = await app(sandbox, { files: { ...files, 'AGENTS.md': 'rules' } });
  const at = await act(session, bash('echo one > a'));
  const end = await act(session, bash('echo two > a'));
  const [{ url }, other] = [
    await previewOf(session, { service: 'web', at }),
    await previewOf(session, { service: 'web', at }),
  ];
  const look = 'cat a; echo $KEY; [ -S /run/reprise/proxy ] && echo network; cat AGENTS.md';
  expect(await run(url, `${look}; echo changed > a`)).toBe('one\na withheld-in-a-preview\nrules');
  expect([await run(url, 'cat a'), await run(other.url, 'cat a')]).toEqual(['changed\n', 'one\n']);
  expect(await run(live, look)).toBe('two\na very-secret-value\nnetwork\nrules');
  const { token } = await w.api.post(`${session.path}/tokens`);
  const plain = await previewOf(session, { service: 'web', at }, new Client(w.api.url, token));
  expect(await run(plain.url, 'ls')).toBe('a\napp.py\n');
  expect((await session.get()).last_seq).toBe(end);
  const events = await open(url, '/events');
  await w.api.ok('DELETE', session.path);
  await closed(events);
  expect((await visit(url)).status).toBe(404);
  await expect.poll(async () => (await w.admin.ok('GET', '/metrics')).text()).toMatch(/reprise_sandboxes 0\n/);
});

sandboxTest('a service that fails shows visitors a plain page and its makers the log, until it is mended', async () => {
  const services = [{ ...FILES, command: `. ./start; ${FILES.command}` }];
  const session = await w.api.session({ sandbox: { services } }, { files: { start: 'echo private words; exit 7' } });
  const asToken = async (rights: object) =>
    new Client(w.api.url, (await w.api.post(`${session.path}/tokens`, rights)).token);
  const failures = async (api: Client) => (await api.all(`${session.path}/previews`)).map(({ failure }) => failure);
  const message = 'The service web ended with exit code 7 before it listened on port 8000.';
  let url = '';
  for (const details of [false, true]) {
    const api = await asToken({ send: true, details });
    ({ url } = await previewOf(session, undefined, api));
    expect(await visit(url)).toMatchObject({ status: 502, text: expect.not.stringMatching(/private|web|8000/) });
    expect(await failures(api)).toEqual([{ message, log: details ? 'private words\n' : null }]);
  }
  await w.api.ok('PUT', `${session.path}/files/start`, ':');
  await expect.poll(async () => (await visit(url)).status).toBe(200);
  expect(await failures(w.api)).toEqual([null, { message, log: 'private words\n' }]);
});

sandboxTest('a visit starts all services, and starts again one that has died or whose dialler has', async () => {
  const { url } = await app({ services: [APP, { ...FILES, name: 'api', port: 8001 }] });
  expect(await run(url, 'bash -c ": < /dev/tcp/127.0.0.1/8001 && echo there"')).toBe('there\n');
  const { pid } = await seen(url);
  expect((await visit(url, '/die')).status).toBe(502);
  expect(await until(() => seen(url).catch(() => undefined), 'it to start again')).not.toMatchObject({ pid });
  await run(url, 'kill $(grep -l port-dialler /proc/[0-9]*/comm | cut -d/ -f3)');
  await expect.poll(() => run(url, 'echo back')).toBe('back\n');
});

sandboxTest('visitors are held to the limits on awake sandboxes, open requests and requests a minute', async () => {
  const api = await w.stranger({ awake_previews: 1, open_streams: 2 });
  const [one, two] = [await app({}, {}, api), await app({}, {}, api)];
  const streams = [await open(one.url, '/events')];
  expect((await visit(two.url)).status).toBe(429);
  expect((await two.session.get('/previews')).data[0].failure.message).toContain('awake_previews');
  streams.push(await until(() => open(one.url, '/events').then((each) => each.statusCode === 200 && each), 'a place'));
  expect((await visit(one.url)).status).toBe(429);
  expect((await visit((await app()).url)).status).toBe(200);
  for (const stream of streams) stream.destroy();
  await expect.poll(async () => (await visit(two.url)).status).toBe(200);
  await expect.poll(() => isHeld(one.session)).toBe(false);
  await w.admin.patch(`/v1/admin/tenants/${api.tenant}`, { limits: { requests_per_minute: 0 } });
  await expect.poll(async () => (await visit(two.url)).headers['retry-after']).toBe('60');
});

sandboxTest('what is open ends with its preview, on every node', async () => {
  const { session, url, id } = await app();
  const { port } = new URL((await w.node('api')).url);
  const [events, { socket }] = [await open(url, '/events', { port }), await socketTo(w, url)];
  await w.api.ok('DELETE', `${session.path}/previews/${id}`);
  expect((await visit(url)).status).toBe(404);
  await Promise.all([closed(events), closed(socket)]);
  expect((await visit(url, '/', { port })).status).toBe(404);
});

sandboxTest('a live service reads and writes volumes outside a run, and a copy changes none', async () => {
  await w.api.post('/v1/volumes', { name: 'data' });
  await w.api.ok('PUT', '/v1/volumes/data/files/a', 'one');
  const { session, url } = await app({ mounts: [{ volume: 'data', path: '/mnt/data', mode: 'write' }] });
  const stored = async (name: string) => (await w.api.send('GET', `/v1/volumes/data/files/${name}`)).text();
  expect(await run(url, 'cat /mnt/data/a; printf live > /mnt/data/b')).toBe('one');
  const at = (await session.get()).last_seq;
  await w.api.ok('PUT', '/v1/volumes/data/files/a', 'two');
  await expect.poll(() => run(url, 'cat /mnt/data/a')).toBe('two');
  const copy = await previewOf(session, { service: 'web', at });
  expect(await run(copy.url, 'cat /mnt/data/a; printf copy > /mnt/data/a')).toBe('one');
  await expect.poll(() => stored('b')).toBe('live');
  expect(await stored('a')).toBe('two');
  await run(url, 'printf last > /mnt/data/b');
  await w.api.post(`${session.path}/rewind`, { to: at });
  expect(await stored('b')).toBe('last');
  await expectSound(session);
});

sandboxTest('erasing a user ends their previews with all that is open, and leaves their name nowhere', async () => {
  const user = 'erased-visitor';
  await w.api.post('/v1/agents', { name: 'builder', sandbox: { services: [APP] } });
  const make = (fields: object) => w.api.session('builder', { user, ...fields });
  const [session, given] = [await make({ files: { ...files, [user]: '' } }), await make({})];
  const theirs = new Client(w.api.url, (await w.api.post(`/v1/users/${user}/tokens`, { agents: ['builder'] })).token);
  const [live, copy] = [await previewOf(session), await previewOf(session, { service: 'web', at: 1 }, theirs)];
  const made = await previewOf(given, { path: '.' }, theirs);
  await w.api.patch(given.path, { user: 'another' });
  const streams = [await open(live.url, '/events'), await open(copy.url, '/events')];
  const onDisk = () => `${spawnSync('find', [w.folder, '-name', user]).stdout}`.split('\n').length - 1;
  expect(onDisk()).toBe(2);
  await w.api.ok('DELETE', `/v1/users/${user}`);
  await Promise.all(streams.map(closed));
  for (const { url } of [live, copy, made]) expect((await visit(url)).status).toBe(404);
  expect(await w.sql('select id from previews where tenant_id = $1', w.api.tenant)).toEqual([]);
  await expect.poll(onDisk).toBe(0);
  const charges = () => w.sql('select "user" from usage where session_id = $1 and preview_ms > 0', session.id);
  // Each of the two is charged at its end, and also whenever the worker's minute is over.
  await expect.poll(async () => (await charges()).length).toBeGreaterThanOrEqual(2);
  expect((await charges()).filter((charge) => charge.user !== null)).toEqual([]);
});
