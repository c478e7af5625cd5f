import { accumulateManagedAgentsEvent } from '@anthropic-ai/sdk/lib/sessions/accumulate';
import { expect, test } from 'vitest';
import { Session } from '../../support/client.js';
import { bash, inOrder, latch, never, PNG, refuse, thinks, turns } from '../../support/model.js';
import { until } from '../../support/servers.js';
import { sandboxTest, useWorld } from '../../support/world.js';
import { all, begin, only, programFor, say, sdkOf, stopOf, TOOLSET, wordsOf } from './program.js';

const w = useWorld();
const idsOf = (events: object[]) => events.map((event) => Object(event).id);
const lookUp = {
  type: 'custom',
  name: 'look_up',
  description: 'Finds an order.',
  input_schema: { type: 'object' },
} as const;
const result = (id: string, text: string) =>
  ({ type: 'user.custom_tool_result', custom_tool_use_id: id, content: [{ type: 'text' as const, text }] }) as never;

test('a list gives what the streams gave, through pages of any size and in either order', async () => {
  w.model.script = ({ turn }) =>
    turn === 0
      ? {
          calls: [
            ['look_up', { n: 1 }],
            ['look_up', { n: 2 }],
          ],
        }
      : { say: [...'Both have shipped.'], paceMs: 5 };
  const program = await begin(w.api, { tools: [lookUp] });
  const streamed: object[] = [];
  for (let round = 0; round < 12; round++) {
    const asked = await program.turn(say(`Round ${round}`));
    const [first = '', second = ''] = idsOf(only(asked, 'agent.custom_tool_use'));
    expect(stopOf(asked)).toEqual({ type: 'requires_action', event_ids: [first, second] });
    const half = await program.turn(result(second, 'two'));
    expect(stopOf(half)).toEqual({ type: 'requires_action', event_ids: [first] });
    const rest = await program.turn(result(first, 'one'));
    expect([stopOf(rest), wordsOf(rest), w.model.last.results]).toEqual([
      { type: 'end_turn' },
      ['Both have shipped.'],
      ['one', 'two'],
    ]);
    streamed.push(...asked, ...half, ...rest);
  }
  const listed = await program.list();
  const once = [...new Map(streamed.map((event) => [Object(event).id, event])).values()];
  expect(listed).toEqual(once);
  for (const limit of [7, 50]) {
    expect(await program.list({ limit })).toEqual(listed);
    expect(await program.list({ limit, order: 'desc' })).toEqual(listed.toReversed());
  }
  expect(only(listed, 'session.usage').at(-1)?.usage).toEqual((await program.get()).usage);
  const at = only(listed, 'session.status_idle').at(-2)?.processed_at;
  expect(await program.list({ 'created_at[gt]': at, types: ['agent.message'] })).toHaveLength(1);
});

test('a stream gives a turn that nobody has seen, and none that a poller or another stream has', async () => {
  const [program, sdk] = [await begin(w.api), sdkOf(w.api)];
  w.model.script = ({ input }) => ({ say: `Heard ${input}` });
  const finish = async (text: string) => {
    await program.send(say(text));
    await until(async () => (await w.api.get(`/v1/sessions/${program.id}`)).status === 'idle', 'the turn');
  };
  await finish('one');
  await finish('two');
  expect(wordsOf(await program.listen())).toEqual(['Heard two']);
  for (const look of [program.list, program.get]) {
    await finish('polled');
    await look();
    expect(wordsOf(await program.turn(say('next')))).toEqual(['Heard next']);
  }
  const fork = programFor(w.api, (await w.api.post(`/v1/sessions/${program.id}/fork`)).id);
  expect([wordsOf(await fork.turn(say('aside'))), (await fork.get()).agent.name]).toEqual([
    ['Heard aside'],
    'Shop assistant',
  ]);
  expect((await fork.listen(() => sdk.sessions.delete(fork.id))).map(({ type }) => type)).toEqual(['session.deleted']);
});

