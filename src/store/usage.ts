import { type SQL, sql } from 'drizzle-orm';
import type { Usage } from '../protocol/common.js';
import type { Db } from './database.js';
import { usage } from './schema.js';

/** What a session, or one run of it, has spent with its subagents, as a column. */
export function usageOf(session: SQL, run?: SQL): SQL<Usage> {
  return sql<Usage>`(select json_build_object(
    'input_tokens', coalesce(sum(u.input_tokens), 0),
    'output_tokens', coalesce(sum(u.output_tokens), 0),
    'cached_input_tokens', coalesce(sum(u.cached_input_tokens), 0),
    'cache_write_tokens', coalesce(sum(u.cache_write_tokens), 0),
    'cost_usd', coalesce(sum(u.cost_usd), 0)) from (
      select * from usage where usage.session_id = ${session} ${run && sql`and usage.run_id = ${run}`}
      union all
      select * from usage where usage.lineage @> array[${session} ${run && sql`|| '/' || ${run}`}]) u)`;
}

export class Ledger {
  constructor(private readonly db: Db) {}

  /** For a model call outside any session. Those within one are entered along with their events. */
  async enter(tenant: string, model: string, spent: Usage, user?: string): Promise<void> {
    await this.db
      .insert(usage)
      .values({ ...spent, cost_usd: `${spent.cost_usd}`, at: new Date(), tenant_id: tenant, model, user });
  }
}
