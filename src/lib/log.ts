import { type Logger, pino } from 'pino';
import { codeOf, messageOf, rootCause } from './errors.js';

export type Log = Logger;

/** JSON lines on standard error. An error is reduced to its cause: a wrapper's text may quote a query's values. */
export function createLog(level: string): Log {
  const err = (error: unknown): object => ({
    message: messageOf(error),
    code: codeOf(error),
    stack: (rootCause(error) as Error | undefined)?.stack,
  });
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, serializers: { err } },
    process.stderr,
  );
}

/** For a fault that repeats while something is down: one line in ten seconds. */
export function occasionally(log: Log, message: string): (error: unknown) => void {
  let last = 0;
  return (error) => {
    if (Date.now() - last < 10_000) return;
    last = Date.now();
    log.warn(`${message}: ${messageOf(error)}`);
  };
}
