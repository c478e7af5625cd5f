import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { bash, type Call, inOrder, turns } from '../support/model.js';
import { useWorld } from '../support/world.js';

const w = useWorld();

async function open(name: string) {
  for (const agent of JSON.parse(readFileSync(`examples/${name}.json`, 'utf8'))) await w.api.post('/v1/agents', agent);
  return w.api.session(name);
}

test('coding-crew', async () => {
  const task = (agent: string, prompt: string): Call => ['task', { agent, prompt }];
  const lead = turns(
    task('planner', 'touch plan'),
    [task('coder', 'echo 1 > a'), task('coder', 'echo 2 > b')],
    task('reviewer', 'cat a b'),
  );
  w.model.script = (asked) =>
    asked.system.startsWith('You lead')
      ? lead(asked)
      : asked.turn
        ? { say: asked.results[0] }
        : { calls: [bash(asked.input)] };
  const run = await (await open('coding-crew')).run('Add a and b');
  expect([run.files.map(({ path }: { path: string }) => path), w.model.last.results.at(-1)]).toEqual([
    ['a', 'b'],
    '1\n2\n',
  ]);
});

test('support-desk', async () => {
  await (await open('support-desk')).run('The parcel never arrived');
  expect(w.model.last.system).toMatch(/^You answer questions about shipping.*Warm and brief/s);
});

test('release-notes', async () => {
  w.model.script = inOrder({ say: 'word '.repeat(99) }, { say: 'Faster now.' });
  const session = await open('release-notes');
  const run = await session.run('made it faster');
  await session.answer(run.pending[0], { decision: 'allow' });
  expect([(await session.ended(run)).output_text, await session.file('NOTES.md')]).toEqual([
    'Faster now.',
    'Faster now.',
  ]);
});
