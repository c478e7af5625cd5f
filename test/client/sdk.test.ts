import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { expect, test, vi } from 'vitest';
import { EMPTY_TRANSCRIPT, Reprise, reduceTranscript } from '../../src/client/index.js';
import { bash, inOrder, latch, never, turns } from '../support/model.js';
import { startRelay } from '../support/relay.js';
import { end } from '../support/servers.js';
import { useWorld } from '../support/world.js';

const w = useWorld();
const client = (url = w.service.url) => new Reprise({ url, key: w.api.key });
async function all<T>(items: AsyncIterable<T>) {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}
const lines = (events) =>
  events
    .reduce(reduceTranscript, EMPTY_TRANSCRIPT)
    .entries.map((entry) => entry.text ?? entry.content?.[0].text ?? `${entry.name}: ${entry.outcome}`);

test('the example runs as it stands in the docs', async () => {
  w.model.script = ({ turn, results }) => (turn ? { say: results } : { calls: [['weather', { city: 'Oslo' }]] });
  const env = { REPRISE_URL: w.service.url, REPRISE_API_KEY: w.api.key };
  const { stdout } = await promisify(execFile)(process.execPath, ['examples/weather.mjs'], { env });
  expect(stdout).toBe('Sunny in Oslo');
  expect(readFileSync('docs/guides/use-the-sdks.md', 'utf8')).toContain(readFileSync('examples/weather.mjs', 'utf8'));
});

test('it bundles for a browser with nothing of the server', async () => {
  const options = { bundle: true, platform: 'browser', format: 'esm', metafile: true, write: false } as const;
  const { metafile } = await build({ ...options, entryPoints: ['dist/client/index.js'] });
  expect(Object.keys(metafile.inputs).filter((file) => !/^dist\/client\/|eventsource-parser/.test(file))).toEqual([]);
});

test('a stream is one request, and goes on from where it was if that is cut', async () => {
  const [relay, gate] = [await startRelay(w.service.url), latch()];
  w.cleanUps.push(relay.close);
  w.model.script = () => ({ say: ['one ', gate.opened, 'two'] });
  const session = await client(relay.url.replace(/\/$/, '')).sessions.create();
  const requests = vi.spyOn(globalThis, 'fetch');
  w.cleanUps.push(() => requests.mockRestore());
  const methods = () =>
    requests.mock.calls.filter(([url]) => `${url}`.includes(session.id)).map(([, init]) => init?.method);
  const seen = [];
  for await (const event of session.stream('go')) {
    seen.push(event);
    if (event.type !== 'message_update' || event.data.delta !== 'one ') continue;
    expect(methods()).toEqual(['POST']);
    relay.cut();
    gate.open();
  }
  expect([methods(), lines(seen), w.model.asked.length]).toEqual([['POST', 'GET'], ['go', 'one two'], 1]);
});

test("a key of the caller's own starts a run once", async () => {
  const session = await client().sessions.create();
  const streamed = () => all(session.stream('go', { idempotencyKey: 'order 1' }));
  const started = async () => (await session.run('on', { idempotencyKey: 'order 2' })).id;
  expect([await streamed(), await started()]).toEqual([await streamed(), await started()]);
  expect(await all(session.runs())).toHaveLength(2);
});

test('a run is read whole through a server that is killed mid-stream', async () => {
  const node = await w.process('api');
  const gate = latch();
  w.model.script = () => ({ say: ['one ', gate.opened, 'two'] });
  const session = await client(node.url).sessions.create();
  const seen = [];
  let restarted: Promise<unknown> | undefined;
  for await (const event of await session.run('go')) {
    seen.push(event);
    if (event.type !== 'message_update' || restarted) continue;
    await end(node, 'SIGKILL');
    gate.open();
    restarted = w.process('api', { PORT: `${node.port}` });
  }
  await restarted;
  expect(seen).toEqual((await all(session.events())).filter(({ run_id }) => run_id));
  expect(lines(seen)).toEqual(['go', 'one two']);
});

test('a request whose answer is lost is sent again, and takes effect once', async () => {
  const relay = await w.site(async ({ method, url, headers, body }, response) => {
    const { authorization = '', 'idempotency-key': key = '' } = headers;
    const sent = { method, body: body || undefined, headers: { authorization, 'idempotency-key': `${key || 'none'}` } };
    const answer = await fetch(w.service.url + url, sent);
    if (relay.seen.length % 2) response.destroy();
    else response.writeHead(answer.status).end(await answer.text());
  });
  const session = await client(relay.url).sessions.create();
  expect((await all(client().sessions.list())).map(({ id }) => id)).toEqual([session.id]);
  await session.delete();
  expect([relay.seen.length, await all(client().sessions.list())]).toEqual([4, []]);
});

