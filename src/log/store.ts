import type pg from 'pg';
import { advance, canAdvance, fold } from '../core/fold.js';
import { BlobStore } from '../infra/blobs/blob-store.js';
import type { Bucket } from '../infra/blobs/s3.js';
import { Connections, type Db, dbOn, inTransaction, openPool, StandbyError } from '../infra/postgres/database.js';
import { isOutdated, SCHEMA_IS_KNOWN } from '../infra/postgres/migrate.js';
import type { Routine } from '../lib/time.js';
import { every, withinRunningTime } from '../lib/time.js';
import { Actions } from './actions.js';
import { Admission } from './admission.js';
import { type Appended, appendAll, type Commit, type EncodedWrite, encodeWrite, type Write } from './append.js';
import { appendDeltas, isLoneDelta } from './append-deltas.js';
import { BlobOwners } from './blob-owners.js';
import { Delegations } from './delegations.js';
import { Events } from './events.js';
import { GroupCommit } from './group-commit.js';
import { Leases } from './leases.js';
import { Runs } from './runs.js';
import { Sessions } from './sessions.js';
import { type Folded, SNAPSHOT_EVENTS, Snapshots } from './snapshots.js';
import { Storage, type Stored } from './storage.js';
import { Installation, Tenants } from './tenants.js';
import { Ledger } from './usage.js';

/** The log's tables, on the pool or within one transaction. */
export abstract class Tables {
  readonly installation: Installation;
  readonly tenants: Tenants;

  readonly sessions: Sessions;
  readonly runs: Runs;
  readonly actions: Actions;

  readonly delegations: Delegations;
  readonly admission: Admission;

  readonly snapshots: Snapshots;
  readonly ledger: Ledger;
  readonly events: Events;
  readonly blobOwners: BlobOwners;

  /** `db` is for the features' own tables. */
  constructor(readonly db: Db) {
    this.installation = new Installation(db);
    this.tenants = new Tenants(db);
    this.sessions = new Sessions(db);
    this.runs = new Runs(db);
    this.actions = new Actions(db);
    this.delegations = new Delegations(db);
    this.admission = new Admission(db);
    this.snapshots = new Snapshots(db);
    this.ledger = new Ledger(db);
    this.events = new Events(db);
    this.blobOwners = new BlobOwners(db);
  }

  /** The state as of an event: from `known`, or else from the snapshot, and then only what came after. */
  async foldTo(tenant: string, session: string, through: number, known?: Folded): Promise<Folded> {
    const snapshot = known || through < SNAPSHOT_EVENTS ? undefined : await this.snapshots.get(session, through);
    const base =
      known ?? (snapshot && { state: snapshot.state, cursor: snapshot.seq, size: snapshot.size, unsaved: 0 });
    const news = await this.events.toFold(tenant, session, base?.cursor ?? 0, through);
    const isWhole = !base || !canAdvance(news);
    const events = base && isWhole ? await this.events.toFold(tenant, session, 0, through) : news;
    const from = isWhole ? { size: 1, unsaved: 0 } : base;
    return {
      state: isWhole ? fold(events) : advance(base.state, events),
      cursor: through,
      size: events.reduce((sum, event) => sum + JSON.stringify(event.data).length, from.size),
      unsaved: from.unsaved + events.length,
    };
  }

  /** The one way into the log. In a transaction, the session must have been locked or made in it. */
  abstract append(tenant: string, write: Write): Promise<Appended>;
}

export class Transaction extends Tables {
  /** Called once it has committed. */
  readonly afterCommit: (() => void)[] = [];

  constructor(
    client: pg.PoolClient,
    private readonly options: StoreOptions,
  ) {
    super(dbOn(client));
  }

  async append(tenant: string, write: Write): Promise<Appended> {
    const encoded = encodeWrite(tenant, write);
    const result = (await appendAll(this.db.$client, [encoded]))[0] as Appended;
    if (result.outcome === 'ok') this.afterCommit.push(() => announce(this.options, encoded, result));
    else if (!write.lease) throw new Error(`an append under the session's lock came out as ${result.outcome}`);
    return result;
  }
}

function announce(
  { onCommit, onWork }: StoreOptions,
  { tenant, session, wake, claimMs }: EncodedWrite,
  result: Appended,
): void {
  onCommit({ tenant, session, lastSeq: result.lastSeq, events: result.events });
  if (wake === true && !claimMs) onWork?.(session);
}

export interface StoreOptions {
  url: string;
  leaseMs: number;
  bucket?: Bucket;
  /** What the features keep, besides sessions and blobs. */
  stored?: Stored[];
  /** Told of events once they are committed, and never before. */
  onCommit(commit: Commit): void;
  /** Told of a session that a commit has given work. */
  onWork?(session: string): void;
  onAppended?(seconds: number): void;
  /** The database has restarted or failed over, so what is remembered of a log may no longer be in it. */
  onNewServer?(): void;
}

const PING_MS = 2000;
const SHORTEST_SILENCE_MS = 2000;

