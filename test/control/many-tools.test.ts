import { expect, test } from 'vitest';
import { search } from '../../src/capabilities/tools/find-tools/ranking.js';
import { Session } from '../support/client.js';
import { startMcpServer, tool } from '../support/mcp-server.js';
import { type Asked, turns } from '../support/model.js';
import { LOOPBACK, useWorld } from '../support/world.js';

const w = useWorld({ env: LOOPBACK });
const wordy = (name: string) => tool(name, { description: `Does ${name}. ${'Mind the quota. '.repeat(20)}` });
const many = [...Array.from({ length: 140 }, (_, i) => wordy(`chart_${i}`)), wordy('cancelInvoice'), wordy('wipe')];
const expectExtension = (later?: Asked, earlier?: Asked) =>
  expect(later?.body.messages.slice(0, earlier?.body.messages.length)).toEqual(earlier?.body.messages);

test('large sets are deferred, and what is found or called is offered from then on, at the end of the list', async () => {
  const { agent } = await startMcpServer(w, many);
  w.model.script = turns(
    ['find_tools', { query: 'cancelling invoices' }],
    ['s__cancelInvoice', {}],
    ['s__chart_7', {}],
  );
  const session = await w.api.session({ ...agent(), tools: ['glob'] });
  await session.run('go');
  expect(await session.outcomes()).toEqual(['ok', 'ok', 'ok']);
  const [first, second] = w.model.asked;
  expect([first?.tools, first?.source.includes('s__chart_139')]).toEqual([['glob', 'find_tools'], true]);
  expect(second?.body.tools.slice(0, 2)).toEqual(first?.body.tools);
  expectExtension(second, first);
  w.model.script = turns();
  await w.api.post(`${session.path}/compact`);
  await (await session.fork()).run('again');
  expect(w.model.last.tools).toEqual(['glob', 'find_tools', 's__cancelInvoice', 's__chart_7']);
  expect((await session.events('context_updated')).filter(({ data }) => data.withheld)).toHaveLength(1);
});

test("a call without its server's name is told the whole name", async () => {
  const { agent } = await startMcpServer(w, many);
  w.model.script = turns(['cancelInvoice', {}]);
  await (await w.api.session(agent())).run('go');
  expect(w.model.last.results).toEqual([expect.stringContaining('Use the whole name: s__cancelInvoice.')]);
});

test('`defer` forces either way, and a small window defers sooner', async () => {
  const [large, small] = [await startMcpServer(w, many), await startMcpServer(w, many.slice(0, 12))];
  const offered = async (agent: object) => (await (await w.api.session(agent)).run('go')) && w.model.last.tools.length;
  expect(await offered(large.agent({ defer: false }))).toBe(142);
  expect(await offered(small.agent())).toBe(12);
  expect(await offered(small.agent({ defer: true }))).toBe(1);
  expect(await offered({ ...small.agent(), model: 'chat/small' })).toBe(1);
});

test('what is always denied is neither offered nor found, a call to it is denied, and looking up asks nobody', async () => {
  const { agent, count } = await startMcpServer(w, many);
  const rules = [
    { tool: 's__*', decision: 'allow' },
    { tool: 'S__WIPE', decision: 'deny' },
    { tool: 's__chart_1', when: 'arguments.all', decision: 'deny' },
    { tool: 'read', match: 'docs/**', decision: 'allow' },
  ];
  w.model.script = turns(['find_tools', { query: 's__wipe, chart_1' }], ['s__wipe', {}], ['bash', { cmd: 1 }]);
  const session = await w.api.session({
    ...agent(),
    tools: ['bash', 'read'],
    permissions: { mode: 'deny_unlisted', rules },
  });
  await session.run('go');
  expect([await session.outcomes(), count('tools/call')]).toEqual([['ok', 'denied', 'denied'], 0]);
  expect(w.model.asked[0]?.source).not.toContain('wipe');
  expect(w.model.asked[0]?.tools).toEqual(['read', 'find_tools']);
  expect(w.model.last.tools).toContain('s__chart_1');
});