test('tools and approvals are answered once, however often the run is read', async () => {
  const calls: string[] = [];
  w.model.script = turns(
    [
      ['add', { a: 1, b: 2 }],
      ['broken', {}],
    ],
    bash('echo no'),
  );
  const session = await client().sessions.create({
    agent: { permissions: { mode: 'ask_all' } },
    approve: ({ name }) => name !== 'bash',
    tools: {
      add: ({ a, b }) => calls.push('add') && { sum: a + b },
      broken: () => Promise.reject(new Error('out of order')),
    },
  });
  const run = await session.run('go');
  expect(await run.result()).toMatchObject({ status: 'completed', output_text: 'finished' });
  expect(w.model.last.results.slice(0, 2)).toEqual(['{"sum":3}', expect.stringContaining('out of order')]);
  expect(lines(await all(session.attach(run.id)))).toEqual([
    'go',
    '',
    'add: ok',
    'broken: error',
    '',
    'bash: denied',
    'finished',
  ]);
  expect(calls).toEqual(['add']);
});

test('a reader that starts after a call was asked for still answers it', async () => {
  w.model.script = turns(['ping', {}]);
  const session = await client().sessions.create({ tools: { ping: () => 'pong' } });
  const run = await session.run('go');
  await expect.poll(async () => (await run.get()).status).toBe('waiting');
  expect((await run.result({ after: (await session.get()).last_seq })).status).toBe('completed');
});

test('a signal stops the reading, and only cancel stops the run', async () => {
  w.model.script = () => ({ say: ['a', never] });
  const run = await (await client().sessions.create()).run('go');
  await expect(run.result({ signal: AbortSignal.timeout(200) })).rejects.toMatchObject({ name: 'TimeoutError' });
  expect((await run.get()).ended_at).toBeNull();
  await run.cancel();
  expect((await run.result()).status).toBe('cancelled');
});

test('the transcript drops a discarded message, and follows rewinds and forks', async () => {
  w.model.script = inOrder(
    { say: 'half', cut: true },
    { say: 'A' },
    { calls: [bash('true')] },
    { say: 'B' },
    { say: 'C' },
  );
  const session = await client().sessions.create();
  const now = async (of = session) => lines(await all(of.events()));
  const say = (input: string) =>
    session
      .run(input)
      .then((run) => run.result())
      .then(async () => (await session.get()).last_seq);
  const [first, second] = [await say('a'), await say('b')];
  await session.rewind(first);
  await say('c');
  expect(await now()).toEqual(['a', 'A', 'c', 'C']);
  await session.rewind(second);
  expect(await now()).toEqual(['a', 'A', 'b', '', 'bash: ok', 'B']);
  const at = (await all(session.events())).find(({ type }) => type === 'tool_execution_start')?.seq ?? 0;
  await session.rewind(at);
  for (const of of [session, await session.fork({ at })])
    expect(await now(of)).toEqual(['a', 'A', 'b', '', 'bash: interrupted']);
});

test('a save of an agent gives its warnings, and one from a stale copy is refused', async () => {
  const { agents } = client();
  const first = await agents.create({ name: 'shop', permissions: { rules: [{ tool: 'Bash', decision: 'deny' }] } });
  expect(first.warnings).toEqual([{ param: expect.stringMatching(/^permissions/), message: expect.any(String) }]);
  const second = await agents.update('shop', { permissions: null }, { ifMatch: first });
  expect(second).toMatchObject({ version: 2, warnings: [] });
  const stale = { status: 412, code: 'precondition_failed' };
  await expect(agents.update('shop', { description: 'd' }, { ifMatch: first })).rejects.toMatchObject(stale);
  await expect(agents.replace('shop', { name: 'shop' }, { ifMatch: first })).rejects.toMatchObject(stale);
  expect(await agents.replace('shop', { ...second, description: 'd' }, { ifMatch: second })).toMatchObject({
    version: 3,
  });
});

test('lists page by themselves, names stay text, and an error says what was wrong', async () => {
  const reprise = client();
  const session = await reprise.sessions.create({
    files: Object.fromEntries(Array.from({ length: 120 }, (_, i) => [`f${i}`, ''])),
  });
  await session.writeFile('a b/#?%é', 'x\n');
  expect(await all(session.files())).toHaveLength(121);
  expect(await session.readFile('a b/#?%é')).toEqual(new TextEncoder().encode('x\n'));
  expect(new TextDecoder().decode(await session.diff({ from: 1 }))).toContain('+x');
  await reprise.agents.create({ name: 'one', description: 'd' });
  expect(await reprise.agents.update('one', { description: null })).toMatchObject({ version: 2 });
  await expect(session.run('')).rejects.toMatchObject({ status: 400, param: 'input', requestId: expect.any(String) });
});
