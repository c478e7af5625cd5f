import { LRUCache } from 'lru-cache';
import type { Context, Services } from '../../platform/services.js';
import { perService } from '../../platform/services.js';
import { ApiError } from '../../protocol/errors.js';
import { limitForUser, type TenantLimits } from '../../protocol/tenants.js';

const DEFAULT_QUEUED_RUNS = 20_000;
/** A ledger row may be committed this long after its time, by a worker that waited for the database. */
const SETTLED_MS = 15 * 60_000;

/** What had been spent in the month up to some time, which no longer changes. Only the rest is summed each time. */
const settledCosts = perService(
  () => new LRUCache<string, { from: number; to: Date; cost: number }>({ max: 50_000, ttl: SETTLED_MS / 3 }),
);
const openRuns = perService(() => new LRUCache<string, { count: number }>({ max: 10_000, ttl: 1000 }));

/** Why the tenant may start no run now, in that session or in a new one for that user. */
export async function refusalOfRun(
  context: Context,
  target: { session: string } | { user: string | null },
): Promise<ApiError | undefined> {
  const {
    store,
    tenant,
    principal: { limits = {} },
  } = context;
  const userOf = async (): Promise<string | null> =>
    'user' in target ? target.user : store.sessions.userOf(tenant, target.session);
  const user = typeof limits.user_monthly_cost_usd === 'number' ? await userOf() : null;
  const spent = await spentLimit(context, tenant, user, limits);
  if (spent) return new ApiError('quota_exceeded', spent);

  const most = limits.queued_runs ?? DEFAULT_QUEUED_RUNS;
  const mostOfUser = limitForUser(limits.user_queued_runs, most) ?? most;
  // Counted anew each second, and before a refusal. In between, this node's own are added.
  let open = openRuns(context).get(tenant);
  if (!open || open.count >= most) {
    open = { count: await store.runs.countOpen(tenant) };
    openRuns(context).set(tenant, open);
  }
  const before = open.count++;
  if (before >= most) return tooManyRuns('This tenant', most);
  // No user has more than the tenant, so usually nobody's need be counted.
  const whose = before < mostOfUser ? null : (user ?? (await userOf()));
  if (whose === null || (await store.runs.countOpen(tenant, whose)) < mostOfUser) return undefined;
  open.count--;
  return tooManyRuns("The session's user", mostOfUser);
}

function tooManyRuns(who: string, most: number): ApiError {
  const message = `${who} has ${most} runs that have not ended, which is the limit. Wait for some, or cancel them.`;
  return new ApiError('rate_limited', message, null, 1);
}

/** Which limit on cost has been reached this month, in words, if any has. `reserved` counts as spent. */
export async function spentLimit(
  services: Services,
  tenant: string,
  user: string | null,
  limits: TenantLimits,
  reserved: { tenant: number; user: number } = { tenant: 0, user: 0 },
): Promise<string | undefined> {
  const { monthly_cost_usd: ofTenant, user_monthly_cost_usd: ofUser } = limits;
  if (typeof ofTenant === 'number' && (await monthlyCost(services, tenant)) + reserved.tenant >= ofTenant)
    return `This tenant has spent its $${ofTenant} for the month.`;
  if (typeof ofUser === 'number' && user && (await monthlyCost(services, tenant, user)) + reserved.user >= ofUser)
    return `The session's user has spent their $${ofUser} for the month.`;
  return undefined;
}

async function monthlyCost(services: Services, tenant: string, user?: string): Promise<number> {
  const { ledger } = services.store;
  const now = new Date();
  const from = Date.UTC(now.getUTCFullYear(), now.getUTCMonth());
  const key = JSON.stringify([tenant, user]);
  let known = settledCosts(services).get(key);
  if (known?.from !== from) {
    const to = new Date(Math.max(from, +now - SETTLED_MS));
    known = { from, to, cost: await ledger.cost(tenant, user, new Date(from), to) };
    settledCosts(services).set(key, known);
  }
  return known.cost + (await ledger.cost(tenant, user, known.to));
}