test('a message during a turn joins it, and one after an interrupt has no idle before it', async () => {
  const [program, held] = [await begin(w.api), latch()];
  w.model.script = inOrder(
    { say: ['First', held.opened] },
    { say: 'Second' },
    { say: ['Endless', never] },
    { say: 'Short' },
  );
  const joined = await program.listen(async () => {
    await program.send(say('a'));
    await until(() => w.model.asked.length, 'the model');
    await program.send(say('b'));
    expect((await program.list()).at(-1)).toMatchObject({ type: 'user.message', processed_at: null });
    held.open();
  });
  expect(wordsOf(joined)).toEqual(['First', 'Second']);
  const types = ['user.message', 'agent.message'];
  const said = await program.list({ types });
  expect(said.map((event) => Object(event).content[0].text)).toEqual(['a', 'First', 'b', 'Second']);
  expect(await program.list({ types, limit: 1 })).toEqual(said);
  expect(await program.list({ types, limit: 1, order: 'desc' })).toEqual(said.toReversed());
  const redirected = await program.listen(async () => {
    await program.send(say('c'));
    await until(() => w.model.asked.length === 3, 'the model');
    const { data = [] } = await program.send({ type: 'user.interrupt' }, say('d'));
    expect(idsOf(await program.list())).toEqual(expect.arrayContaining(idsOf(data)));
  });
  expect([wordsOf(redirected).at(-1), only(redirected, 'span.model_request_end').length]).toEqual(['Short', 2]);
});

test('previews build the message, after reasoning and after an attempt that failed', async () => {
  const program = await begin(w.api);
  w.model.script = inOrder({ say: 'Half a', cut: true }, thinks('Hmm.', 'A whole answer.'));
  const events = await program.listen(() => program.send(say('Go')), {
    event_deltas: ['agent.message', 'agent.thinking'],
  });
  const [message] = only(events, 'agent.message');
  const before = events.slice(0, events.indexOf(message as never));
  const built = before.reduce((sum, event) => accumulateManagedAgentsEvent(sum, event), undefined as typeof message);
  expect(built).toMatchObject({ id: message?.id, content: [{ text: 'A whole answer.' }] });
  expect(idsOf(only(events, 'event_start').map(({ event }) => event))).toContain(only(events, 'agent.thinking')[0]?.id);
  expect(only(events, 'span.model_request_end').map(({ is_error }) => is_error)).toEqual([true, false]);
  expect(only(events, 'session.error')).toMatchObject([{ error: { retry_status: { type: 'retrying' } } }]);
});

test('a failure and a spent budget each end the turn with their reason', async () => {
  w.model.script = () => refuse(401, { message: 'Bad key' });
  const failed = await (await begin(w.api)).turn(say('Go'));
  expect([stopOf(failed), only(failed, 'session.error')]).toMatchObject([
    { type: 'retries_exhausted' },
    [{ error: { type: 'model_request_failed_error', retry_status: { type: 'exhausted' } } }],
  ]);

  w.model.script = () => ({ calls: [['nothing', {}]], tokens: [5000, 50_000] });
  const program = await begin(
    w.api,
    {},
    { budget: { type: 'limit', max_list_cost: { amount: '1', currency: 'USD' } } },
  );
  expect(stopOf(await program.turn(say('Go')))).toEqual({ type: 'budget_reached' });
  await expect(program.send(say('More'))).rejects.toThrow(/budget: the session has spent it/);
  await sdkOf(w.api).sessions.update(program.id, { budget: null });
  w.model.script = turns();
  expect(stopOf(await program.turn(say('More')))).toEqual({ type: 'end_turn' });
});

test('answers that are sent together are all refused if one of them is', async () => {
  const program = await begin(w.api, { tools: [lookUp] });
  w.model.script = turns(['look_up', {}]);
  const [id = ''] = idsOf(only(await program.turn(say('Go')), 'agent.custom_tool_use'));
  for (const [bad, status] of [
    [result('nope', 'x'), 404],
    [result(id, 'twice'), 400],
    [{ type: 'user.tool_confirmation', tool_use_id: id, result: 'allow' }, 400],
  ] as const)
    await expect(program.send(result(id, 'refused'), bad)).rejects.toMatchObject({ status });
  await expect(program.send({ type: 'user.interrupt' }, result(id, 'late'))).rejects.toThrow(/Put answers first/);
  await program.turn(result(id, 'found'));
  expect(w.model.last.results).toEqual(['found']);
});

