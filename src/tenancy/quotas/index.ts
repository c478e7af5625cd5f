import { lt, sql } from 'drizzle-orm';
import type { Feature } from '../../platform/feature.js';
import { spentLimit } from './quotas.js';
import { reserveCost } from './reservations.js';
import { paces } from './tables.js';

/** A tenant's limits on requests, runs and cost. */
export const feature: Feature = {
  ports: (services) => ({
    spentLimit: (...whose) => spentLimit(services, ...whose),
    reserveCost: (call, limits) => reserveCost(services, call, limits),
  }),
  maintenance: [
    { every: 'minute', run: ({ store }) => store.db.delete(paces).where(lt(paces.caught_up_at, sql`now()`)) },
  ],
};
