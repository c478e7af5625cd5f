import { setTimeout as sleep } from 'node:timers/promises';
import { bash } from '../test/support/model.js';
import { newDatabase, startRedis } from '../test/support/servers.js';
import { quantile, report, timed } from './measure.js';
import { descendantsOf, descriptorsOf, inParallel, megabytesOf, startRig } from './rig.js';

const SOAK_MS = 600_000;
const SLOTS = 3;

/** Short runs through the queue, twice: limited by the CPU, and by the workers' slots while the model takes 200 ms. */
export async function workers(url: string, size: number) {
  const redis = await startRedis();
  for (const [queue, REDIS_URL] of Object.entries({ PostgreSQL: '', Redis: redis.url })) {
    for (const isSlow of [false, true]) {
      for (const workers of [1, 2]) {
        const count = isSlow ? size / 5 : size;
        const env = { REDIS_URL, ...(isSlow && { REPRISE_CONCURRENCY: `${SLOTS}` }) };
        const rig = await startRig(await newDatabase(url), { workers, env });
        rig.model.script = () => ({ say: 'done', paceMs: isSlow ? 200 : 0 });
        const sessions = await inParallel(count, 8, () => rig.api.session());
        const run = async (i: number) => {
          if ((await sessions[i]?.run('go'))?.status !== 'completed') throw new Error('a run did not complete');
        };
        const ms = await timed(() => inParallel(count, 50, run));
        const what = `${count} runs on ${queue}, ${workers} worker(s)${isSlow ? ` of ${SLOTS} slots` : ''}`;
        report(what, (count * 1000) / ms, 'runs a second');
        await rig.stop();
      }
    }
  }
  await redis.stop();
}

/** Clients that run commands, stream, hang up, cancel, fork and delete. The last two minutes are set against the third and fourth. */
export async function soak(url: string, clients: number) {
  const rig = await startRig(url);
  rig.model.script = ({ turn }) =>
    turn ? { say: Array(20).fill('word '), paceMs: 100 } : { calls: [bash('date >> log')] };
  const until = Date.now() + SOAK_MS;
  let runs = 0;
  const work = async () => {
    while (Date.now() < until) {
      const session = await rig.api.session();
      const reader = (await rig.stream(`${session.path}/events`)).resume();
      const first = await session.run('go');
      reader.destroy();
      const second = await session.start('go');
      await session.sees('word', (await session.get()).last_seq);
      await session.cancel(second);
      const fork = await session.fork();
      if (first.status !== 'completed' || (await fork.run('go')).status !== 'completed')
        throw new Error('a run did not complete');
      for (const { path } of [session, fork]) await rig.api.ok('DELETE', path);
      runs += 3;
    }
  };
  const samples: number[][] = [];
  const watch = async () => {
    for (; Date.now() < until; await sleep(1000))
      samples.push([megabytesOf(rig.pid), descriptorsOf(rig.pid), descendantsOf(rig.pid)]);
  };
  await Promise.all([watch(), inParallel(clients, clients, work)]);
  console.log(`${runs} runs of ${clients} clients in ten minutes:`);
  for (const [i, what] of ['MB', 'descriptors', 'processes'].entries()) {
    const fifth = (n: number) =>
      quantile(
        samples.slice((samples.length * n) / 5, (samples.length * (n + 1)) / 5).map((sample) => sample[i] ?? 0),
        0.9,
      );
    report(`  from ${Math.round(fifth(1))}`, fifth(4), what, Math.round(fifth(1) * 1.15));
  }
  await rig.stop();
}
