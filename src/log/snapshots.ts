import { and, eq, lte, sql } from 'drizzle-orm';
import { EMPTY, type SessionState } from '../core/state.js';
import type { Db } from '../infra/postgres/database.js';
import { BUILD } from '../lib/host.js';
import { snapshots } from './tables.js';

/** Fewer events than this are quicker to fold than to save. */
export const SNAPSHOT_EVENTS = 200;

/** A session's state as of some event. */
export interface Folded {
  state: SessionState;
  /** The last seq seen, which is past the state's when the log ends in deltas. */
  cursor: number;
  /** Roughly, in bytes. */
  size: number;
  /** Events folded since the last snapshot. */
  unsaved: number;
}

export const UNFOLDED: Folded = { state: EMPTY, cursor: 0, size: 1, unsaved: 0 };

export class Snapshots {
  constructor(private readonly db: Db) {}

  /** The state as of some event up to that one. The caller must have found the session to be its tenant's. */
  async get(session: string, through: number): Promise<{ seq: number; state: SessionState; size: number } | undefined> {
    const [row] = await this.db
      .select()
      .from(snapshots)
      .where(and(eq(snapshots.session_id, session), eq(snapshots.build, BUILD), lte(snapshots.seq, through)));
    return row && { seq: row.seq, state: JSON.parse(row.state), size: row.state.length };
  }

  /** Returns its size. It is not stored if a failover has cut the log short of it. */
  async put(session: string, seq: number, state: SessionState): Promise<number> {
    const text = JSON.stringify(state);
    await this.db.execute(sql`insert into snapshots (session_id, seq, build, state)
      select id, ${seq}, ${BUILD}, ${text} from sessions where id = ${session} and last_seq >= ${seq}
      on conflict (session_id) do update set seq = excluded.seq, build = excluded.build, state = excluded.state`);
    return text.length;
  }
}