test('a stream that is opened again in the middle of a turn repeats nothing', async () => {
  const [program, held] = [await begin(w.api), latch()];
  w.model.script = () => ({ say: [held.opened, 'Done'] });
  const stream = await sdkOf(w.api).sessions.events.stream(program.id);
  await program.send(say('a'));
  for await (const { type } of stream) if (type === 'span.model_request_start') break;
  const delivered = () => w.sql('select from door_records where id = $1 and delivered > 0', program.id);
  await expect.poll(delivered).toHaveLength(1);
  expect((await program.listen(held.open))[0]?.type).toBe('agent.message');
});

test('a custom tool that must be confirmed takes its result right after the confirmation', async () => {
  const program = await begin(w.api, { tools: [{ ...lookUp, permission_policy: { type: 'always_ask' } }] });
  w.model.script = turns(['look_up', {}]);
  const uses = only(await program.turn(say('Go')), 'agent.custom_tool_use');
  const [id = ''] = idsOf(uses);
  expect(uses).toMatchObject([{ evaluated_permission: 'ask' }]);
  await expect(program.send(result(id, 'early'))).rejects.toThrow(/takes a user.tool_confirmation/);
  await program.send({ type: 'user.tool_confirmation', tool_use_id: id, result: 'allow' }, result(id, 'found'));
  await until(async () => stopOf(await program.list())?.type === 'end_turn', 'the turn');
  expect([w.model.last.results, only(await program.list(), 'agent.custom_tool_use').length]).toEqual([['found'], 1]);
  const again = await program.send(result(id, 'twice')).catch((error) => error);
  expect([again.status, again.headers.get('x-should-retry')]).toEqual([409, 'false']);
});

test('an outcome is graded until it is satisfied, and an interrupt ends its grading', async () => {
  const program = await begin(w.api);
  const verdicts = ['{"value": 0, "comment": "No total."}', '{"value": 1, "comment": "It has the total."}'];
  w.model.script = ({ system }) => ({ say: system.includes('<rubric>') ? (verdicts.shift() ?? [never]) : 'A report.' });
  const outcome = {
    type: 'user.define_outcome',
    description: 'Write a report.',
    rubric: { type: 'text', content: 'It has a total.' },
  } as const;
  const events = await program.turn({ ...outcome, max_iterations: 5 });
  const ends = only(events, 'span.outcome_evaluation_end');
  expect(ends).toMatchObject([
    { iteration: 0, result: 'needs_revision', explanation: 'No total.' },
    { iteration: 1, result: 'satisfied', outcome_id: only(events, 'user.define_outcome')[0]?.outcome_id },
  ]);
  expect(ends.map((end) => end.outcome_evaluation_start_id)).toEqual(
    idsOf(only(events, 'span.outcome_evaluation_start')),
  );
  expect(only(await program.turn(say('Thanks')), 'span.outcome_evaluation_start')).toEqual([]);

  const asked = w.model.asked.length;
  const cut = await program.listen(async () => {
    await program.send(outcome);
    await until(() => w.model.asked.length === asked + 2, 'the grader');
    await program.send({ type: 'user.interrupt' });
  });
  expect(only(cut, 'span.outcome_evaluation_end')).toMatchObject([{ result: 'interrupted' }]);
  expect((await program.get()).outcome_evaluations).toMatchObject([
    { result: 'satisfied', iteration: 1 },
    { result: 'interrupted' },
  ]);
});