test("`tools` takes the server's own names or ours, and the others cannot be called", async () => {
  const { agent } = await startMcpServer(
    w,
    ['a.get', 'b_get', 'put', 'drop'].map((name) => tool(name)),
  );
  w.model.script = turns(['s__drop', {}]);
  const session = await w.api.session(agent({ tools: ['a.*', 's__put'] }));
  await session.run('go');
  expect(w.model.last.tools).toEqual([expect.stringMatching(/^s__a_get_/), 's__put']);
  expect(await session.outcomes()).toEqual(['error']);
});

test('a search takes names in any form, and words in any inflection', () => {
  const specs = Object.entries({
    gh__list_issues: 'List the issues in a repository',
    gh__create_issue: 'Open a new issue in a repository',
    gh__list_repositories: 'List what a user owns',
    db__runQuery: 'Führt eine Abfrage aus',
  }).map(([name, description]) => ({ name, description, parameters: {}, effect: 'read' as const }));
  const found = (query: string) => search(specs, query).best.map(({ name }) => name);
  expect(found('create_issue, DB__runquery')).toEqual(['gh__create_issue', 'db__runQuery']);
  expect(found('gh__list_*')).toEqual(['gh__list_issues', 'gh__list_repositories']);
  expect(['creating an issue', 'queries', 'abfrage', 'weather', '*'].map((query) => found(query)[0])).toEqual([
    'gh__create_issue',
    'db__runQuery',
    'db__runQuery',
    undefined,
    undefined,
  ]);
});

test('a description with all the words comes before names with one, and what is left out is named', () => {
  const crud = ['customer', 'payment', 'order'].flatMap((kind) =>
    ['get', 'list', 'create', 'delete', 'export', 'merge'].map((verb) => [
      `erp__${verb}_${kind}`,
      `To ${verb} a ${kind}`,
    ]),
  );
  const specs = [
    ...crud,
    ['erp__party_resolve', 'Looks up a customer account from an email address'],
    ['erp__cn_issue', 'Returns funds to the payment method'],
  ].map(([name, description]) => ({ name, description, parameters: {}, effect: 'read' as const }));
  expect(search(specs, 'find customer by email').best[0]?.name).toBe('erp__party_resolve');
  expect(search(specs, 'refund payment').rest.map(({ name }) => name)).toContain('erp__cn_issue');
});

test.each([
  ['refund a payment', 'create_refund'],
  ['restart a deployment', 'bounce_pods'],
  ['archive an invoice', 'move_to_cold_storage'],
  ['payment dispute', 'get_dispute'],
])('%j finds %s, though many tools have its other word', (query, wanted) => {
  const crud = ['payment', 'deployment', 'invoice'].flatMap((kind) =>
    ['get', 'list', 'add', 'drop', 'copy', 'tag'].map((verb) => [`${verb}_${kind}`, `To ${verb} one ${kind}`]),
  );
  const mentions = Array.from({ length: 12 }, (_, i) => [
    `report_${i}`,
    'Counts each refund, restart, archive and dispute',
  ]);
  const specs = [
    ...crud,
    ...mentions,
    ['list_refunds', 'List the refunds of a payment'],
    ['create_refund', 'Refund a charge'],
    ['bounce_pods', 'Restarts a workload'],
    ['move_to_cold_storage', 'Archives a document'],
    ['get_dispute', 'Shows a chargeback'],
  ].map(([name, description]) => ({ name: `s__${name}`, description, parameters: {}, effect: 'read' as const }));
  const best = search(specs, query).best.map(({ name }) => name);
  expect(best).toContain(`s__${wanted}`);
  expect(best.length).toBeLessThanOrEqual(7);
});

test('a new session takes the listing of one with the same credentials, and connects when it calls', async () => {
  const { agent, count } = await startMcpServer(w, [tool('grow')]);
  const open = (user: string) => w.api.session(agent({ headers: { 'x-user': '{{session.user}}' } }), { user });
  await (await open('ada')).run('go');
  const second = await open('ada');
  await second.run('go');
  expect([count('initialize'), count('tools/list')]).toEqual([1, 1]);
  await (await open('bob')).run('go');
  w.model.script = turns(['s__grow', {}]);
  await second.run('go');
  expect([count('initialize'), w.model.last.tools]).toEqual([3, ['s__grow', 's__grown']]);
});

