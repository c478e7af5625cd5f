import { expect, test } from 'vitest';
import { bash, MODEL_IDS, never } from '../support/model.js';
import { useWorld } from '../support/world.js';

const w = useWorld();

test('the ledger equals what the provider was asked for, through retries, compaction, subagents, forks and deletion', async () => {
  let [billed, isCut] = [0, true];
  w.model.script = ({ input, turn, source, system }) => {
    const tokens: [number, number] = [Math.ceil(source.length / 4), 5];
    billed += tokens[0];
    if (isCut) {
      isCut = false;
      // It reports its usage and then breaks off.
      return {
        raw: (response) =>
          response
            .writeHead(200)
            .end(
              `data: ${JSON.stringify({ choices: [], usage: { prompt_tokens: tokens[0], completion_tokens: 1 } })}\n\n`,
            ),
      };
    }
    if (turn || system.startsWith('You keep the notes')) return { say: 'ok', tokens };
    return {
      tokens,
      calls: [
        input.endsWith('child')
          ? bash('sleep 0.1')
          : ['task', { agent: 'me', prompt: 'child', fork: input.startsWith('fork') }],
      ],
    };
  };
  await w.api.post('/v1/agents', { name: 'me', subagents: ['me'], memory: true, compaction: { keep_messages: 1 } });
  await w.api.post('/v1/memories', { user: 'ada', text: 'unrelated' });
  const session = await w.api.session('me', { user: 'ada' });
  await session.run(`plain ${'word '.repeat(500)}`);
  await session.run('fork');
  await w.api.post(`${session.path}/compact`);
  await session.sees('compaction_finished');
  const fork = await session.fork();
  await fork.run('plain', { model: 'messages/m' });
  const types = new Set((await session.events()).map(({ type, data }) => data.strategy ?? type));
  expect(['retry_scheduled', 'summary', 'subagent_end'].filter((type) => !types.has(type))).toEqual([]);
  const ofSessions = (await session.get()).usage.input_tokens + (await fork.get()).usage.input_tokens;
  for (const { path } of [session, fork]) await w.api.ok('DELETE', path);

  const all = billed + w.model.embedded.length;
  const [total] = await w.api.all('/v1/usage');
  expect([total.input_tokens, ofSessions + 1, total.cost_usd]).toEqual([
    all,
    all,
    expect.closeTo((billed * 3 + total.output_tokens * 10) / 1e6, 9),
  ]);
  expect(total.tool_ms).toBeGreaterThanOrEqual(300);
  expect((await w.api.all('/v1/usage?group_by=model&limit=2')).map(({ model }) => model)).toEqual([
    'chat/m',
    'messages/m',
    'vectors/e',
  ]);
  expect(await w.api.all('/v1/usage?group_by=day,user')).toEqual([
    { ...total, day: expect.stringMatching(/^\d{4}-\d\d-\d\d$/), user: 'ada' },
  ]);
  expect(await w.admin.all('/v1/admin/usage?group_by=tenant')).toEqual([{ ...total, tenant: w.api.tenant }]);
  expect(await w.api.all('/v1/usage?group_by=agent&to=2001-01-01')).toEqual([]);
});

test.each(MODEL_IDS)('a message that is cancelled before %s reports its usage is not free', async (model) => {
  w.model.script = () => ({ say: ['word '.repeat(400), never] });
  const session = await w.api.session({ model, instructions: 'rule '.repeat(800), tools: [] });
  const run = await session.start('go');
  await session.sees('word');
  await session.cancel(run);
  const { usage } = await session.ended(run);
  expect(usage.output_tokens).toBe(500);
  expect(usage.input_tokens / (w.model.last.source.length / 4)).toBeCloseTo(1, 0);
  expect(usage.cost_usd).toBeCloseTo((usage.input_tokens * 3 + 500 * 10) / 1e6, 8);
  expect(await w.api.all('/v1/usage')).toMatchObject([usage]);
});
