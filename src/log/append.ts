import { getTableName } from 'drizzle-orm';
import type { PgTable } from 'drizzle-orm/pg-core';
import type pg from 'pg';
import { KNOWN_SCHEMA } from '../infra/postgres/migrate.js';
import type { JsonObject } from '../lib/json.js';
import { blobsNamedBy, type Draft, EVENT_VERSION, isDelta, isProgress } from '../protocol/events.js';
import type { Lease } from './leases.js';
import { chargeOf, labelsOf, previewOf, runChangeOf } from './projection.js';
import { eventBytes, type StoredEvent } from './stored-event.js';
import { profileOf } from './tenants.js';

export interface Write {
  session: string;
  events: Draft[];
  /** The blobs that these events' checkpoints are the first to need. */
  blobs?: string[];
  /** From a worker: it must still hold this epoch. `write` counts its writes, from 1. */
  lease?: { epoch: number; write: number; ms: number };
  /** Only if this is still the last seq. */
  expect?: number;
  /** Only if this is still the session's current run, as `currentRunTag` gives it. */
  expectRun?: string;
  /** Only if this idempotency key is new. It is then stored with the result `SESSION RUN SEQ` of the input among the events. */
  once?: { key: string; fingerprint: string };
  /** Mark the session as having work, and tell the workers. With `silently`, they find it at their next sweep. */
  wake?: boolean | 'silently';
  /** With `wake`: take the lease for this long as well, if it is free and its last holder let go in good order. */
  claimMs?: number;
  /** With `lease`: only if the write before it in this statement has claimed that lease, and the writer was right about these. */
  guess?: { profile: string; timeline?: number };
  /** With `lease` and `expect`: let go as well, until the next input. */
  release?: boolean;
  /** A row to insert if the write goes in. Such a write is a statement of its own, and does not wait for a locked session. */
  row?: Row;
  /** The model in use, for the ledger. */
  model?: string | null;
  /** The metadata of the run in progress and of its session, for the ledger. */
  metadata?: (JsonObject | undefined)[];
}

export interface Row {
  table: PgTable;
  values: object;
}

export interface Appended {
  /**
   * `repeated`: this very write was committed before. `behind`: the log is past `expect`, or `expectRun` no longer holds.
   * `known`: the idempotency key has been used. `fenced`: the lease is another's, or the database lacks what the worker wrote.
   */
  outcome: 'ok' | 'repeated' | 'behind' | 'known' | 'fenced' | 'missing' | 'locked';
  /** For `known`. */
  earlier?: { fingerprint: string; result: string };
  lastSeq: number;
  events: StoredEvent[];
  /** What `claimMs` got. */
  lease?: Lease;
}

export interface Commit {
  tenant: string;
  session: string;
  lastSeq: number;
  events: StoredEvent[];
}

/** A write with its payloads as text, made once however often it has to wait for a lock. */
export interface EncodedWrite extends Write {
  tenant: string;
  at: string;
  payloads: string[];
}

export function encodeWrite(tenant: string, write: Write, at: string = new Date().toISOString()): EncodedWrite {
  return { ...write, tenant, at, payloads: write.events.map((event) => JSON.stringify(event.data)) };
}

/** One statement, and so one commit, for any number of writes. See `append_events` in migrations/current/functions.sql. */
export async function appendAll(client: pg.Pool | pg.PoolClient, writes: EncodedWrite[]): Promise<Appended[]> {
  const headers = writes.map(
    ({
      tenant,
      session,
      events,
      payloads,
      blobs,
      lease,
      expect,
      expectRun,
      once,
      wake,
      claimMs,
      guess,
      release,
      at,
      model,
      metadata,
    }) => ({
      tenant,
      session,
      count: events.length,
      bytes: payloads.reduce((sum, data) => sum + eventBytes(data), 0),
      expect,
      expect_run: expectRun,
      ...once,
      wake: Boolean(wake),
      claim_ms: claimMs,
      ...guess,
      release,
      at,
      ...lease,
      preview: JSON.stringify(previewOf(events)),
      progress: events.some((event) => isProgress(event.type)) || undefined,
      runs: unlessEmpty(events.flatMap((event, i) => runChangeOf(event, i + 1, at, model))),
      charges: unlessEmpty(events.flatMap((event) => chargeOf(event, model))),
      labels: events.every(({ type }) => isDelta(type)) ? undefined : labelsOf(...(metadata ?? [])),
      blobs: unlessEmpty([...(blobs ?? []), ...events.flatMap(blobsNamedBy)]),
    }),
  );
  // JSON text holds no raw line break or tab, so one string carries all rows without a second round of escaping.
  const lines = writes.flatMap((write, w) =>
    write.events.map(({ type, run_id }, i) => {
      return `${w + 1}\t${i + 1}\t${type}\t${run_id ?? ''}\t${isDelta(type)}\t${write.payloads[i]}`;
    }),
  );
  const { rows } = await client.query<{
    outcome: Appended['outcome'];
    head: number;
    claimed: number | null;
    detail: string;
  }>(statementOf([JSON.stringify(headers), lines.join('\n'), EVENT_VERSION, KNOWN_SCHEMA], writes[0]?.row));
  return writes.map((write, w) => {
    const { tenant, session } = write;
    const { outcome = 'missing', head = 0, claimed: epoch, detail } = rows[w] ?? {};

    const lease = epoch
      ? { tenant, session, epoch, lastSeq: head, crashed: false, crashes: 0, profile: profileOf(detail) }
      : undefined;
    return {
      outcome,
      lastSeq: head,
      events: outcome === 'ok' ? storedEvents(write, head) : [],
      lease,
      earlier: outcome === 'known' ? JSON.parse(detail ?? '') : undefined,
    };
  });
}

function statementOf(values: unknown[], row?: Row): pg.QueryConfig {
  const text = 'select * from append_events($1, $2, $3, $4)';
  if (!row) return { name: 'append_events', text, values };
  const table = getTableName(row.table);
  const insert = `insert into ${table} select r.* from (select * from appended limit 1) a, json_populate_record(null::${table}, $5) r where a.outcome = 'ok'`;
  return {
    name: `append_events with ${table}`,
    text: `with appended as (${text}), inserted as (${insert}) select * from appended`,
    values: [...values, JSON.stringify(row.values)],
  };
}

/** The events of a write that brought its log to `head`. */
export function storedEvents({ events, payloads, at }: EncodedWrite, head: number): StoredEvent[] {
  return events.map(({ type, run_id }, i) => ({
    seq: head - events.length + i + 1,
    type,
    run_id,
    at,
    data: payloads[i] ?? '{}',
  }));
}

function unlessEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}
