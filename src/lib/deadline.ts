import { createContext, Script } from 'node:vm';
import { codeOf } from './errors.js';

const context = createContext({ work: undefined });
const call = new Script('work()');

/**
 * How often work is tried that overruns only because this process is held up: frozen, or on a starved machine.
 * That is not the work's fault.
 */
export const TRIES = 3;

/** Starts watching. The answer says whether the process has since run for less than half of `ms`. */
export function watchForHoldUp(ms: number): () => boolean {
  const before = process.cpuUsage();
  return () => {
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000 < ms / 2;
  };
}

/**
 * Runs synchronous work whose cost a stranger decides, such as a regular expression. Undefined if it ran out of time or
 * stack. The work may be begun again, so it must change nothing outside.
 */
export function inTime<T>(ms: number, work: () => T): T | undefined {
  for (let tries = 0; tries < TRIES; tries++) {
    const wasHeldUp = watchForHoldUp(ms);
    context.work = work;
    try {
      return call.runInContext(context, { timeout: ms });
    } catch (error) {
      if (error instanceof RangeError) break;
      if (codeOf(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error;
      if (!wasHeldUp()) break;
    } finally {
      context.work = undefined;
    }
  }
  return undefined;
}
