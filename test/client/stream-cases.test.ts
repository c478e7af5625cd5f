import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Reprise } from '../../src/client/index.js';
import { never } from '../support/model.js';
import { AMPLE_S, freePort, startSite } from '../support/servers.js';

interface Case {
  name: string;
  connections: { after: number; send: string; status?: number; bytewise?: boolean; finish?: string }[];
  seqs: number[];
  text?: string;
  error?: string;
}
const cases: Case[] = JSON.parse(readFileSync('clients/stream-cases.json', 'utf8'));

test.each(cases)('$name', async ({ connections, seqs, text, error }) => {
  const site = await startSite(async (_, response) => {
    const { status = 200, send, bytewise, finish } = connections[site.seen.length - 1] ?? { status: 400, send: '' };
    response.writeHead(status);
    for (const piece of bytewise ? [...Buffer.from(send)].map((byte) => Buffer.of(byte)) : [send]) {
      response.write(piece);
      await sleep(1);
    }
    if (finish === 'cut') await sleep(100).then(() => response.destroy());
    if (finish === 'hang') await never;
    response.end();
  });
  onTestFinished(site.close);
  const run = new Reprise({ url: site.url, key: 'k', silenceMs: AMPLE_S * 1000 }).sessions.attach('s').attach('r');
  const events = [];
  let thrown: string | undefined;
  try {
    for await (const event of run) events.push(event);
  } catch ({ code }) {
    thrown = code;
  }
  expect([events.map(({ seq }) => seq), thrown]).toEqual([seqs, error]);
  if (text) expect(events.map(({ data }) => data.delta).join('')).toBe(text);
  expect(site.seen.map(({ headers }) => Number(headers['last-event-id']))).toEqual(
    connections.map(({ after }) => after),
  );
});

test('a server that stays away is an error that names it, and so is a wrong setting', async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const reprise = new Reprise({ url, key: 'k', patienceMs: 300 });
  for (const attempt of [() => reprise.sessions.create(), () => reprise.sessions.attach('s').follow().next()])
    await expect(attempt()).rejects.toMatchObject({ code: 'unreachable', message: expect.stringContaining(url) });
  expect(() => new Reprise({ key: '' })).toThrow('REPRISE_API_KEY');
  expect(() => new Reprise({ key: 'k', url: 'localhost:7420' })).toThrow('http://');
  expect(() => reprise.sessions.attach('..')).toThrow('cannot be a name');
});
