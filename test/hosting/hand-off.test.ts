import { expect, test, vi } from 'vitest';
import type { Appended } from '../../src/log/append.js';
import type { Worker } from '../../src/runtime/worker.js';
import type { Session } from '../support/client.js';
import { latch } from '../support/model.js';
import { until } from '../support/servers.js';
import { useWorld } from '../support/world.js';

const w = useWorld({ role: 'api' });

test("a worker's commits reach the API node over their link, and a link that breaks loses none", async () => {
  const worker = await w.node('worker');
  await until(() => w.service.services.links.workers().length, 'the link');
  const [session, held, relayed] = [await w.api.session(), latch(), vi.spyOn(w.service.services.feed, 'onCommit')];
  const wasRelayed = (word: string) =>
    relayed.mock.calls.some(([{ events }]) => JSON.stringify(events ?? []).includes(word));
  w.model.script = () => ({ say: ['Quince', held.opened, 'Medlar'] });
  const response = await w.api.ok('POST', `${session.path}/runs`, { input: 'go', stream: true });
  await until(() => wasRelayed('Quince'), 'the first words');
  worker.services.links.close();
  held.open();
  const seqs = [...(await response.text()).matchAll(/^id: (\d+)$/gm)].map(([, seq]) => Number(seq));
  expect([seqs, wasRelayed('Medlar')]).toEqual([(await session.events()).slice(1).map(({ seq }) => seq), false]);
});

const start = (session: Session) =>
  w.api.post(`${session.path}/runs`, { input: 'go', wait: true }, { 'idempotency-key': crypto.randomUUID() });

test('the worker appends an input that has a key, with the first turn', async () => {
  const { worker } = await w.node('worker');
  await until(() => w.service.services.links.workers().length, 'the link');
  await start(await w.api.session());
  const [session, appendWork] = [await w.api.session(), vi.spyOn(worker as Worker, 'appendWork')];
  const run = await start(session);
  const input = await (appendWork.mock.results[0]?.value as Promise<Appended>);
  expect([run.status, input.events[0]?.run_id]).toEqual(['completed', run.id]);
});

test('the API node appends it if the worker does not answer, and it goes in once', async () => {
  const worker = (await w.node('worker')).worker as Worker;
  await until(() => w.service.services.links.workers().length, 'the link');
  const [session, frozen, appendWork] = [await w.api.session(), latch(), worker.appendWork.bind(worker)];
  const late = vi
    .spyOn(worker, 'appendWork')
    .mockImplementation((...args) => frozen.opened.then(() => appendWork(...args)));
  expect(await start(session)).toMatchObject({ status: 'completed' });
  frozen.open();
  expect(await late.mock.results[0]?.value).toMatchObject({ outcome: 'known' });
  expect(await session.events('input_received')).toHaveLength(1);
});