sandboxTest(
  "a subagent is a thread, which has its parent's mounts and whose call is confirmed on the session",
  async () => {
    const sdk = sdkOf(w.api);
    const asks = { ...TOOLSET, default_config: { permission_policy: { type: 'always_ask' } } } as const;
    const writer = await sdk.agents.create({ name: 'Writer', model: 'm', system: 'You write.', tools: [asks] });
    const program = await begin(w.api, { multiagent: { type: 'coordinator', agents: [writer.id] } });
    w.model.script = (asked) =>
      (asked.system.includes('You write.')
        ? turns(bash('echo hi > /mnt/session/outputs/note.txt'))
        : turns(['task', { agent: 'writer', prompt: 'Write a note.' }]))(asked);
    const asked = await program.turn(say('Go'));
    const [thread, use] = [
      only(asked, 'session.thread_created')[0]?.session_thread_id ?? '',
      only(asked, 'agent.tool_use'),
    ];
    expect(use).toMatchObject([{ name: 'bash', session_thread_id: thread, evaluated_permission: 'ask' }]);
    const rest = await program.turn({ type: 'user.tool_confirmation', tool_use_id: use[0]?.id ?? '', result: 'allow' });
    expect(only(rest, 'agent.thread_message_received')).toMatchObject([
      { from_session_thread_id: thread, content: [{ text: 'finished' }] },
    ]);
    expect((await sdk.sessions.threads.list(program.id, { limit: 1 })).data).toHaveLength(1);
    expect(await all(sdk.sessions.threads.list(program.id, { limit: 1 }))).toMatchObject([
      { parent_thread_id: null, agent: { name: 'Shop assistant' } },
      { id: thread, status: 'idle', agent: { name: 'Writer' } },
    ]);
    const own = await all(sdk.sessions.threads.events.list(thread, { session_id: program.id }));
    expect([own[0]?.type, own.at(-1)?.type]).toEqual(['agent.thread_message_received', 'session.thread_status_idle']);
    expect(await all(sdk.files.list({ scope_id: program.id }))).toMatchObject([{ filename: 'note.txt' }]);
    await expect(sdk.sessions.threads.retrieve(thread, { session_id: (await begin(w.api)).id })).rejects.toThrow(
      /no thread/,
    );
  },
);

test("a call of a built-in tool has the protocol's arguments", async () => {
  const program = await begin(w.api, { tools: [TOOLSET] });
  const [edit, shown] = [
    { old_text: 'a', new_text: 'b' },
    { old_string: 'a', new_string: 'b' },
  ];
  w.model.script = inOrder(
    {
      calls: [
        ['edit', { path: 'f', edits: [{ ...edit, replace_all: true }] }],
        ['edit', { path: 'f', edits: [edit, edit] }],
        ['read', { path: 'f', offset: 3, limit: 2 }],
        ['read', { path: 'f', offset: 3 }],
      ],
    },
    { say: 'done' },
  );
  expect(only(await program.turn(say('Go')), 'agent.tool_use').map(({ input }) => input)).toEqual([
    { file_path: 'f', ...shown, replace_all: true },
    { file_path: 'f', edits: [shown, shown] },
    { file_path: 'f', view_range: [3, 4] },
    { file_path: 'f', view_range: [3, 0] },
  ]);
});

test('images and documents reach the model, and a bad event stops those before it', async () => {
  const program = await begin(w.api);
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/jpeg', data: PNG } } as const;
  const terms = {
    type: 'document',
    title: 'Terms',
    source: { type: 'text', media_type: 'text/plain', data: 'No refunds.' },
  } as const;
  const missing = { type: 'document', source: { type: 'file', file_id: 'file_none' } } as const;
  await expect(program.send(say('Hello'), { type: 'user.message', content: [missing] })).rejects.toThrow(/no file/);
  await expect(program.send({ type: 'system.message', content: [] })).rejects.toThrow(
    /does not support "system.message/,
  );
  expect(await new Session(w.api, program.id).events()).toHaveLength(1);
  await program.turn({ type: 'user.message', content: [image, terms] });
  expect([w.model.last.source.includes('image/png'), w.model.last.input]).toEqual([
    true,
    expect.stringContaining('No refunds.'),
  ]);
});
