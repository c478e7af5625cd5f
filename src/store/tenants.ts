import { and, desc, eq, lt } from 'drizzle-orm';
import { type Page, type PageQuery, pageOf } from '../protocol/common.js';
import type { Key, Tenant, TenantFields, TenantSettings } from '../protocol/tenants.js';
import type { Db } from './database.js';
import { installation, keys, tenants } from './schema.js';

export class Tenants {
  constructor(private readonly db: Db) {}

  async insert(id: string, fields: TenantFields): Promise<void> {
    await this.db.insert(tenants).values({ id, ...fields });
  }

  async get(id: string): Promise<Tenant | undefined> {
    const [row] = await this.db.select().from(tenants).where(eq(tenants.id, id));
    return row && dated(row);
  }

  async list({ limit, cursor }: PageQuery): Promise<Page<Tenant>> {
    const after = cursor === undefined ? undefined : lt(tenants.id, cursor);
    const rows = await this.db
      .select()
      .from(tenants)
      .where(after)
      .orderBy(desc(tenants.id))
      .limit(limit + 1);
    return pageOf(rows.map(dated), limit, (tenant) => tenant.id);
  }

  async update(id: string, fields: TenantFields): Promise<void> {
    await this.db.update(tenants).set(fields).where(eq(tenants.id, id));
  }

  async settings(id: string): Promise<TenantSettings> {
    const [row] = await this.db.select({ settings: tenants.settings }).from(tenants).where(eq(tenants.id, id));
    return { rules: null, default_model: null, ...row?.settings };
  }

  /** In a transaction. */
  async changeSettings(id: string, patch: Partial<TenantSettings>): Promise<void> {
    const [row] = await this.db.select().from(tenants).where(eq(tenants.id, id)).for('no key update');
    await this.db
      .update(tenants)
      .set({ settings: { ...row?.settings, ...patch } })
      .where(eq(tenants.id, id));
  }

  /** Fails while the tenant has sessions. Its keys and agents go with it. */
  async remove(id: string): Promise<void> {
    await this.db.delete(tenants).where(eq(tenants.id, id));
  }
}

export class Keys {
  constructor(private readonly db: Db) {}

  async insert(tenant: string, key: Omit<typeof keys.$inferInsert, 'tenant_id'>): Promise<Key> {
    const [row] = await this.db
      .insert(keys)
      .values({ ...key, tenant_id: tenant })
      .returning();
    return keyOf(row as typeof keys.$inferSelect);
  }

  async find(hash: string): Promise<Key | undefined> {
    const [row] = await this.db.select().from(keys).where(eq(keys.hash, hash));
    return row && keyOf(row);
  }

  async list(tenant: string, { limit, cursor }: PageQuery): Promise<Page<Key>> {
    const rows = await this.db
      .select()
      .from(keys)
      .where(and(eq(keys.tenant_id, tenant), cursor === undefined ? undefined : lt(keys.id, cursor)))
      .orderBy(desc(keys.id))
      .limit(limit + 1);
    return pageOf(rows.map(keyOf), limit, (key) => key.id);
  }

  async remove(id: string): Promise<boolean> {
    return (await this.db.delete(keys).where(eq(keys.id, id)).returning({ id: keys.id })).length > 0;
  }

  async removeAll(tenant: string): Promise<void> {
    await this.db.delete(keys).where(eq(keys.tenant_id, tenant));
  }
}

export class Installation {
  constructor(private readonly db: Db) {}

  /** Sets a fact unless it is set already, and returns the value that stands. */
  async settle(name: string, value: string): Promise<string> {
    await this.db.insert(installation).values({ name, value }).onConflictDoNothing();
    const [row] = await this.db.select().from(installation).where(eq(installation.name, name));
    return row?.value ?? value;
  }

  async set(name: string, value: string): Promise<void> {
    await this.db.update(installation).set({ value }).where(eq(installation.name, name));
  }
}

function dated<T extends { created_at: Date }>(row: T): Omit<T, 'created_at'> & { created_at: string } {
  return { ...row, created_at: row.created_at.toISOString() };
}

function keyOf({ hash: _, ...row }: typeof keys.$inferSelect): Key {
  return dated(row);
}
