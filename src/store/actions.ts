import { and, desc, eq, lt, type SQL, sql } from 'drizzle-orm';
import type { Action } from '../protocol/actions.js';
import { type Page, type PageQuery, pageOf } from '../protocol/common.js';
import type { Db } from './database.js';
import { actions, events } from './schema.js';

/** A subagent's actions show on its parent. */
const isNotRelayed = sql`not exists (select from delegations d where d.session_id = actions.session_id)`;

export class Actions {
  constructor(private readonly db: Db) {}

  async inbox(tenant: string, { limit, cursor }: PageQuery): Promise<Page<Action>> {
    const after = cursor === undefined ? undefined : lt(actions.call_id, cursor);
    const found = await this.select(
      and(eq(actions.tenant_id, tenant), eq(actions.open, true), isNotRelayed, after),
      limit + 1,
    );
    return pageOf(
      found.map(({ action }) => action),
      limit,
      (action) => action.call_id,
    );
  }

  async openIn(tenant: string, session: string): Promise<Action[]> {
    const found = await this.select(
      and(eq(actions.tenant_id, tenant), eq(actions.session_id, session), eq(actions.open, true)),
      10_000,
    );
    return found.map(({ action }) => action).reverse();
  }

  /** What has been asked about one call: an approval, a client's result, or both. */
  ofCall(tenant: string, session: string, call: string): Promise<{ action: Action; open: boolean }[]> {
    return this.select(
      and(eq(actions.tenant_id, tenant), eq(actions.session_id, session), eq(actions.call_id, call)),
      2,
    );
  }

  private async select(condition: SQL | undefined, limit: number): Promise<{ action: Action; open: boolean }[]> {
    const rows = await this.db
      .select({
        session_id: actions.session_id,
        run_id: actions.run_id,
        open: actions.open,
        at: events.at,
        data: events.data,
      })
      .from(actions)
      .innerJoin(events, and(eq(events.session_id, actions.session_id), eq(events.seq, actions.seq)))
      .where(condition)
      .orderBy(desc(actions.call_id))
      .limit(limit);
    return rows.map(({ open, at, data, ...ids }) => ({
      open,
      action: { ...JSON.parse(data), ...ids, created_at: at.toISOString() },
    }));
  }
}
