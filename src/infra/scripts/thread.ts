// A thread that runs tenants' scripts, and those of our functions whose cost a tenant decides, one at a time.

import { parentPort } from 'node:worker_threads';
import { runScript } from './engine.js';
import type { FunctionJob, ScriptJob, ThreadMessage } from './job.js';

const say = (message: ThreadMessage): void => parentPort?.postMessage(message);

parentPort?.on('message', async (job: ScriptJob | FunctionJob) => {
  const work = 'source' in job ? undefined : (await import(`../../${job.module}`))[job.name];
  say('started');
  try {
    say('source' in job ? runScript(job) : { value: work(...job.args) });
  } catch (error) {
    say({ fault: String(error), spoiled: false });
  }
});
