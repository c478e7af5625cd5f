// Runs a cluster under load while its parts are killed, frozen and restarted, and counts what must never happen.
import { setTimeout as sleep } from 'node:timers/promises';
import { Command, Option } from 'commander';
import { Client } from '../../test/support/client.js';
import { bash, startModel, turns } from '../../test/support/model.js';
import { type Fault, startCluster } from './cluster.js';
import { User } from './user.js';
import type { Workload } from './workload.js';
import { startWorkloads } from './workloads.js';

const options = new Command('npm run chaos --')
  .option('--faults <n>', 'faults for each queue backend', Number, 200)
  .option('--sessions <n>', 'sessions at work at once', Number, 24)
  .option('--workloads <names...>', 'only these, such as jobs volumes')
  .option('--seed <n>', 'decides the order of the faults', Number, 1)
  .addOption(new Option('--queue <backend>').choices(['postgres', 'redis', 'both']).default('both'))
  .parse()
  .opts<{ faults: number; sessions: number; workloads?: string[]; seed: number; queue: string }>();

function seeded(seed: number) {
  let state = (seed * 7919 + 104_729) % 2_147_483_647;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

async function inflict(faults: Fault[]) {
  const random = seeded(options.seed);
  const urn = faults.flatMap((fault) => Array<Fault>(fault.weight).fill(fault));
  const struck: Record<string, number> = {};
  const healing: Promise<void>[] = [];
  for (let draws = 0; healing.length < options.faults && draws < options.faults * 100; draws++) {
    const fault = urn[Math.floor(random() * urn.length)] as Fault;
    const healed = fault.strike(random());
    if (healed) {
      healing.push(healed);
      struck[fault.name] = (struck[fault.name] ?? 0) + 1;
      if (healing.length % 100 === 0) console.error(`${healing.length} of ${options.faults} faults`);
    }
    await sleep(healed ? 400 + random() * 1200 : 100);
  }
  await Promise.all(healing);
  return struck;
}

/** A saved agent stays as it is. */
function onRunner(agent: Workload['agent']) {
  return typeof agent === 'string' ? agent : { ...agent, sandbox: { ...agent.sandbox, runner: 'default' } };
}

async function trial(queue: string) {
  const { workloads, answer, settings, stop } = await startWorkloads();
  const kinds = (options.workloads ?? Object.keys(workloads)).map((name): [string, Workload] => {
    if (workloads[name]) return [name, workloads[name]];
    throw new Error(`There is no workload ${name}. There are: ${Object.keys(workloads).join(', ')}.`);
  });
  const model = await startModel({ record: false });
  model.script = (asked) => {
    if (asked.input.startsWith('greedy disk')) return turns(bash('yes > all'))(asked);
    if (asked.input.startsWith('greedy')) return { say: 'more', paceMs: 200, calls: [['none', { turn: asked.turn }]] };
    return answer(asked) ?? { say: 'noted' };
  };
  const cluster = await startCluster(model, queue === 'redis', settings);
  try {
    const api = await Client.newTenant(cluster.urls[0] ?? '');
    for (const [, { prepare }] of kinds) await prepare?.(api);
    const stopped = new AbortController();
    const users = Array.from({ length: options.sessions }, (_, i) => {
      const [kind, workload] = kinds[i % kinds.length] as (typeof kinds)[number];
      // Every other session has its sandbox on the runner.
      const agent = i % 2 === 1 ? onRunner(workload.agent) : workload.agent;
      const user = new User(`s${i}`, { ...workload, agent }, cluster.urls, api.key);
      return { user, working: user.work(stopped.signal, kind) };
    });
    const faulting = sleep(1000)
      .then(() => inflict(cluster.faults))
      .finally(() => stopped.abort());
    const [struck] = await Promise.all([faulting, ...users.map(({ working }) => working)]);

    const tallies = await Promise.all(users.map(({ user }) => user.tally()));
    const sum = (name: Exclude<keyof (typeof tallies)[number], 'faults' | 'reasons'>) =>
      tallies.reduce((total, tally) => total + tally[name], 0);
    const others = [
      ...tallies.flatMap((tally) => tally.faults),
      ...model.refused,
      ...tallies.flatMap((tally) =>
        tally.reasons.filter((reason) => reason.includes('worker_crashed')).map(() => 'a healthy run was given up'),
      ),
      ...cluster.toolFaults(),
      ...cluster.deaths.map((said) => `a process died by itself: ${said}`),
    ];
    console.log(
      `\nQueue on ${queue}, seed ${options.seed}: ${Object.entries(struck)
        .map(([name, count]) => `${count} ${name}`)
        .join(', ')}`,
    );
    const reasons = [...new Set(tallies.flatMap((tally) => tally.reasons))].map((reason) => `, ${reason}`).join('');
    console.log(
      `${sum('runs')} runs (${sum('failed')} not completed${reasons}), ${sum('events')} events, ${sum('recoveries')} recoveries`,
    );
    console.log(
      `events lost ${sum('lost')}, events repeated ${sum('repeated')}, effects doubled ${sum('doubled')}, runs stuck ${sum('stuck')}`,
    );
    for (const fault of others.slice(0, 200)) console.log(fault);
    return (
      sum('lost') + sum('repeated') + sum('doubled') + sum('stuck') + others.length === 0 && sum('runs') > sum('failed')
    );
  } finally {
    await cluster.stop();
    model.close();
    stop();
  }
}

let sound = true;
for (const queue of options.queue === 'both' ? ['postgres', 'redis'] : [options.queue])
  sound = (await trial(queue)) && sound;
process.exit(sound ? 0 : 1);
