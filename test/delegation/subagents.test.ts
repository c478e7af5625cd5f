import { expect, test } from 'vitest';
import { Session } from '../support/client.js';
import { type Asked, bash, type Call, latch, never, type Script, turns } from '../support/model.js';
import { AMPLE_S, until } from '../support/servers.js';
import { expectSound, LOOPBACK, useWorld } from '../support/world.js';

const w = useWorld({ env: { ...LOOPBACK, REPRISE_CONCURRENCY: '2' } });
const task = (prompt: string, more = {}): Call => ['task', { agent: 'aide', prompt, ...more }];
const isChild = ({ system }: Asked) => system.startsWith('You are the aide');
/** A child that runs its prompt as a command. */
const obedient: Script = ({ turn, input, results }) =>
  turn ? { say: `did: ${results[0]}` } : { calls: [bash(input)] };
const childrenOf = async ({ id }: Session) =>
  (await w.api.all(`/v1/sessions?parent_id=${id}`)).map((child) => new Session(w.api, child.id)).reverse();

async function family(parent: Script, child: Script = obedient, agent = {}, files = {}, aide = {}) {
  await w.api.post('/v1/agents', { name: 'aide', description: 'Helps', instructions: 'You are the aide.', ...aide });
  w.model.script = (asked) => (isChild(asked) ? child : parent)(asked);
  return w.api.session({ subagents: ['aide'], ...agent }, { files, user: 'ada' });
}

test('children run at once, on copies, and their changes are merged with conflicts named', async () => {
  const both = latch();
  let begun = 0;
  const child: Script = async (asked) => {
    if (++begun === 2) both.open();
    await both.opened;
    return obedient(asked);
  };
  const calls = [
    task('echo 1 > shared; echo 1 > d/one; rm -r old; mkdir empty'),
    task('echo 2 > shared; echo 2 > d/two; chmod +x tool'),
  ];
  const session = await family(
    turns(calls, bash('ls -d empty; ./tool')),
    child,
    {},
    { shared: '0', 'd/zero': '', 'old/a': '', tool: 'echo ran' },
  );
  const run = await session.run('go');
  expect(await session.files()).toEqual(['d/one', 'd/two', 'd/zero', 'shared', 'tool']);
  expect(w.model.last.results.filter((result) => /stay as they were here: shared\./.test(result))).toHaveLength(1);
  expect(w.model.last.results[2]).toBe('empty\nran\n');
  const spent = w.model.asked.reduce((sum, { source }) => sum + Math.ceil(source.length / 4), 0);
  expect(
    [run.usage, (await session.events('agent_end'))[0]?.data.usage, (await session.get()).usage].map(
      (usage) => usage.input_tokens,
    ),
  ).toEqual([spent, spent, spent]);
  const children = await childrenOf(session);
  expect(await children[0]?.get()).toMatchObject({ user: 'ada', agent: { name: 'aide' } });
  await Promise.all([session, ...children].map(expectSound));

  // The parent's log stands without them.
  for (const { path } of children) await w.api.ok('DELETE', path);
  await w.service.store.blobs.collect(0);
  const other = await w.stranger();
  const { id } = await other.post('/v1/sessions/import', await w.api.bytes(`${session.path}/export`));
  expect(await new Session(other, id).file('d/two')).toBe('2\n');
});

test.each(['chat/m', 'messages/m'])(
  'a fork’s request begins with its parent’s, and it is refused the task tool (%s)',
  async (model) => {
    w.model.script = ({ input, turn }) =>
      turn ? { say: 'done' } : { calls: [['task', { agent: 'me', prompt: `from ${input.length}`, fork: true }]] };
    await w.api.post('/v1/agents', {
      name: 'me',
      model,
      subagents: ['me'],
      permissions: { rules: [{ tool: 'fetch', decision: 'deny' }] },
    });
    const session = await w.api.session('me');
    await session.run('a private brief');
    const [parent, child, refused] = w.model.asked.map(({ body }) =>
      JSON.parse(JSON.stringify(body, (key, value) => (key === 'cache_control' ? undefined : value))),
    );
    expect({ ...child, messages: child.messages.slice(0, parent.messages.length) }).toEqual(parent);
    expect(JSON.stringify(refused)).toContain('cannot hand work on');
    const children = await childrenOf(session);
    expect([children.length, await childrenOf(children[0] as Session)]).toEqual([1, []]);
    await expectSound(children[0] as Session);
  },
);

test('a background child reports with a message, which the run waits for', async () => {
  const { opened, open } = latch();
  const parent: Script = ({ input, turn }) =>
    input === 'go' && !turn
      ? { calls: [task('echo made > f; echo late', { background: true })] }
      : { say: input === 'go' ? 'waiting' : 'all in' };
  const session = await family(parent, (asked) => opened.then(() => obedient(asked)));
  const run = await session.start('go');
  await until(async () => (await session.events('turn_end')).length === 2, 'the parent to stop');
  expect(await session.get(`/runs/${run.id}`)).toMatchObject({ status: 'running' });
  open();
  expect(await session.ended(run)).toMatchObject({ output_text: 'all in', files: [{ path: 'f' }] });
  expect(w.model.last.input).toMatch(/<report from="aide">\ndid: late/);
  await expectSound(session);
});

