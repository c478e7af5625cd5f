// A thread that runs tenants' scripts in QuickJS, one at a time. A script gets JSON and gives JSON, and has no more of the host.

import { parentPort } from 'node:worker_threads';
import release from '@jitl/quickjs-wasmfile-release-sync';
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSHandle,
  type QuickJSSyncVariant,
  Scope,
} from 'quickjs-emscripten-core';
import type { FunctionJob, ScriptJob, ThreadMessage } from './job.js';
import { type Outcome, overrunOf, SCRIPT_MEMORY_MB } from './job.js';

declare const WebAssembly: { Memory: new (pages: { initial: number; maximum: number }) => never };

// QuickJS's own memory limit does not hold, so the memory itself is capped.
const wasmMemory = new WebAssembly.Memory({ initial: 256, maximum: SCRIPT_MEMORY_MB * 16 });
const quickjs = await newQuickJSWASMModuleFromVariant(
  newVariant(release as unknown as QuickJSSyncVariant, { wasmMemory }),
);

const CALLER = `(() => {
  const { parse, stringify } = JSON;
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };
  return async (module, order) => {
    const { method, argument, has } = parse(order);
    const main = (await module).default;
    if (has) return stringify(has.filter((name) => typeof (name ? main?.[name] : main) === 'function'));
    return stringify(await (method ? main[method](argument) : main(argument))) ?? 'null';
  };
})()`;

/** A longer gap between two looks at the clock counts as this much, so a freeze of the process costs a script little. */
const LONGEST_STEP_MS = 50;

const SPARES = 2;

class Thrown extends Error {}

interface Engine {
  scope: Scope;
  context: QuickJSContext;
  caller: QuickJSHandle;
}

/** An engine that no script has touched. */
function newEngine(): Engine {
  const scope = new Scope();
  const runtime = scope.manage(quickjs.newRuntime({ maxStackSizeBytes: 256 * 1024 }));
  const context = scope.manage(runtime.newContext());
  const caller = scope.manage(context.unwrapResult(context.evalCode(CALLER, 'caller.js', { type: 'global' })));
  return { scope, context, caller };
}

/** They are made while no script waits. A turn's hooks follow each other closely, so one would not do. */
const spares: Engine[] = [];
let restocking: NodeJS.Timeout | undefined;

function restock(): void {
  while (spares.length < SPARES) spares.push(newEngine());
}

function run({ source, order, ms }: ScriptJob, { scope, context, caller }: Engine): string {
  const { runtime } = context;
  let [spent, last] = [0, performance.now()];
  const isOver = (): boolean => {
    const now = performance.now();
    [spent, last] = [spent + Math.min(now - last, LONGEST_STEP_MS), now];
    return spent > ms;
  };
  runtime.setInterruptHandler(isOver);
  const fail = (handle: QuickJSHandle): never => {
    const thrown = context.dump(scope.manage(handle));
    if (spent > ms) throw new Thrown(overrunOf(ms));
    const line = /script\.js:(\d+)/.exec(thrown?.stack ?? '')?.[1];
    const words = thrown?.message ? `${thrown.name}: ${thrown.message}` : `it threw ${JSON.stringify(thrown)}`;
    throw new Thrown(`${words.slice(0, 500)}${line ? ` at line ${line}` : ''}`);
  };
  const taken = (result: ReturnType<typeof context.evalCode>): QuickJSHandle =>
    result.error ? fail(result.error) : scope.manage(result.value);

  const module = taken(context.evalCode(source, 'script.js', { type: 'module' }));
  const promise = taken(
    context.callFunction(caller, context.undefined, module, scope.manage(context.newString(order))),
  );
  const { error } = runtime.executePendingJobs();
  if (error) fail(error);
  const state = context.getPromiseState(promise);
  if (state.type === 'pending') throw new Thrown('it waits for something that never comes');
  return state.type === 'rejected' ? fail(state.error) : context.getString(scope.manage(state.value));
}

function runScript(job: ScriptJob): Outcome {
  let outcome: Outcome = { fault: '', spoiled: true };
  clearTimeout(restocking);
  const engine = spares.pop() ?? newEngine();
  try {
    try {
      outcome = { value: run(job, engine) };
    } catch (error) {
      if (!(error instanceof Thrown)) throw error;
      outcome = { fault: error.message, spoiled: /memory|threw null|more than/.test(error.message) };
      if (outcome.spoiled) throw error;
    }
    engine.scope.dispose();
  } catch {
    outcome = { fault: ('fault' in outcome && outcome.fault) || 'it ran out of memory or stack', spoiled: true };
  }
  return outcome;
}

const say = (message: ThreadMessage): void => parentPort?.postMessage(message);

parentPort?.on('message', async (job: ScriptJob | FunctionJob) => {
  const work = 'source' in job ? undefined : (await import(`../../${job.module}`))[job.name];
  say('started');
  try {
    const outcome = 'source' in job ? runScript(job) : { value: work(...job.args) };
    say(outcome);
    if ('source' in job && 'value' in outcome) restocking = setTimeout(restock, 1);
  } catch (error) {
    say({ fault: String(error), spoiled: false });
  }
});
