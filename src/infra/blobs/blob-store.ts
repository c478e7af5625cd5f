import { promisify } from 'node:util';
import { gunzip, gzip, gzipSync } from 'node:zlib';
import { gzipSync as frameAsGzip } from 'fflate';
import { LRUCache } from 'lru-cache';
import type pg from 'pg';
import type { Blobs } from '../../core/ports/blobs.js';
import { standalone } from '../../lib/bytes.js';
import { KIB, MIB } from '../../protocol/limits.js';
import { inTransaction } from '../postgres/database.js';
import { SCHEMA_IS_KNOWN } from '../postgres/migrate.js';
import { BlobRows } from './blob-rows.js';
import type { Bucket } from './s3.js';

const CACHE_BYTES = 64 * MIB;
/** With the default sizes, setting up zlib's tables takes longer than compressing a small blob. */
const SMALL_GZIP = { level: 1, windowBits: 13, memLevel: 5, chunkSize: 2 * KIB };
/** Below this, compression saves next to nothing. Such bytes are only framed as gzip, which needs no tables. */
const LEAST_TO_COMPRESS = 256;

/** The end user whose share something counts against: that one, or that session's. */
export type Whose = { user: string | null } | { session: string };

export interface StorageLimit {
  /** Counts bytes that are about to be stored, or throws a WorkspaceFull if there is no room for them. */
  take(tenant: string, bytes: number, whose?: Whose): Promise<void>;
}

/** Blobs, gzipped, in PostgreSQL or S3. Either way each has a row, which is what collection goes by. */
export class BlobStore {
  private readonly rows: BlobRows;
  private readonly cache = new LRUCache<string, Buffer>({
    maxSize: CACHE_BYTES,
    sizeCalculation: (bytes) => bytes.length + KIB,
    ttl: 600_000,
    ignoreFetchAbort: true,
    fetchMethod: (key) => this.load(key),
  });

  constructor(
    private readonly pool: pg.Pool,
    private readonly limit: StorageLimit,
    private readonly bucket?: Bucket,
  ) {
    this.rows = new BlobRows(pool);
  }

  of(tenant: string): Blobs {
    return {
      put: (id, bytes) => this.put(tenant, id, bytes),
      get: (id) => this.cache.forceFetch(`${tenant}/${id}`),
    };
  }

  /** For what a tenant asks to have stored. Past its `storage_bytes`, `put` throws a WorkspaceFull. */
  withinLimit(tenant: string, whose?: Whose): Blobs {
    const take = (size: number): Promise<void> => this.limit.take(tenant, size, whose);
    return { ...this.of(tenant), put: (id, bytes) => this.put(tenant, id, bytes, take) };
  }

  /** The row goes first. That waits for a collector which is deleting the same blob, and holds off a later one. */
  private async put(tenant: string, id: string, bytes: Buffer, take?: (size: number) => Promise<void>): Promise<void> {
    const small = bytes.length < 16 * KIB;
    const data = small ? gzipSmall(bytes) : await promisify(gzip)(bytes, { level: 1, chunkSize: 256 * KIB });
    await take?.(data.length);
    const row = { id, data: this.bucket ? null : data, size: data.length };
    await (small ? this.rows.putBatched(tenant, row) : this.rows.put(tenant, row));
    await this.bucket?.put(`${tenant}/${id}`, data);
    if (small) this.cache.set(`${tenant}/${id}`, standalone(bytes));
  }

  private async load(key: string): Promise<Buffer> {
    const query = 'select data from blobs where tenant_id = $1 and id = $2';
    const [row] = (await this.pool.query<{ data: Buffer | null }>(query, key.split('/'))).rows;
    if (!row) throw new Error(`the blob ${key} does not exist`);
    const data = row.data ?? (await this.bucket?.get(key));
    if (!data) throw new Error(`the blob ${key} is in S3, but REPRISE_S3_URL is not set`);
    return standalone(await promisify(gunzip)(data, { chunkSize: 256 * KIB }));
  }

  /** Looks at some blobs that have been unchecked for that long, and deletes those without an owner. Returns how many it looked at. */
  collect(graceMs: number): Promise<number> {
    return inTransaction(this.pool, async (client) => {
      await client.query(`set local idle_in_transaction_session_timeout = '5min'`);
      const { rows } = await client.query<{ tenant_id: string; id: string }>(
        `select tenant_id, id from blobs where ${SCHEMA_IS_KNOWN} and unchecked_since < now() - $1::int * interval '1 millisecond'
         limit $2 for update skip locked`,
        [graceMs, this.bucket ? 50 : 500],
      );
      const these = '(tenant_id, id) in (select * from unnest($1::text[], $2::text[]))';
      const values = [rows.map((row) => row.tenant_id), rows.map((row) => row.id)];
      const deleted = await client.query<{ key: string }>(
        `delete from blobs b where ${these} and (data is not null or $3) and not exists (
           select from blob_owners s where s.tenant_id = b.tenant_id and s.blob_id = b.id)
         returning tenant_id || '/' || id as key`,
        [...values, this.bucket !== undefined],
      );
      await Promise.all(deleted.rows.map(({ key }) => this.bucket?.remove(key)));
      await client.query(`update blobs set unchecked_since = null where ${these}`, values);
      for (const { key } of deleted.rows) this.cache.delete(key);
      return rows.length;
    });
  }
}

function gzipSmall(bytes: Buffer): Buffer {
  return bytes.length < LEAST_TO_COMPRESS
    ? Buffer.from(frameAsGzip(bytes, { level: 0, mtime: 0 }))
    : gzipSync(bytes, SMALL_GZIP);
}
