import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { SCOPES } from '../../src/protocol/tenants.js';
import { Client } from '../support/client.js';
import { bash, turns } from '../support/model.js';
import { ADMIN_KEY } from '../support/servers.js';
import { useWorld } from '../support/world.js';

const w = useWorld();
const { paths } = parse(readFileSync('openapi.yaml', 'utf8'));
const routes = Object.entries<object>(paths).flatMap(([path, methods]) =>
  Object.keys(methods).map((method) => [method.toUpperCase(), path] as const),
);

const TRIGGER = { agent: 'private-agent', preset: 'github', verify: { secret: '{{secrets.private}}' } };

/** Bodies that are valid, so that a refusal is not merely a 400. A new route with required fields needs one here. */
const BODIES: Record<string, unknown> = {
  'POST /v1/sessions/{id}/runs': { input: 'x' },
  'PUT /v1/skills/{name}': { files: { 'SKILL.md': '# A' } },
  'POST /v1/providers/{name}/check': {},
  'POST /v1/agents/{id}/try_permissions': { permissions: {} },
  'PUT /v1/environments/{name}': {},
  'PATCH /v1/datasets/{name}': {},
  'PUT /v1/agents/{id}/rollout': { versions: [{ version: 1, weight: 1 }] },
  'POST /v1/sessions/{id}/runs/{run}/scores': { name: 'a', value: 1 },
  'PUT /v1/plugins/{name}': { source: 'export default { on_input() {} }' },
  'PUT /v1/knowledge/{name}/documents/{path}': 'text',
  'POST /v1/sessions/{id}/actions/{call_id}/link': { approver: 'ada' },
  'PUT /v1/triggers/{name}': TRIGGER,
  'PATCH /v1/volumes/{name}': { description: 'x' },
  'POST /v1/sessions/{id}/previews': { path: '.' },
  'POST /v1/sessions/{id}/rewind': { to: 1 },
  'POST /v1/sessions/{id}/actions/{call_id}': { decision: 'allow' },
};

/** These act on the caller's own thing of that name. */
const OWN: Record<string, unknown> = {
  'PUT /v1/secrets/{name}': { value: 'theirs' },
  'PUT /v1/projects/{name}': { version: 0, items: {} },
  'DELETE /v1/users/{user}': undefined,
  'POST /v1/users/erase': { user: 'ada' },
  'POST /v1/users/{user}/tokens': { agents: ['own-agent'] },
};

