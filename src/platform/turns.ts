// Costly reads of one tenant take turns, so that many at once take no more from its neighbours than one does.

import { Serial } from '../lib/time.js';
import { ApiError } from '../protocol/errors.js';
import { type Context, perService } from './services.js';

type InTurn = <T>(context: Context, read: () => Promise<T>) => Promise<T>;

function queueForEachTenant(what: string, most: number): InTurn {
  const queues = perService(() => new Map<string, { turns: Serial; length: number }>());
  return async (context, read) => {
    const queue = queues(context).get(context.tenant) ?? { turns: new Serial(), length: 0 };
    if (queue.length >= most)
      throw new ApiError('rate_limited', `This tenant has ${most} ${what} waiting, which is its limit.`, null, 1);
    queues(context).set(context.tenant, queue);
    queue.length++;
    return queue.turns.run(read).finally(() => {
      if (--queue.length === 0) queues(context).delete(context.tenant);
    });
  };
}

/** For reads of whole logs, which take memory. */
export const readingInTurn: InTurn = queueForEachTenant('reads of logs', 10_000);

/** For searches and sums over all of a tenant's history, which hold a connection to the database. */
export const scanningInTurn: InTurn = queueForEachTenant('searches and reports', 100);