test('a child’s actions show on its parent alone, and a timeout closes them there too', async () => {
  const session = await family(
    turns(task('echo a'), task('echo b')),
    obedient,
    { permissions: { rules: [{ tool: 'bash', decision: 'ask' }] } },
    {},
    { permissions: { timeout_s: AMPLE_S } },
  );
  const run = await session.run('go');
  const [child] = await childrenOf(session);
  expect(run).toMatchObject({ status: 'waiting', pending: [{ name: 'bash', subagent: child?.id }] });
  expect(await w.api.all('/v1/actions')).toMatchObject([{ session_id: session.id }]);
  expect(await child?.answer(run.pending[0], { decision: 'allow' })).toMatchObject({
    status: 409,
    message: expect.stringContaining(session.id),
  });
  await session.answer(run.pending[0], { decision: 'allow' });
  await session.ended(run);
  expect(w.model.last.results).toMatchObject(['did: a\n', expect.stringContaining('in time')]);
  expect((await session.events('action_resolved')).map(({ data }) => data.decision)).toEqual(['allow', 'deny']);
  await expectSound(session);
});

test('a child is within its parent’s rules, plugins, hosts and mode', async () => {
  const site = await w.site();
  const parent = {
    mode: 'planner',
    permissions: { rules: [{ tool: 'bash', match: 'rm *', decision: 'deny' }] },
    plugins: [
      {
        name: 'p',
        source: 'export default { before_tool: (e) => e.name === "glob" ? { action: "block" } : undefined }',
      },
    ],
  };
  const child = turns([bash('rm a'), ['glob', { pattern: '*' }], ['fetch', { url: site.url }], bash('touch b')]);
  const session = await family(
    turns(task('try')),
    child,
    parent,
    { a: '' },
    { tools: ['bash', 'glob', 'fetch'], sandbox: { allow_hosts: ['*'] } },
  );
  await session.run('go');
  expect(await (await childrenOf(session))[0]?.outcomes()).toEqual(['denied', 'denied', 'error', 'error']);
  expect([site.seen, await session.files()]).toEqual([[], ['a']]);
});

test('a budget covers the tree while its children are at work', async () => {
  const session = await family(
    turns([task('a'), task('b')]),
    ({ turn }) => ({ calls: [['glob', { pattern: `${turn}` }]], tokens: [10_000, 0] }),
    { limits: { max_total_tokens: 50_000 } },
  );
  expect(await session.run('go')).toMatchObject({ stop_reason: 'budget' });
  expect(w.model.asked.filter(isChild).length).toBeLessThanOrEqual(6);
});

test('fan-out is bounded', async () => {
  const { opened, open } = latch();
  const session = await family(
    turns(Array.from({ length: 18 }, (_, i) => task(`${i}`))),
    () => ({ say: [opened, 'ok'] }),
    {},
    {},
    { tools: [] },
  );
  await w.node('worker', { REPRISE_CONCURRENCY: '50' });
  const run = await session.start('go');
  await until(async () => (await session.outcomes()).length === 2, 'the refusals');
  open();
  await session.ended(run);
  expect([(await childrenOf(session)).length, w.model.last.results.at(-1)]).toEqual([
    16,
    expect.stringContaining('at work already'),
  ]);
});

test.each(['cancel', 'interrupt', 'timeout'])('no child outlives its parent’s run: %s', async (how) => {
  const session = await family(
    ({ input }) => (input === 'go' ? { calls: [task('a')] } : { say: 'ok' }),
    () => ({ say: ['hm', never] }),
    { limits: { max_seconds: how === 'timeout' ? AMPLE_S : null } },
  );
  const run = await session.start('go');
  const child = new Session(w.api, (await session.sees('subagent_start')).data.session_id);
  await child.sees('hm');
  if (how === 'cancel') await session.cancel(run);
  if (how === 'interrupt') await session.run('other', { when_busy: 'interrupt' });
  expect((await child.sees('agent_end')).data.status).toBe('cancelled');
  expect((await session.ended(run)).stop_reason).toBe(how === 'timeout' ? how : 'cancelled');
  await Promise.all([session, child].map(expectSound));
});

test('deleting a child is an error for its parent, and deleting a parent deletes its children', async () => {
  const session = await family(turns(task('a'), task('b')), () => ({ say: ['hm', never] }));
  await session.start('go');
  await w.api.ok('DELETE', `/v1/sessions/${(await session.sees('subagent_start')).data.session_id}`);
  const second = await until(async () => (await session.events('subagent_start'))[1], 'the second child');
  expect(await session.outcomes()).toEqual(['error']);
  await w.api.ok('DELETE', session.path);
  expect(await w.api.error('GET', `/v1/sessions/${second.data.session_id}`)).toMatchObject({ status: 404 });
});
