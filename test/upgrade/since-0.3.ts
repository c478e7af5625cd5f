// What releases have stored since 0.3: volumes, triggers, wake-ups, services, runners, projects and Managed Agents' nouns.
// They have a tenant of their own, since the wake-up changes its session as soon as a later release starts.
import { begin, say, TOOLSET } from '../doors/managed-agents/program.js';
import { Client } from '../support/client.js';
import { bash, type ScriptedModel, turns } from '../support/model.js';
import { serve } from '../support/previews.js';
import { until } from '../support/servers.js';
import { githubHeaders, SECRET } from '../support/services.js';
import { answersTo } from './fixtures.js';

export interface Since03 {
  key: string;
  runnerKey: string;
  /** The path of the trigger's URL. */
  hook: string;
  /** Sessions: the one with mounts and a service, the one with a wake-up, the trigger's, and the program's. */
  builder: string;
  sleeper: string;
  thread: string;
  program: string;
  /** What the official SDK listed for the program's session. */
  programEvents: object[];
  /** By path. */
  answers: Record<string, unknown>;
}

/** Longer than it takes to dump the database and back it up. */
const WAKE_IN_S = 60;

export async function deliver(api: Client, hook: string, text: string): Promise<void> {
  const body = JSON.stringify({ text });
  await api.ok('POST', hook, body, githubHeaders(body));
}

export async function storeSince03(url: string, model: ScriptedModel): Promise<Since03> {
  const api = await Client.newTenant(url, { name: 'nursery' });
  const { key: runnerKey } = await api.post('/v1/runners', { name: 'greenhouse' });
  await api.ok('PUT', '/v1/projects/nursery', { version: 0, items: { 'agents/clerk': { made: true, digest: 'a1' } } });

  await api.post('/v1/volumes', { name: 'team' });
  await api.ok('PUT', '/v1/volumes/team/files/stock.txt', 'figs\n');
  const mounts = [
    { volume: 'team', path: '/mnt/team', mode: 'write' },
    { path: '/mnt/own', mode: 'write' },
  ];
  const builder = await api.session({ tools: ['bash', 'serve'], sandbox: { mounts } }, { timezone: 'Asia/Tokyo' });
  const write = 'echo plums >> /mnt/team/stock.txt; echo draft > /mnt/own/plan; echo Open today > index.html';
  model.script = turns(bash(write), serve());
  await builder.run('Build the shop');

  model.script = () => ({ say: 'Noted.' });
  await api.ok('PUT', '/v1/secrets/HOOK', { value: SECRET });
  await api.post('/v1/agents', { name: 'clerk' });
  const trigger = await api.post('/v1/triggers', {
    name: 'orders',
    agent: 'clerk',
    verify: { type: 'github', secret: '{{secrets.HOOK}}' },
    source: `export default ({ body }) => ({ thread: 'one', input: body.text, metadata: { from: 'hook' } })`,
  });
  const hook = new URL(trigger.url).pathname;
  await deliver(api, hook, 'Order six figs');
  const { id: thread } = await until(async () => (await api.all('/v1/sessions?metadata.from=hook'))[0], 'the thread');
  await until(async () => (await api.all(`/v1/sessions/${thread}/runs`))[0]?.ended_at, 'its run');

  model.script = turns(bash('echo 6 > count'));
  const program = await begin(api, { tools: [TOOLSET], system: 'You count seedlings.' });
  await program.turn(say('Count them'));

  const paths = [
    ...['volumes', 'volumes/team/files', 'volumes/team/files/stock.txt', 'projects', 'runners'],
    ...['', '/services', '/events?limit=1000', '/mounts/files/plan?mount=/mnt/own'].map(
      (end) => `sessions/${builder.id}${end}`,
    ),
  ].map((path) => `/v1/${path}`);
  const [answers, programEvents] = [await answersTo(api, paths), await program.list()];

  const sleeper = await api.session({ tools: ['wake_later'] });
  model.script = turns(['wake_later', { in_s: WAKE_IN_S, note: 'Water the figs' }]);
  await sleeper.run('Remind me');
  const sessions = { builder: builder.id, sleeper: sleeper.id, thread, program: program.id };
  return { key: api.key, runnerKey, hook, ...sessions, programEvents, answers };
}
