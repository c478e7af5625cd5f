// An integer above 2^53 keeps its digits from the model to the tool, and back.

import { expect, test } from 'vitest';
import { bedrock } from '../../src/infra/models/clouds/bedrock.js';
import { vertex } from '../../src/infra/models/clouds/vertex.js';
import { argumentsJson, parseArguments } from '../../src/lib/exact-json.js';
import { faultAgainst } from '../../src/lib/json-schema.js';
import { validateExactly } from '../../src/lib/schema-numbers.js';
import { startMcpServer, tool } from '../support/mcp-server.js';
import { MODEL_IDS, turns } from '../support/model.js';
import { replay } from '../support/replays.js';
import { LOOPBACK, sandboxTest, useWorld } from '../support/world.js';

const w = useWorld({ env: LOOPBACK });
const [ID, NEXT] = ['1234567890123456789', '1234567890123456790'];
const ARGS = `{"id":${ID}}`;
const [integer, string] = [{ type: 'integer' }, { type: 'string' }];
const parameters = { type: 'object', properties: { id: integer } };

test.each([
  [{ a: integer, b: string }, `{"a":${ID},"b":${ID}}`, `{"a":${ID},"b":"${ID}"}`],
  [{ a: integer }, `{"a":"-${ID}"}`, `{"a":-${ID}}`],
  [{ a: { anyOf: [string, integer] } }, `{"a":${ID},"b":"${ID}","c":${ID}}`],
  [{ a: { anyOf: [string, integer] } }, `{"a":"${ID}"}`],
  [{ a: { items: { $ref: '#/$defs/row' } } }, `{"a":[{"n/~":${ID},"s":${ID}}]}`, `{"a":[{"n/~":${ID},"s":"${ID}"}]}`],
  [{ a: { items: integer, uniqueItems: true } }, `{"a":[${ID},${NEXT}]}`],
  [{ a: { patternProperties: { '^n': integer } } }, `{"a":{"n":"${ID}"}}`, `{"a":{"n":${ID}}}`],
  [{ a: { type: 'number' } }, '{"a":1000000000000000000000}'],
  [{ a: { ...integer, maximum: 100 } }, `{"a":${ID}}`, expect.stringMatching(/greater than 100/)],
  [{ a: { items: integer, uniqueItems: true } }, `{"a":[${ID},${ID}]}`, expect.stringMatching(/Duplicate/)],
])('with the properties %j, the tool gets %s as its schema wants', async (properties, json, sent = json) => {
  const schema = { properties, $defs: { row: { properties: { 'n/~': integer, s: string } } } };
  const written = parseArguments(json);
  const args = written.arguments ?? {};
  const { fault, large_numbers } = await validateExactly(schema, args, written.large_numbers, async (value) =>
    faultAgainst(schema, value),
  );
  expect(fault ?? argumentsJson({ arguments: args, large_numbers })).toEqual(sent);
});

test.each(MODEL_IDS)('an MCP tool and an HTTP tool get the number, and so does %s afterwards', async (model) => {
  const [mcp, site] = [await startMcpServer(w, [tool('get', { inputSchema: parameters })]), await w.site(() => ({}))];
  w.model.script = turns([
    ['s__get', ARGS],
    ['post', ARGS],
  ]);
  const session = await w.api.session({
    ...mcp.agent(),
    model,
    http_tools: [{ name: 'post', url: site.url, parameters }],
  });
  await session.run('go');
  expect([mcp.seen.at(-1)?.body, site.seen[0]?.body]).toEqual([expect.stringContaining(`"arguments":${ARGS}`), ARGS]);
  expect(w.model.last.source.replaceAll('\\"', '"').split(ARGS)).toHaveLength(3);
});

test('arguments that a provider sends as an object keep it', async () => {
  const site = await w.site(() => ({}));
  const call = `{"index":0,"id":"c","function":{"name":"post","arguments":${ARGS}}}`;
  const said = `data: {"choices":[{"delta":{"tool_calls":[${call}]},"finish_reason":"tool_calls"}]}\n\ndata: [DONE]\n\n`;
  w.model.script = ({ turn }) => (turn > 0 ? { say: 'finished' } : { raw: (response) => response.end(said) });
  await (await w.api.session({ http_tools: [{ name: 'post', url: site.url }] })).run('go');
  expect(site.seen[0]?.body).toBe(ARGS);
});

