import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { report, timed } from './measure.js';
import { countStatements, cpuMsOf, inParallel, megabytesOf, startRig } from './rig.js';

const sees = (stream: IncomingMessage, type: string) =>
  new Promise<void>((resolve) => stream.on('data', (text: string) => text.includes(`event: ${type}\n`) && resolve()));

/** Each reader has a session of its own, which is the costlier case. */
export async function idleReaders(url: string, count: number) {
  const rig = await startRig(url);
  const sessions = await inParallel(count, 8, () => rig.api.session());
  const streams = await inParallel(count, 32, (i) => rig.stream(`${sessions[i]?.path}/events`));
  for (const stream of streams) stream.resume();
  const before = cpuMsOf([rig.pid]);
  // Two heartbeats.
  await sleep(30_000);
  report(`memory with ${count} idle readers`, megabytesOf(rig.pid), 'MB', 500);
  report('  CPU meanwhile', (cpuMsOf([rig.pid]) - before) / 300, '% of a core');
  for (const stream of streams) stream.destroy();
  await rig.stop();
}

/** The run is another process's, so the API node has to read the events from the database. */
export async function fanOut(url: string, count: number) {
  const counter = await countStatements(url);
  const rig = await startRig(counter.url, { workers: 1 });
  rig.model.script = () => ({ say: Array(20).fill('word '), paceMs: 50 });
  const session = await rig.api.session();
  const streams = await inParallel(count, 32, () => rig.stream(`${session.path}/events?after=1`));
  const [before, cpu] = [counter.statements, cpuMsOf([rig.pid])];
  const ms = await timed(() =>
    Promise.all([...streams.map((stream) => sees(stream, 'agent_end')), session.start('go')]),
  );
  report(
    `all statements while ${count} readers follow a run of 1 s`,
    counter.statements - before,
    'statements',
    count / 4,
  );
  report('  until the last has its end', ms, 'ms');
  report("  the API node's CPU for each reader", (cpuMsOf([rig.pid]) - cpu) / count, 'ms');
  for (const stream of streams) stream.destroy();
  await rig.stop();
  counter.close();
}

export async function replay(url: string, count: number) {
  const rig = await startRig(url);
  const session = await rig.api.session();
  await session.run('go');
  const [{ last_seq: head }] = await rig.sql('select last_seq from sessions');
  await rig.sql(
    `with added as (insert into events (session_id, seq, at, version, delta, type, run_id, data)
      select session_id, $1::int + n, at, version, delta, case n when $2::int then 'warning' else type end, run_id, data
      from (select * from events where delta limit 1) e, generate_series(1, $2::int) n)
    update sessions set last_seq = $1::int + $2::int`,
    head,
    count,
  );
  let peak = 0;
  const watch = setInterval(() => {
    peak = Math.max(peak, megabytesOf(rig.pid));
  }, 50);
  const ms = await timed(async () => {
    const stream = await rig.stream(`${session.path}/events`);
    await sees(stream, 'warning');
    stream.destroy();
  });
  clearInterval(watch);
  report(`replay of ${count} events`, (ms * 1000) / count, 'µs for each', 20);
  report('  peak memory', peak, 'MB');
  await rig.stop();
}
