import type { ServerResponse } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Client, collect, eventsIn, Session } from '../support/client.js';
import { bash, inOrder, turns } from '../support/model.js';
import { AMPLE_S } from '../support/servers.js';
import { useWorld } from '../support/world.js';

const w = useWorld();
async function browser(session: Session, may = {}) {
  return new Session(new Client(w.api.url, (await w.api.post(`${session.path}/tokens`, may)).token), session.id);
}
const everything = async (session: Session) =>
  JSON.stringify([await session.events(), await session.get('/messages'), await session.get('/runs')]);

test('a token sees the conversation and nothing of the prompt; details adds thinking and tools', async () => {
  const chunk = (delta: object, finish_reason?: string) =>
    `data: ${JSON.stringify({ choices: [{ delta, finish_reason }] })}\n\n`;
  const thinking = {
    raw: (response: ServerResponse) =>
      response
        .writeHead(200)
        .end(chunk({ reasoning_content: 'DETAIL-thought' }) + chunk({ content: 'answer' }, 'stop')),
  };
  w.model.script = inOrder({ calls: [bash('echo DETAIL-$((1+1))'), ['pick', { day: 'monday' }]] }, thinking);
  const agent = {
    instructions: 'PROMPT-a',
    client_tools: [{ name: 'pick', description: 'PROMPT-b' }],
    plugins: [
      {
        name: 'p',
        source:
          'export default { before_model: () => ({ action: "modify", inject_text: "PROMPT-c" }), on_input: ({ text }) => ({ action: "modify", text: "PROMPT-d " + text }) }',
      },
    ],
  };
  const session = await w.api.session(agent, { metadata: { plan: 'PROMPT-e' } });
  const run = await session.run('question', { instructions: 'PROMPT-f' });
  const [plain, detailed] = [await browser(session, { send: true }), await browser(session, { details: true })];
  expect(await plain.answer(run.pending[0], { output: 'tuesday' })).toMatchObject({ status: 200 });
  await session.ended(run);

  const [few, more] = [await everything(plain), await everything(detailed)];
  for (const shown of ['question', 'answer', 'monday', 'tuesday']) expect(few).toContain(shown);
  expect(few).not.toMatch(/PROMPT|DETAIL|key_/);
  expect(more).toMatch(/DETAIL-2.*DETAIL-thought/);
  expect(more).not.toContain('PROMPT');
  const stream = await fetch(`${w.api.url}${session.path}/runs/${run.id}/events?token=${plain.api.key}`, {
    headers: { accept: 'text/event-stream' },
  });
  expect(await collect(eventsIn(stream))).toEqual((await plain.events()).filter(({ run_id }) => run_id));
});

test('send and approve each add only their part', async () => {
  w.model.script = turns(bash('echo hidden'));
  const session = await w.api.session({ permissions: { mode: 'ask_all' } });
  const [sender, approver] = [await browser(session, { send: true }), await browser(session, { approve: true })];
  const start = (who: Session, body: object) => who.api.error('POST', `${session.path}/runs`, { input: 'go', ...body });
  const rules = { input: [{ type: 'file', path: './AGENTS.md', data: '' }] };
  expect([
    await start(approver, {}),
    await start(sender, { instructions: 'x' }),
    await start(sender, { model: 'chat/m' }),
    await start(sender, rules),
  ]).toMatchObject(Array(4).fill({ status: 403 }));
  const { pending } = await sender.run('go');
  expect(pending).toEqual([expect.objectContaining({ name: 'bash', arguments: {} })]);
  expect([
    await sender.answer(pending[0], { decision: 'allow' }),
    await approver.answer(pending[0], { decision: 'allow', arguments: { command: 'x' } }),
    await approver.answer(pending[0], { decision: 'allow' }),
  ]).toMatchObject([{ status: 403 }, { status: 403 }, { status: 200 }]);
  expect(await sender.api.error('GET', `${(await w.api.session()).path}/events`)).toMatchObject({ status: 404 });
  expect((await fetch(`${w.api.url}${session.path}/events?token=${w.api.key}`)).status).toBe(401);
});

test('a token ends with its time or its key, and so does its open stream', async () => {
  const session = await w.api.session();
  const lasting = await browser(session);
  const forged = new Client(
    w.api.url,
    lasting.api.key.replace(/.(.{9})$/, (_, rest) => `${_.startsWith('A') ? 'B' : 'A'}${rest}`),
  );
  expect(await forged.error('GET', `${session.path}/runs`)).toMatchObject({ status: 401 });
  const seen = collect((await browser(session, { ttl_s: AMPLE_S })).follow());
  await sleep(AMPLE_S * 1000 + 100);
  await session.run('too late');
  expect((await seen).map(({ type }) => type)).toEqual(['session_created']);
  for (const { id } of await w.admin.all(`/v1/admin/tenants/${w.api.tenant}/keys`))
    await w.admin.ok('DELETE', `/v1/admin/keys/${id}`);
  expect(await lasting.api.error('GET', `${session.path}/runs`)).toMatchObject({ status: 401 });
});

test('erasing a user leaves their name and their bytes in no table, and the bill whole', async () => {
  const user = 'erase/me é';
  w.model.script = ({ input, turn }) =>
    turn
      ? { say: 'ok' }
      : { calls: [input === 'child' ? bash('echo theirs > f') : ['task', { agent: 'me', prompt: 'child' }]] };
  await w.api.post('/v1/agents', { name: 'me', subagents: ['me'] });
  const [theirs, other] = [await w.api.session('me', { user }), await w.api.session('me', { user: 'bob' })];
  await theirs.run('go');
  await theirs.fork();
  await w.api.post('/v1/memories', { user, text: 'a' });
  await w.api.ok('PUT', `/v1/secrets/A?user=${encodeURIComponent(user)}`, { value: 'abcd' });
  await w.api.post('/v1/schedules', { cron: '0 0 1 1 *', input: 'a', agent: 'me', user });
  const bill = await w.api.get('/v1/usage');
  await w.api.ok('DELETE', `/v1/users/${encodeURIComponent(user)}`);
  await w.service.store.blobs.collect(0);
  for (const { tablename } of await w.sql(`select tablename from pg_tables where schemaname = 'public'`)) {
    expect(await w.sql(`select t::text from ${tablename} t where t::text like '%erase/me%'`), tablename).toEqual([]);
  }
  expect([
    await w.sql('select id from blobs where tenant_id = $1', w.api.tenant),
    await w.api.get('/v1/usage'),
    await w.api.all('/v1/sessions'),
  ]).toMatchObject([[], bill, [{ id: other.id }]]);
});