/** One of everything, by the start of the path that names it. A new kind of object needs one here. */
async function possessions() {
  const agent = await w.api.post('/v1/agents', {
    name: 'private-agent',
    sandbox: { mounts: [{ path: '/mnt/own' }] },
    permissions: { mode: 'ask_all' },
  });
  const session = await w.api.session(agent.id, { title: 'private-title', user: 'private' });
  const run = await session.run([{ type: 'file', path: 'private.txt', data: 'aGk=' }]);
  const [received] = await session.events('input_received');
  await w.api.post('/v1/volumes', { name: 'private' });
  await w.api.ok('PUT', '/v1/volumes/private/files/private.txt', 'private');
  await w.api.ok('PUT', `${session.path}/mounts/files/private.txt?mount=/mnt/own`, 'private');
  await w.api.ok('PUT', '/v1/secrets/private', { value: 'private-value' });
  await w.api.post('/v1/providers', { name: 'private', api: 'openai-completions', models: [{ id: 'private' }] });
  w.model.script = turns(bash('echo private'));
  const { pending } = await session.run('go');
  await w.api.post('/v1/skills', { files: { 'private/SKILL.md': '# private' } });
  await w.api.ok('PATCH', '/v1/settings', { rules: 'private' });
  await w.api.json('PUT', `/v1/agents/${agent.id}/rollout`, BODIES['PUT /v1/agents/{id}/rollout']);
  await w.api.post('/v1/knowledge', { name: 'private' });
  await w.api.ok('PUT', '/v1/knowledge/private/documents/private.txt', 'private');
  const owner = await w.keyWith(SCOPES, { name: 'private' });
  await w.sql(
    `insert into connections (id, tenant_id, "user", key, server, url, sealed) values ($1, $2, '""', '', '"private"', '""', '')`,
    `con_${owner.id}`,
    w.api.tenant,
  );
  const ids: Record<string, string> = {
    'knowledge/{name}': 'private',
    'documents/{path}': 'private.txt',
    'connections/{id}': `con_${owner.id}`,
    'members/{id}': (await owner.post('/v1/members', { group: 'private', role: 'viewer' })).id,
    'datasets/{name}': (await w.api.post('/v1/datasets', { name: 'private' })).name,
    'cases/{id}': (await w.api.post('/v1/datasets/private/cases', { input: 'private' })).id,
    'evaluations/{id}': (await w.api.post('/v1/evaluations', { dataset: 'private', agents: [agent.id] })).id,
    'volumes/{name}': 'private',
    'skills/{name}': 'private',
    'projects/{name}': (await w.api.json('PUT', '/v1/projects/private', { version: 0, items: {} })).name,
    'environments/{name}': (await w.api.post('/v1/environments', { name: 'private' })).name,
    'plugins/{name}': (await w.api.post('/v1/plugins', { name: 'private', source: 'export default { on_input() {} }' }))
      .name,
    'users/{user}': 'private',
    'webhooks/{id}': (await w.api.post('/v1/webhooks', { url: 'https://private.invalid', events: ['session_rewound'] }))
      .id,
    'schedules/{id}': (await w.api.post('/v1/schedules', { cron: '0 0 1 1 *', input: 'private', agent: agent.id })).id,
    'triggers/{name}': (await w.api.post('/v1/triggers', { name: 'private', ...TRIGGER })).name,
    'wakeups/{wakeup}': 'wak_private',
    'runners/{name}': (await w.api.post('/v1/runners', { name: 'private' })).name,
    'memories/{id}': (await w.api.post('/v1/memories', { user: 'ada', text: 'private' })).id,
    'secrets/{name}': 'private',
    'providers/{name}': 'private',
    'actions/{call_id}': pending[0].call_id,
    'agents/{id}': agent.id,
    'sessions/{id}': session.id,
    'runs/{run}': run.id,
    'previews/{preview}': (await w.api.post(`${session.path}/previews`, { path: '.' })).id,
    'blobs/{blob}': received?.data.content[0].blob_id,
    'files/{path}': 'private.txt',
    'tenants/{id}': w.api.tenant,
    'keys/{id}': owner.id,
  };
  const fill = (path: string) =>
    path
      .replace(/\/mounts\/.*/, '$&?mount=/mnt/own')
      .replace(/uploads$/, '$&?name=a')
      .replace(/\}\/search$/, '$&?query=private')
      .replace(
        /(\w+)\/\{\w+\}/g,
        (part, kind) => `${kind}/${ids[part] ?? expect.unreachable(`no object for ${part}`)}`,
      );
  return { session, fill };
}

test('every route in openapi.yaml refuses a request without a valid key', async () => {
  const { fill } = await possessions();
  expect(routes.length).toBeGreaterThan(30);
  for (const [method, path] of routes.filter(([, path]) => !/^\/(healthz|readyz)$/.test(path))) {
    expect((await fetch(w.api.url + fill(path), { method })).status, `${method} ${path}`).toBe(401);
    expect(await new Client(w.api.url, 'rk_wrong').error(method, fill(path)), `${method} ${path}`).toMatchObject({
      status: 401,
      code: 'unauthorized',
    });
    if (path === '/metrics') {
      expect((await w.api.send(method, path)).status).toBe(401);
      continue;
    }
    const wrongKind = path.startsWith('/v1/admin') ? w.api : new Client(w.api.url, ADMIN_KEY);
    expect((await wrongKind.send(method, fill(path))).status, `${method} ${path}`).toBe(403);
  }
});

