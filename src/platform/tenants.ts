import { LRUCache } from 'lru-cache';
import { randomSecret, sha256 } from '../lib/crypto.js';
import { newId } from '../lib/ids.js';
import type { Page, PageQuery } from '../protocol/common.js';
import { notFound } from '../protocol/errors.js';
import type { CreateKey, Key, NewKey, Tenant, TenantFields } from '../protocol/tenants.js';
import { PLACES } from '../store/sealed.js';
import { createOnce, type Idempotency } from './idempotency.js';
import type { PlatformParts } from './parts.js';
import type { Sessions } from './sessions.js';

const ADMIN = 'admin';
/** How long a revoked key may still work on another node. */
const KEY_CACHE_MS = 2000;

export class Tenants {
  private readonly keys = new LRUCache<string, Key>({ max: 10_000, ttl: KEY_CACHE_MS });

  constructor(
    private readonly parts: PlatformParts,
    private readonly sessions: Sessions,
  ) {}

  async create(fields: TenantFields, once?: Idempotency): Promise<Tenant> {
    const id = newId('ten');
    return this.get(
      await createOnce(this.parts.store, ADMIN, once, (tx) => tx.tenants.insert(id, fields).then(() => id)),
    );
  }

  /** The installation's first tenant, with that key. False if it has been made before. */
  createFirst(key: string): Promise<boolean> {
    const id = newId('ten');
    return this.parts.store.transaction(async (tx) => {
      if ((await tx.installation.settle('first_tenant', id)) !== id) return false;
      await tx.tenants.insert(id, { name: 'default' });
      await tx.keys.insert(id, { id: newId('key'), hash: sha256(key), name: 'first' });
      return true;
    });
  }

  async get(id: string): Promise<Tenant> {
    return (await this.parts.store.tenants.get(id)) ?? notFound('tenant', id);
  }

  list(query: PageQuery): Promise<Page<Tenant>> {
    return this.parts.store.tenants.list(query);
  }

  async update(id: string, patch: Partial<TenantFields>): Promise<Tenant> {
    const { name } = await this.get(id);
    await this.parts.store.tenants.update(id, { name, ...patch });
    return this.get(id);
  }

  /** The keys go first, so that nothing new arrives. If it is cut short, calling it again finishes it. */
  async remove(id: string): Promise<void> {
    const { store } = this.parts;
    await this.get(id);
    await store.keys.removeAll(id);
    this.keys.clear();
    await this.sessions.removeAll(id, {});
    await store.tenants.remove(id);
  }

  async createKey(tenant: string, fields: CreateKey, once?: Idempotency): Promise<NewKey> {
    const { store, sealer } = this.parts;
    await this.get(tenant);
    // A repeated request must show the same key, so for that day the answer is kept, sealed.
    const sealed = await createOnce(store, ADMIN, once, async (tx) => {
      const key = randomSecret('rk_');
      const stored = await tx.keys.insert(tenant, { ...fields, id: newId('key'), hash: sha256(key) });
      return sealer.seal(PLACES.newKey, JSON.stringify({ ...stored, key }));
    });
    return JSON.parse(sealer.open(PLACES.newKey, sealed));
  }

  async listKeys(tenant: string, query: PageQuery): Promise<Page<Key>> {
    await this.get(tenant);
    return this.parts.store.keys.list(tenant, query);
  }

  async revokeKey(id: string): Promise<void> {
    if (!(await this.parts.store.keys.remove(id))) notFound('key', id);
    this.keys.clear();
  }

  async findKey(secret: string): Promise<Key | undefined> {
    const hash = sha256(secret);
    const cached = this.keys.get(hash);
    if (cached) return cached;
    const key = await this.parts.store.keys.find(hash);
    if (key) this.keys.set(hash, key);
    return key;
  }
}
