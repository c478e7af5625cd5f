import { expect, test } from 'vitest';
import { bash, never, turns } from '../support/model.js';
import { expectSound, useWorld } from '../support/world.js';

const w = useWorld();

test.each([{ max_total_tokens: 2500 }, { max_cost_usd: 0.008 }])(
  'no call is made once %j is spent, and the next run starts anew',
  async (limits) => {
    w.model.script = ({ turn }) => ({ calls: [bash(`echo ${turn}`)], tokens: [1000, 0] });
    const session = await w.api.session({ limits });
    expect(await session.run('go')).toMatchObject({
      status: 'incomplete',
      stop_reason: 'budget',
      usage: { input_tokens: 3000 },
    });
    await session.run('more');
    expect(w.model.asked).toHaveLength(6);
  },
);

test.each([
  ['a message', () => ({ say: ['so far', never] })],
  ['a command', turns(bash('sleep 60'))],
])('max_seconds cuts %s short', async (_, script) => {
  w.model.script = script;
  const session = await w.api.session({ limits: { max_seconds: 1 } });
  expect(await session.run('go')).toMatchObject({ status: 'incomplete', stop_reason: 'timeout' });
  await expectSound(session);
});

test('a model that repeats itself is warned and then stopped', async () => {
  w.model.script = () => ({ calls: [bash('seq 100000'), ['no_such_tool', {}]] });
  const session = await w.api.session();
  expect(await session.run('go')).toMatchObject({ stop_reason: 'stuck' });
  expect(w.model.asked.map(({ results }) => /same calls/.test(results.at(-1) ?? ''))).toEqual([
    false,
    false,
    false,
    true,
    true,
  ]);
});

test('the same call with changing results is not stuck', async () => {
  w.model.script = turns(...Array(7).fill(bash('echo >> n; wc -l n')));
  expect(await (await w.api.session()).run('go')).toMatchObject({ status: 'completed' });
});
