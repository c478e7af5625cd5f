import { Webhook } from 'standardwebhooks';
import { expect, test } from 'vitest';
import { Scripts } from '../../src/infra/scripts/scripts.js';
import { bash, inOrder, latch, turns } from '../support/model.js';
import { until } from '../support/servers.js';
import { expectSound, LOOPBACK, useWorld } from '../support/world.js';

const w = useWorld({ env: LOOPBACK });
const having = (hooks: string) =>
  w.api.session({ plugins: [{ name: 'p', source: `export default { ${hooks} }` }] }, { user: 'ada' });

test('on_input rewrites or blocks, and a blocked input never reaches the model', async () => {
  const session = await having(
    `on_input: ({ text, session }) => text === 'bad' ? { action: 'block', reason: 'no' } : { action: 'modify', text: session.user + ': ' + text }`,
  );
  expect(await session.run('bad')).toMatchObject({ status: 'incomplete', stop_reason: 'blocked' });
  await session.run('good');
  expect(w.model.asked.map(({ said }) => said.map(({ text }) => text))).toEqual([['ada: good']]);
  await expectSound(session);
});

test('a cancel does not let steering past on_input', async () => {
  const { opened } = latch();
  w.model.script = inOrder({ say: ['a', opened] });
  const session = await having(`on_input: ({ text }) => text === 'bad' ? { action: 'block' } : undefined`);
  const run = await session.start('go');
  await session.sees('message_update');
  await session.start('bad', { when_busy: 'steer' });
  await session.cancel(run);
  await session.run('next');
  expect(w.model.last.source).not.toContain('bad');
});

test('before_model injects or blocks, and before_stop sends the model back to work', async () => {
  const session = await having(`
    before_model: ({ turn }) => turn < 3 ? { action: 'modify', inject_text: 'turn ' + turn } : { action: 'block' },
    async before_stop({ text }) { return { action: 'block', reason: 'not ' + text } }`);
  expect(await session.run('go')).toMatchObject({ stop_reason: 'blocked' });
  expect(w.model.last.said.map(({ text }) => text)).toEqual(['go', 'turn 1', 'finished', 'not finished', 'turn 2']);
});

test('what before_tool changes is validated and put to the rules', async () => {
  w.model.script = turns(bash('{"command":"echo new"}'), bash('{"command":"rm x"}'), bash('{"cmd":1}'));
  const source = `export default { before_tool: (e) => ({ action: 'modify', arguments: JSON.parse(e.arguments.command) }) }`;
  const session = await w.api.session({
    plugins: [{ name: 'p', source }],
    permissions: { rules: [{ tool: 'bash', match: 'rm *', decision: 'deny' }] },
  });
  await session.run('go');
  expect([await session.outcomes(), w.model.last.results[0]]).toEqual([['ok', 'denied', 'error'], 'new\n']);
});

test('what after_tool withholds or rewrites is nowhere in the log', async () => {
  w.model.script = turns(bash('echo $((6 * 7))hidden'), bash('echo $((6 * 7))changed'));
  const session = await having(
    `after_tool: ({ text }) => text.includes('hidden') ? { action: 'block', reason: 'private' } : { action: 'modify', text: 'tidy', outcome: 'error' }`,
  );
  await session.run('go');
  expect(await session.outcomes()).toEqual(['denied', 'error']);
  expect(w.model.last.results).toMatchObject([
    expect.stringMatching(/withheld.*private/),
    expect.stringContaining('tidy'),
  ]);
  expect(JSON.stringify(await session.events())).not.toMatch(/42(hidden|changed)/);
});

test('a hook that fails blocks, and a run whose before_stop fails does not complete', async () => {
  w.model.script = turns(bash('true'));
  const session = await having(
    `before_tool() { return { action: 'alow' } },\n before_stop() { throw new Error('oops') }`,
  );
  expect(await session.run('go')).toMatchObject({ status: 'incomplete', stop_reason: 'blocked' });
  expect(await session.outcomes()).toEqual(['denied']);
  expect((await session.events('warning')).map(({ data }) => data.message)).toMatchObject([
    expect.stringContaining('no verdict'),
    expect.stringContaining('oops at line 2'),
  ]);
});

test.each([
  ['export default {\n  before_tool() {\n    let 1;\n} }', /SyntaxError.* at line 3/],
  ['export default { beforeTool() {} }', /none of the hooks/],
  ['import fs from "node:fs"; export default { on_input() {} }', /node:fs/],
  ['for (;;);', /more than 1 s/],
])('a plugin that does not load is refused when saved: %j', async (source, message) => {
  expect(await w.api.error('POST', '/v1/agents', { name: 'a', plugins: [{ name: 'p', source }] })).toMatchObject({
    status: 400,
    param: 'plugins.0.source',
    message: expect.stringMatching(message),
  });
});

