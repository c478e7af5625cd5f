import { bigserial, doublePrecision, index, integer, pgTable, primaryKey, text, timestamp } from 'drizzle-orm/pg-core';
import { sessions } from '../../log/tables.js';

/** For each limit on requests, the time by which those so far would all have been allowed at an even pace. */
export const paces = pgTable('paces', {
  key: text().primaryKey(),
  caught_up_at: timestamp({ withTimezone: true }).notNull(),
});

/** The most that each model call in flight may cost, where a monthly limit applies. */
export const reservations = pgTable(
  'reservations',
  {
    session_id: text()
      .notNull()
      .references(() => sessions.id, { onDelete: 'cascade' }),
    step: integer().notNull(),
    tenant_id: text().notNull(),
    run_id: text().notNull(),
    /** The session's last event before the call. */
    seq: integer().notNull(),
    usd: doublePrecision().notNull(),
    position: bigserial({ mode: 'number' }).notNull(),
  },
  (t) => [primaryKey({ columns: [t.session_id, t.step] }), index('reservations_by_tenant').on(t.tenant_id)],
);
