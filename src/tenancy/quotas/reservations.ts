// The ledger learns a call's cost only at its end. Until then the most that it may cost is set aside here.

import { sql } from 'drizzle-orm';
import { rowsOf } from '../../infra/postgres/database.js';
import type { PlannedCall } from '../../platform/runtime-ports.js';
import type { Services } from '../../platform/services.js';
import type { TenantLimits } from '../../protocol/tenants.js';
import { spentLimit } from './quotas.js';

/** As a condition on `reservations r` and its session `s`. The event that ends a call commits along with its cost. */
const IS_OVER = sql.raw(`(s.lease_until is null or exists (
  select from events e where e.session_id = r.session_id and e.seq > r.seq and not e.delta and e.run_id = r.run_id
    and e.type in ('message_end', 'message_discarded', 'agent_end')))`);

/**
 * False, with nothing set aside, if the calls before this one may use up a monthly limit. A call waits only for calls
 * that have been let through, and those wait for nothing here, so no two can wait for each other.
 */
export async function reserveCost(services: Services, call: PlannedCall, limits: TenantLimits): Promise<boolean> {
  const { db } = services.store;
  const { tenant, user, session, step, run, seq, usd } = call;
  // Under the lock, `position` is the order of commits, so a call sees all that are before it.
  // The lock is not held while the disk is waited for.
  await db.execute(sql`
    with mine as materialized (select id from sessions where id = ${session} for key share),
    locked as materialized (
      select id, set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(hashtextextended(${`reservations ${tenant}`}, 0))
      from mine)
    insert into reservations (session_id, step, tenant_id, run_id, seq, usd)
    select id, ${step}, ${tenant}, ${run}, ${seq}, ${usd} from locked
    on conflict (session_id, step) do update
    set run_id = excluded.run_id, seq = excluded.seq, usd = excluded.usd, position = excluded.position`);
  // These are read before the ledger, so a call that ends in between is counted twice and never missed.
  const [reserved] = await rowsOf<{ tenant: number; user: number }>(
    db,
    sql`with swept as (
        delete from reservations where (session_id, step) in (
          select r.session_id, r.step from reservations r join sessions s on s.id = r.session_id
          where r.tenant_id = ${tenant} and ${IS_OVER} for update of r skip locked))
      select coalesce(sum(r.usd), 0) as tenant,
        coalesce(sum(r.usd) filter (where s.replay_of is null and s."user" = (select "user" from sessions where id = ${session})), 0) as user
      from reservations r join sessions s on s.id = r.session_id
      where r.tenant_id = ${tenant} and not ${IS_OVER}
        and r.position < (select position from reservations where session_id = ${session} and step = ${step})`,
  );
  if (!(await spentLimit(services, tenant, user, limits, reserved))) return true;
  await db.execute(sql`delete from reservations where session_id = ${session} and step = ${step}`);
  return false;
}
