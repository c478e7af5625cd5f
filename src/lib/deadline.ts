import { createContext, Script } from 'node:vm';
import { codeOf } from './errors.js';

const context = createContext({ work: undefined });
const call = new Script('work()');

/** Runs synchronous work whose cost a stranger decides, such as a regular expression. Undefined if it ran out of time or stack. */
export function inTime<T>(ms: number, work: () => T): T | undefined {
  context.work = work;
  try {
    return call.runInContext(context, { timeout: ms });
  } catch (error) {
    if (codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT' || error instanceof RangeError) return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}
