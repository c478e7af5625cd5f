// QuickJS, for one script at a time. A script gets JSON and gives JSON, and has no more of the host.

import { getRandomValues } from 'node:crypto';
import release from '@jitl/quickjs-wasmfile-release-sync';
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSHandle,
  type QuickJSSyncVariant,
} from 'quickjs-emscripten-core';
import { type Outcome, overrunOf, SCRIPT_MEMORY_MB, type ScriptJob } from './job.js';

declare const WebAssembly: { Memory: new (pages: { initial: number; maximum: number }) => { buffer: ArrayBuffer } };

const PAGE = 65_536;

/** A longer gap between two looks at the clock counts as this much, so a freeze of the process costs a script little. */
const LONGEST_STEP_MS = 50;

/** Gives the function that calls a script. QuickJS's own `Math.random` would repeat after each reset, so xorshift128 takes its place. */
const START = `(() => {
  const { parse, stringify } = JSON;
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };
  return (seed) => {
    let [a, b, c, d] = parse(seed);
    const next = () => {
      const t = a ^ (a << 11);
      a = b, b = c, c = d;
      return (d ^= (d >>> 19) ^ t ^ (t >>> 8));
    };
    Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
    return async (module, order) => {
      const { method, argument, has } = parse(order);
      const main = (await module).default;
      if (has) return stringify(has.filter((name) => typeof (name ? main?.[name] : main) === 'function'));
      return stringify(await (method ? main[method](argument) : main(argument))) ?? 'null';
    };
  };
})()`;

class Thrown extends Error {}

// QuickJS's own memory limit does not hold, so the memory itself is capped.
const memory = new WebAssembly.Memory({ initial: 256, maximum: SCRIPT_MEMORY_MB * 16 });
const quickjs = await newQuickJSWASMModuleFromVariant(
  newVariant(release as unknown as QuickJSSyncVariant, { wasmMemory: memory as never }),
);
let isOver = (): boolean => false;
const runtime = quickjs.newRuntime({ maxStackSizeBytes: 256 * 1024, interruptHandler: () => isOver() });
const context = runtime.newContext();
const start = context.unwrapResult(context.evalCode(START, 'caller.js', { type: 'global' }));

/**
 * The engine before any script. Writing this back is a clean slate for far less than a new engine, and frees every handle.
 * The pages of zeros are unused stack and heap. That depends on QuickJS's build, so package.json names its exact version.
 */
const cleanPages = pagesInUse();

function pagesInUse(): { at: number; bytes: Buffer }[] {
  const zeros = Buffer.alloc(PAGE);
  return Array.from({ length: memory.buffer.byteLength / PAGE }, (_, i) => i * PAGE).flatMap((at) => {
    const page = Buffer.from(memory.buffer, at, PAGE);
    return page.equals(zeros) ? [] : { at, bytes: Buffer.from(page) };
  });
}

function run({ source, order, ms }: ScriptJob): string {
  for (const { at, bytes } of cleanPages) new Uint8Array(memory.buffer).set(bytes, at);
  let [spent, last] = [0, performance.now()];
  isOver = () => {
    const now = performance.now();
    [spent, last] = [spent + Math.min(now - last, LONGEST_STEP_MS), now];
    return spent > ms;
  };
  const fail = (handle: QuickJSHandle): never => {
    const thrown = context.dump(handle);
    if (spent > ms) throw new Thrown(overrunOf(ms));
    const line = /script\.js:(\d+)/.exec(thrown?.stack ?? '')?.[1];
    const words = thrown?.message ? `${thrown.name}: ${thrown.message}` : `it threw ${JSON.stringify(thrown)}`;
    throw new Thrown(`${words.slice(0, 500)}${line ? ` at line ${line}` : ''}`);
  };
  const taken = (result: ReturnType<typeof context.evalCode>): QuickJSHandle =>
    result.error ? fail(result.error) : result.value;

  const seed = context.newString(`[${getRandomValues(new Int32Array(4))}]`);
  const caller = taken(context.callFunction(start, context.undefined, seed));
  const module = taken(context.evalCode(source, 'script.js', { type: 'module' }));
  const promise = taken(context.callFunction(caller, context.undefined, module, context.newString(order)));
  const { error } = runtime.executePendingJobs();
  if (error) fail(error);
  const state = context.getPromiseState(promise);
  if (state.type === 'pending') throw new Thrown('it waits for something that never comes');
  return state.type === 'rejected' ? fail(state.error) : context.getString(state.value);
}

export function runScript(job: ScriptJob): Outcome {
  try {
    return { value: run(job) };
  } catch (error) {
    if (!(error instanceof Thrown)) return { fault: 'it ran out of memory or stack', spoiled: true };
    return { fault: error.message, spoiled: /memory|threw null|more than/.test(error.message) };
  }
}
