// The operator's side of a trial: a scripted model, and users who keep some of the chaos run's workloads going.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { startWorkloads } from '../../bench/chaos/workloads.js';
import type { Client } from '../support/client.js';
import { bash, startModel, turns } from '../support/model.js';
import { KEYS, until } from '../support/servers.js';
import { offer, PATIENCE_MS, step } from './machine.js';
import { User } from './user.js';

const KINDS = ['commands', 'approvals'];

export const SECRETS = { ...KEYS, REPRISE_RUNNER_KEY: 'runner-key-of-the-tests-0123456789abcdef' };

/** An emulated worker is silent for longer than a real one. */
export const SLOW = { REPRISE_LEASE_MS: 30_000 };

/** A command that prints `reached` or `refused`. */
export const dial = (address: string, port: string) =>
  `bash -c 'timeout 15 bash -c ": </dev/tcp/${address}/${port}" && echo reached || echo refused'`;

export async function startLoad() {
  const [{ workloads, answer }, model] = [await startWorkloads(), await startModel({ record: false })];
  model.script = (asked) => answer(asked) ?? turns(bash(asked.input))(asked);
  return {
    /** The text of models.json. */
    models: readFileSync(model.writeConfig(tmpdir()), 'utf8').replaceAll(model.url, offer(model.url)),

    /** What the command prints in a new session's sandbox. */
    async outputOf(api: Client, command: string) {
      const session = await api.session();
      const run = await session.run(`(${command}) > out 2>&1`);
      assert.equal(run.status, 'completed', JSON.stringify(run.error));
      return session.file('out');
    },

    /** Keeps sessions at work during `harm`, which may wait for them with `progress`. */
    async during(api: Client, harm: (progress: () => Promise<void>) => Promise<void>) {
      const stopped = new AbortController();
      const users = Object.entries(workloads).flatMap(([kind, workload]) =>
        KINDS.includes(kind) ? new User(api, kind, workload) : [],
      );
      const progress = async () => {
        const before = users.map((user) => ({ user, runs: user.ended.length }));
        await until(() => before.every(({ user, runs }) => user.ended.length > runs), 'runs', PATIENCE_MS);
      };
      const working = Promise.all(users.map((user) => user.work(stopped.signal)));
      const [logs] = await Promise.all([working, harm(progress).finally(() => stopped.abort())]);
      assert.deepEqual(model.refused, []);
      const count = (type: string) => logs.flat().filter((event) => event.type === type).length;
      step(`Nothing was lost or doubled in ${count('agent_end')} runs, with ${count('run_recovered')} recoveries.`);
    },
  };
}
