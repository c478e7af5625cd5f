import { createHash } from 'node:crypto';
import { Session } from '../support/client.js';
import type { World } from '../support/world.js';

/** A session of over that many events, none of them a delta. A thousand runs would be slow, so one is copied and imported. */
export async function longSession({ api, model }: World, length: number): Promise<Session> {
  const seed = await api.session();
  model.script = ({ turn }) =>
    turn ? { say: 'An answer in **Markdown**:\n\n- one\n- two' } : { calls: [['glob', { pattern: '*.md' }]] };
  await seed.run('Question 1');
  const [created, ...rest] = (await seed.events()).filter(({ type }) => !type.endsWith('_update'));
  const run = JSON.stringify(rest);
  const copyOf = (index: number) =>
    run
      .replace(/"((?:run|inp|msg|call)_\w{20})\w{6}"/g, (_, stem) => `"${stem}${`${index}`.padStart(6, '0')}"`)
      .replace('Question 1', `Question ${index + 1}`);
  const copies = Array.from({ length: Math.ceil(length / rest.length) }, (_, index) => JSON.parse(copyOf(index)));
  const events = [created, ...copies.flat()].map((event, index) => ({ ...event, seq: index + 1 }));

  const header = { format: 'reprise-session', version: 1, session: seed.id, last_seq: events.length };
  const lines = [header, ...events].map((line) => `${JSON.stringify(line)}\n`).join('');
  const end = JSON.stringify({ end: true, sha256: createHash('sha256').update(lines).digest('hex') });
  const { id } = await api.post('/v1/sessions/import', `${lines}${end}\n`, { 'content-type': 'application/x-ndjson' });
  return new Session(api, id);
}
