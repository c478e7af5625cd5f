import { eq, sql } from 'drizzle-orm';
import { type Db, rowsOf } from '../infra/postgres/database.js';
import { newestFirst } from '../infra/postgres/pages.js';
import type { Page, PageQuery } from '../protocol/common.js';
import type { Tenant, TenantFields, TenantLimits, TenantSettings } from '../protocol/tenants.js';
import { installation, tenants } from './tables.js';

export interface TenantProfile {
  settings: TenantSettings;
  limits: TenantLimits;
  hasProviders: boolean;
  /** As the database gave it, by which it can tell whether it still holds. */
  text: string;
}

/** From the SQL function `tenant_profile`, which has nothing for a tenant that is gone. */
export function profileOf(text?: string | null): TenantProfile {
  text ??= '[]';
  const [settings = {}, limits = {}, hasProviders = false] = JSON.parse(text);
  return {
    settings: { rules: null, default_model: null, timezone: null, retention_days: null, web_search: null, ...settings },
    limits,
    hasProviders,
    text,
  };
}

export class Tenants {
  constructor(private readonly db: Db) {}

  async insert(id: string, fields: TenantFields): Promise<void> {
    await this.db.insert(tenants).values({ id, ...fields });
  }

  async get(id: string): Promise<Tenant | undefined> {
    const [row] = await this.db.select().from(tenants).where(eq(tenants.id, id));
    return row && tenantOf(row);
  }

  list(query: PageQuery): Promise<Page<Tenant>> {
    return newestFirst(this.db, tenants, undefined, query, tenantOf);
  }

  async update(id: string, fields: TenantFields): Promise<void> {
    await this.db.update(tenants).set(fields).where(eq(tenants.id, id));
  }

  async profile(id: string): Promise<TenantProfile> {
    return profileOf((await rowsOf<{ text: string }>(this.db, sql`select tenant_profile(${id}) as text`))[0]?.text);
  }

  async lock(id: string): Promise<Tenant | undefined> {
    return (await this.db.select().from(tenants).where(eq(tenants.id, id)).for('no key update')).map(tenantOf)[0];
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

function tenantOf({ id, name, limits, created_at }: typeof tenants.$inferSelect): Tenant {
  return { id, name, limits: limits ?? {}, created_at: created_at.toISOString() };
}