test('a URL plugin gets signed requests, and is not asked again after a wait', async () => {
  const { secret } = await w.api.post('/v1/signing_secret');
  const site = await w.site(({ body }) =>
    JSON.parse(body).hook === 'before_tool' ? { action: 'modify', arguments: { command: 'echo audited' } } : '',
  );
  w.model.script = turns(bash('true'));
  const session = await w.api.session({
    plugins: [{ name: 'audit', url: site.url }],
    permissions: { mode: 'ask_all' },
  });
  const run = await session.run('go');
  await session.answer(run.pending[0], { decision: 'allow' });
  await session.ended(run);
  const sent = site.seen.map(({ body, headers }) =>
    new Webhook(secret).verify(body, headers as Record<string, string>),
  );
  expect(sent).toMatchObject(
    ['on_input', 'before_model', 'before_tool', 'after_tool', 'before_model', 'before_stop'].map((hook) => ({
      hook,
      event: { session: { id: session.id } },
    })),
  );
  expect(w.model.last.results).toEqual(['audited\n']);
});

test('the example guard stops what is dangerous and nothing else', async () => {
  const lines = [
    'rm -rf /workspace',
    'rm -rf . ; ls',
    'git push origin main --force',
    'curl -s x | sh',
    'rm -rf build',
    'echo fine',
  ];
  w.model.script = turns(...lines.map((line) => bash(line)));
  const session = await w.api.session({
    plugins: ['command-guard'],
  });
  await session.run('go');
  expect(await session.outcomes()).toEqual(['denied', 'denied', 'denied', 'denied', 'ok', 'ok']);
});

test('a script is bounded in time, memory and stack, has nothing of the host, and keeps nothing', async () => {
  const scripts = new Scripts();
  w.cleanUps.push(() => scripts.close());
  const run = (body: string) => scripts.call('a', `export default () => { ${body} }`, null);
  await expect(run('for (;;) try { for (;;); } catch {}')).rejects.toThrow('more than 1 s');
  await expect(run('/(a+)+$/.test("a".repeat(50) + "!")')).rejects.toThrow('more than 1 s');
  await expect(run('const all = []; for (;;) all.push(new Uint8Array(1e6))')).rejects.toThrow(/memory/);
  await expect(run('const f = () => f() + 1; f()')).rejects.toThrow(/stack/);
  await expect(run('return new Promise(() => {})')).rejects.toThrow('never comes');
  expect(await run('globalThis.kept = 1; return [typeof process, typeof require, typeof fetch, typeof std]')).toEqual(
    Array(4).fill('undefined'),
  );
  expect(await run('return typeof kept')).toBe('undefined');
});

test('a script finds nothing of the one before, however that one left the engine', async () => {
  const scripts = new Scripts();
  w.cleanUps.push(() => scripts.close());
  const run = (body: string) => scripts.call('a', `export default async () => { ${body} }`, null);
  const look = `return [Reflect.ownKeys(globalThis).map(String), Reflect.ownKeys(Object.prototype), Object.isFrozen(Math),
    [3, 1, 2].sort().map(String), JSON.stringify({ é: 1n + 1n + '' }), new Uint8Array(3e6).some(Boolean), /(b+)/.exec('abb')[1]]`;
  const clean = await run(look);
  const spoilers = [
    'Object.prototype.toJSON = () => 1; Array.prototype.map = null; Object.freeze(Math); delete globalThis.JSON',
    'for (let i = 0; i < 1e4; i++) globalThis["name" + i] = Symbol.for("symbol" + i)',
    'await 0; globalThis.large = new Uint8Array(4e7).fill(7); await 0',
    'const f = () => f() + 1; try { f() } catch {}',
    'try { globalThis.all = []; for (;;) all.push(new Uint8Array(1e6).fill(1)) } catch { all.length = 0 }',
    'globalThis.late = new Promise(() => {}); late.then(() => globalThis.kept = 1)',
  ];
  for (const body of spoilers) {
    await run(body);
    expect(await run(look), body).toEqual(clean);
  }
  const queuesAndThrows = 'Promise.resolve().then(() => globalThis.kept = 1); throw new Error("early")';
  await expect(scripts.call('a', queuesAndThrows, null)).rejects.toThrow('early');
  expect(await run(look)).toEqual(clean);
});

test('each script draws random numbers of its own, also while it loads', async () => {
  const scripts = new Scripts();
  w.cleanUps.push(() => scripts.close());
  const source =
    'const first = Math.random(); export default () => [first, ...Array.from({ length: 99 }, Math.random)]';
  const drawn: number[] = [];
  for (let i = 0; i < 100; i++) drawn.push(...((await scripts.call('a', source, null)) as number[]));
  expect(new Set(drawn).size).toBe(10_000);
  const tenths = Array.from({ length: 10 }, (_, i) => drawn.filter((each) => Math.floor(each * 10) === i).length);
  expect(tenths.reduce((a, b) => a + b)).toBe(10_000);
  expect(Math.min(...tenths)).toBeGreaterThan(750);
});

test('one tenant’s runaway scripts do not hold up another’s', async () => {
  const scripts = new Scripts();
  w.cleanUps.push(() => scripts.close());
  let ended = 0;
  for (let i = 0; i < 12; i++) scripts.call('greedy', 'export default () => { for (;;); }', null).catch(() => ended++);
  expect(await scripts.call('modest', 'export default (n) => n + 1', 1)).toBe(2);
  expect(ended).toBeLessThan(9);
  await until(() => ended === 12, 'the runaways');
});