export class Store extends Tables {
  readonly blobs: BlobStore;
  readonly storage: Storage;

  readonly leases: Leases;
  private readonly log: GroupCommit;
  /** On a connection of its own, so that no decision waits behind a tick of all streams. */
  private readonly deltas: GroupCommit;
  private readonly pools: [all: pg.Pool, appends: pg.Pool, renewals: pg.Pool, deltas: pg.Pool];

  constructor(
    private readonly options: StoreOptions,
    readonly connections: Connections = new Connections(options.onNewServer),
    private readonly pool: pg.Pool = openPool(options.url, { size: 10, leaseMs: options.leaseMs, connections }),
  ) {
    super(dbOn(pool));
    const single = (): pg.Pool => openPool(options.url, { size: 1, leaseMs: options.leaseMs, connections });
    const [appends, renewals, deltas] = [single(), single(), single()];
    this.pools = [pool, appends, renewals, deltas];
    this.log = new GroupCommit(appends, appendAll);
    this.deltas = new GroupCommit(deltas, appendDeltas);
    this.leases = new Leases(pool, renewals, options.leaseMs);

    this.storage = new Storage(this, options.stored);
    this.blobs = new BlobStore(pool, this.storage, options.bucket);
  }

  async append(tenant: string, write: Write, at?: string): Promise<Appended> {
    const encoded = encodeWrite(tenant, write, at);
    if (!isLoneDelta(write)) return (await this.appendTogether(encoded))[0];
    const began = performance.now();
    return this.noted(encoded, await this.deltas.append(encoded), began);
  }

  /** In one statement, unless a batch ends between them. `next` has a `guess`, which is checked. If it fails, `write` stands. */
  async appendTogether(write: EncodedWrite, next?: EncodedWrite): Promise<[Appended, next?: Appended]> {
    const began = performance.now();
    const [result, nextResult] = write.row
      ? ((await appendAll(this.pool, next ? [write, next] : [write])) as [Appended, Appended?])
      : await Promise.all([this.log.append(write), next && this.log.append(next).catch(() => undefined)]);
    this.noted(write, result, began);
    // By then the request that brought the first follows the session, and need not read these from the database.
    if (next && nextResult?.outcome === 'ok') setImmediate(announce, this.options, next, nextResult);
    return [result, nextResult];
  }

  private noted(write: EncodedWrite, result: Appended, began: number): Appended {
    this.options.onAppended?.((performance.now() - began) / 1000);
    if (result.outcome === 'ok') announce(this.options, write, result);
    return result;
  }

  /** A worker's append, in one transaction with work that must happen if and only if it does. */
  appendWith(tenant: string, write: Write, work: (tx: Transaction) => Promise<unknown>): Promise<Appended> {
    return this.transaction(async (tx) => {
      await tx.sessions.lock(tenant, write.session);
      const result = await tx.append(tenant, write);
      if (result.outcome === 'ok') await work(tx);
      return result;
    });
  }

  /** The work must use nothing of the store but `tx`: waiting for a second connection can deadlock the pool. */
  async transaction<T>(work: (tx: Transaction) => Promise<T>): Promise<T> {
    const [result, { afterCommit }] = await inTransaction(this.pool, async (client) => {
      const tx = new Transaction(client, this.options);
      return [await work(tx), tx] as const;
    });
    for (const call of afterCommit) call();
    return result;
  }

  /** It asks on the connection for renewals, on which no burst of requests can delay it. */
  async ping(ms: number = PING_MS): Promise<'ok' | 'unreachable' | 'read_only' | 'newer'> {
    const asking = this.pools[2].query(
      `select ${SCHEMA_IS_KNOWN}, current_setting('transaction_read_only') as read_only`,
    );
    try {
      if (!(await withinRunningTime(ms, asking))) return 'unreachable';
      return (await asking).rows[0].read_only === 'on' ? 'read_only' : 'ok';
    } catch (error) {
      if (error instanceof StandbyError) return 'read_only';
      return isOutdated(error) ? 'newer' : 'unreachable';
    }
  }

  /** Drops all connections while the database is silent or read-only. Requests then fail at once, and new connections find the new primary. */
  watch(onDrop: (reason: unknown) => void): Routine {
    const { leaseMs } = this.options;
    const silenceMs = Math.max(leaseMs * 0.4, SHORTEST_SILENCE_MS);
    // The ping speaks only for connections that are no older than its own: a failover may have come between them.
    this.pools[2].on('connect', () => this.connections.dropIfSilentFor(silenceMs));
    const look = async (): Promise<void> => {
      const state = await this.ping(silenceMs);
      if (state === 'ok' || state === 'newer') return;
      onDrop(`it is ${state}`);
      this.connections.dropAll();
    };
    return every(leaseMs / 4, look, onDrop);
  }

  async close(): Promise<void> {
    this.log.close();
    this.deltas.close();
    await Promise.all(this.pools.map((pool) => pool.end()));
  }
}
