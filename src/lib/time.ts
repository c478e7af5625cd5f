import { setImmediate as nextTurn, setTimeout as timer } from 'node:timers/promises';

/** Waits, but no longer than until the signal aborts. Never rejects. */
export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  await timer(ms, undefined, { signal }).catch(() => {});
}

/** Whether the promise was fulfilled within that time. Its rejection is passed on. */
export async function within(ms: number, promise: Promise<unknown>): Promise<boolean> {
  let timeout: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    timeout = setTimeout(resolve, ms, false);
  });
  try {
    return await Promise.race([promise.then(() => true), late]);
  } finally {
    clearTimeout(timeout);
  }
}

export interface Routine {
  /** Resolves once the round in progress has ended. */
  stop(): Promise<void>;
}

/** Runs the task now and then after each pause, never twice at once. */
export function every(ms: number, task: () => Promise<unknown>, onError: (error: unknown) => void): Routine {
  const stopped = new AbortController();
  const loop = (async () => {
    while (!stopped.signal.aborted) {
      await task().catch(onError);
      await sleep(ms, stopped.signal);
    }
  })();
  return {
    stop() {
      stopped.abort();
      return loop;
    },
  };
}

/** Shares the event loop during long synchronous work: `if (pace.due) await pace.rest()`. */
export class Pace {
  private since = performance.now();

  get due(): boolean {
    return performance.now() - this.since > 5;
  }

  async rest(): Promise<void> {
    await nextTurn();
    this.since = performance.now();
  }
}

/** Runs tasks one after another. A task's failure is its caller's alone. */
export class Serial {
  private last: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.last.then(task);
    this.last = result.catch(() => {});
    return result;
  }
}