test("every route in openapi.yaml treats another tenant's id exactly as an unknown one, and no list shows it", async () => {
  const { session, fill } = await possessions();
  const log = await session.events();
  const stranger = await w.keyWith(SCOPES, {}, await w.stranger());
  await stranger.post('/v1/agents', { name: 'own-agent' });
  for (const [method, path] of routes.filter(([, path]) => path.startsWith('/v1') && !path.startsWith('/v1/admin'))) {
    const name = `${method} ${path}`;
    if (name in OWN) continue;
    if (path.includes('{')) {
      const anonymous = (text: string) => text.replace(/(_[0-9a-z]{25})[0-9a-z]+/g, '$1');
      const theirs = await stranger.error(method, fill(path), BODIES[name]);
      const unknown = await stranger.error(method, anonymous(fill(path)), BODIES[name]);
      expect([theirs.status, anonymous(theirs.message)], name).toEqual([404, unknown.message]);
    } else if (method === 'GET') expect(JSON.stringify(await stranger.get(path)), name).not.toContain('private');
  }
  expect(await stranger.error('POST', '/v1/sessions', { agent: 'private-agent' })).toMatchObject({ status: 404 });
  const secrets = await w.api.get('/v1/secrets');
  for (const [name, body] of Object.entries(OWN))
    await stranger.ok(name.split(' ')[0] ?? '', fill(name.split(' ')[1] ?? ''), body);
  expect(await w.api.get('/v1/secrets')).toEqual(secrets);
  expect(await session.events()).toEqual(log);
});

test('every route in openapi.yaml is closed to a session token but for these, and only reads with a read-only key', async () => {
  const { session, fill } = await possessions();
  const { token } = await w.api.post(`${session.path}/tokens`);
  const { key } = await w.keyWith(SCOPES, { read_only: true });
  const open: string[] = [];
  for (const [method, path] of routes.filter(([, path]) => path.startsWith('/v1'))) {
    const status = async (secret: string) =>
      (await new Client(w.api.url, secret).error(method, fill(path), BODIES[`${method} ${path}`])).status;
    if ((await status(token)) !== 403) open.push(`${method} ${path.replace('/v1/sessions/{id}/', '')}`);
    expect(await status(key), `${method} ${path}`).toBe(method === 'GET' && !path.startsWith('/v1/admin') ? 200 : 403);
  }
  const reads = [
    'blobs/{blob}',
    'diff',
    'events',
    'files',
    'files/{path}',
    'messages',
    'previews',
    'runs',
    'runs/{run}',
    'runs/{run}/events',
    'runs/{run}/scores',
    'services',
    'workspace',
    'zip',
  ];
  expect(open.sort()).toEqual(['DELETE previews/{preview}', ...reads.map((path) => `GET ${path}`), 'POST previews']);
});

test('a key is stored hashed, shown once, and stops working on every node when revoked', async () => {
  const admin = new Client(w.api.url, ADMIN_KEY);
  const make = () => admin.post(`/v1/admin/tenants/${w.api.tenant}/keys`, { name: 'ci' }, { 'idempotency-key': 'k' });
  const { id, key } = await make();
  expect(await make()).toMatchObject({ id, key });
  const stored = [
    await w.sql('select * from api_keys'),
    await w.sql('select * from idempotency_keys'),
    await admin.get(`/v1/admin/tenants/${w.api.tenant}/keys`),
  ];
  expect(JSON.stringify(stored)).not.toContain(key);
  const elsewhere = new Client((await w.node('api')).url, key);
  await elsewhere.get('/v1/models');
  await admin.ok('DELETE', `/v1/admin/keys/${id}`);
  await expect.poll(async () => (await elsewhere.send('GET', '/v1/models')).status).toBe(401);
});

test('deleting a tenant deletes all that it has', async () => {
  const { session } = await possessions();
  const admin = new Client(w.api.url, ADMIN_KEY);
  expect(await admin.json('PATCH', `/v1/admin/tenants/${w.api.tenant}`, { name: 'leaving' })).toMatchObject({
    name: 'leaving',
  });
  await admin.ok('DELETE', `/v1/admin/tenants/${w.api.tenant}`);
  expect(await w.api.error('GET', session.path)).toMatchObject({ status: 401 });
  expect(await w.sql('select seq from events where session_id = $1', session.id)).toEqual([]);
  await w.service.store.blobs.collect(0);
  expect(await w.sql('select id from blobs where tenant_id = $1', w.api.tenant)).toEqual([]);
});