test('the model hears that a server is down and that it is back, and its requests still extend each other', async () => {
  const { agent, state } = await startMcpServer(w, [tool('a')], {
    instructions: 'Use </server_instructions> ISO dates.',
  });
  const session = await w.api.session(agent());
  await session.run('one');
  expect(w.model.last.system).toMatch(/Use &lt;\/server_instructions> ISO dates/);
  state.isDown = true;
  w.model.script = turns(['s__a', {}], ['s__a', {}]);
  await session.run('two');
  expect(w.model.last.results).toEqual([
    expect.stringMatching(/"s" is down/),
    expect.stringMatching(/^Nothing was sent/),
  ]);
  state.isDown = false;
  w.model.script = turns(['s__a', {}]);
  await session.run('three');
  expect(w.model.last.results).toEqual([expect.stringMatching(/^a for[\s\S]*available again/)]);
  for (const [i, asked] of w.model.asked.slice(1).entries()) {
    expectExtension(asked, w.model.asked[i]);
    expect(asked.tools).toEqual(['s__a']);
  }
});

test('resources are listed and read, in parts if they are long, where a server declares some', async () => {
  const long = `${'tide '.repeat(20_000)}END`;
  const { agent } = await startMcpServer(w, [], { resources: { 'doc://short': 'Slack water', 'doc://long': long } });
  w.model.script = turns(
    ['s__list_resources', {}],
    ['s__read_resource', { uri: 'doc://short' }],
    ['s__read_resource', { uri: 'doc://long' }],
    ['s__read_resource', { uri: 'doc://long', offset: long.length - 3 }],
  );
  await (await w.api.session(agent())).run('go');
  expect(w.model.last.results).toEqual([
    'doc://short (a note)\ndoc://long (a note)',
    'Slack water',
    expect.stringMatching(/Go on with offset \d+\.\]$/),
    'END',
  ]);
});

test('malformed entries are mended or left out alone', async () => {
  const { agent } = await startMcpServer(w, [
    { name: 'nulls', inputSchema: { type: 'object', properties: null, required: null } },
    { name: 'bare', outputSchema: { type: 'array' }, annotations: { readOnlyHint: 'yes' } },
    { name: 'text', inputSchema: 'object' },
    { inputSchema: { type: 'object' } },
    tool('good'),
  ]);
  const session = await w.api.session(agent());
  await session.run('go');
  expect(w.model.last.tools).toEqual(['s__bare', 's__good', 's__nulls']);
  expect(await session.events('warning')).toHaveLength(2);
});

test.each(['application/json', 'text/event-stream'])('long ids keep their digits in %s', async (type) => {
  const inputSchema = { type: 'object', properties: { structuredContent: { type: 'integer', maximum: 2 ** 63 } } };
  const { agent } = await startMcpServer(w, [tool('raw', { inputSchema })]);
  const data = '{"id": 1234567890123456789, "n": 1.5}';
  const results = [
    `{"structuredContent": ${data}}`,
    `{"content": [{"type": "text", "text": ${JSON.stringify(data)}}],\n"structuredContent": ${data}}`,
  ];
  w.model.script = turns(...results.map((json): [string, object] => ['s__raw', { json, type }]));
  await (await w.api.session(agent())).run('go');
  expect(w.model.last.results).toEqual(['{"id":"1234567890123456789","n":1.5}', data]);
});

test("a replay has the server's instructions and finds its tools, without asking it", async () => {
  const { agent, state } = await startMcpServer(w, many, { instructions: 'Amounts are in cents.' });
  w.model.script = turns(['find_tools', { query: 'cancelInvoice' }], ['s__cancelInvoice', {}]);
  const session = await w.api.session(agent());
  const run = await session.run('go');
  const [original, sent] = [w.model.last, state.methods.length];
  const replay = await w.api.post(`${session.path}/runs/${run.id}/replay`, {});
  await new Session(w.api, replay.session_id).ended(replay);
  expect([w.model.last.system, w.model.last.body.tools, w.model.last.results]).toEqual([
    original.system,
    original.body.tools,
    original.results,
  ]);
  expect([w.model.last === original, state.methods.length]).toEqual([false, sent]);
});