test.each([bedrock, vertex])("a cloud's rewriting of the request keeps it", (cloud) => {
  const request = { url: 'https://cloud.example', headers: new Headers(), body: `{"model":"m","input":${ARGS}}` };
  expect(cloud.rewrite?.(request, { api: 'anthropic-messages', base_url: '' } as never).body).toContain(ARGS);
});

sandboxTest('an MCP server on stdio gets the number', async () => {
  const server = `while read -r line; do
  id=$(sed -n 's/.*"id":\\([0-9]*\\)}$/\\1/p' <<< "$line")
  case $line in
    *'"initialize"'*) said='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
    *tools/list*) said='"result":${JSON.stringify({ tools: [tool('get', { inputSchema: parameters })] })}';;
    *tools/call*) echo "$line" > call.json; said='"result":{"content":[]}';;
    *server/discover*) exit;;
    *) continue;;
  esac
  echo "{\\"jsonrpc\\":\\"2.0\\",\\"id\\":$id,$said}"
done`;
  w.model.script = turns(['s__get', ARGS], ['read', { path: 'call.json' }]);
  const agent = { mcp_servers: [{ name: 's', command: 'bash', args: ['server.sh'] }] };
  await (await w.api.session(agent, { files: { 'server.sh': server } })).run('go');
  expect(w.model.last.results[1]).toContain(`"arguments":${ARGS}`);
});

test.each([
  ['{"decision":"allow"}', ID],
  [`{"decision":"allow","arguments":{"id":${NEXT}}}`, NEXT],
  [`{"decision":"allow","arguments":{"id":"${NEXT}"}}`, NEXT],
])('the answer %s to an approval rounds nothing, nor does a replay', async (answer, id) => {
  const site = await w.site(() => ({}));
  w.model.script = turns(['post', ARGS]);
  const session = await w.api.session({
    http_tools: [{ name: 'post', url: site.url, parameters }],
    permissions: { rules: [{ tool: 'post', decision: 'ask' }] },
  });
  const run = await session.start('go');
  const [action] = await session.pending(run);
  await w.api.post(`${session.path}/actions/${action.call_id}`, answer);
  await session.ended(run);
  const { copy, ended } = await replay(session, run);
  expect(ended).toMatchObject({ status: 'completed', divergences: [] });
  expect((await copy.events('tool_execution_start'))[0]?.data).toMatchObject({
    arguments: { id },
    large_numbers: ['/id'],
  });
  expect(site.seen.map(({ body }) => body)).toEqual([`{"id":${id}}`]);
});

test("a gateway's caller gets the number as text, and may send it back in a history", async () => {
  await w.api.post('/v1/agents', { name: 'shop' });
  w.model.script = turns(['get', ARGS]);
  const [model, input, get] = ['shop', 'go', { name: 'get', parameters }];
  const [user, tools] = [{ role: 'user', content: input }, [{ type: 'function', function: get }]];
  const chat = await w.api.post('/openai/v1/chat/completions', { model, messages: [user], tools });
  const response = await w.api.post('/openai/v1/responses', { model, input, tools: [{ type: 'function', ...get }] });
  const [call] = chat.choices[0].message.tool_calls;
  expect([call.function.arguments, response.output.at(-1).arguments]).toEqual([ARGS, ARGS]);
  const history = [
    { role: 'assistant', tool_calls: [{ ...call, id: 'theirs' }] },
    { role: 'tool', tool_call_id: 'theirs', content: 'ok' },
  ];
  await w.api.post('/openai/v1/chat/completions', { model, messages: [user, ...history], tools });
  expect(w.model.last.body.messages.at(-2).tool_calls[0].function.arguments).toBe(ARGS);
});

test('a rule compares it as a string, and one that would round it is refused', async () => {
  const site = await w.site(() => ({}));
  const agentWith = (when: string) => ({
    http_tools: [{ name: 'post', url: site.url, parameters }],
    permissions: { rules: [{ tool: 'post', decision: 'deny', when }] },
  });
  expect(await w.api.error('POST', '/v1/sessions', { agent: agentWith(`arguments.id === ${ID}`) })).toMatchObject({
    status: 400,
    message: expect.stringContaining(`'${ID}'`),
  });
  w.model.script = turns(['post', ARGS], ['post', `{"id":${NEXT}}`]);
  const session = await w.api.session(agentWith(`arguments.id === '${ID}' || BigInt(arguments.id) === ${ID}n`));
  await session.run('go');
  expect(await session.outcomes()).toEqual(['denied', 'ok']);
});
