import { z } from 'zod';
import { newId } from '../../lib/ids.js';
import { mergePatch } from '../../lib/json.js';
import type { Transaction } from '../../log/store.js';
import { commit, nameTarget } from '../../platform/audit.js';
import type { Feature } from '../../platform/feature.js';
import { createOnce } from '../../platform/idempotency.js';
import { defineOperation } from '../../platform/operation.js';
import type { Services } from '../../platform/services.js';
import { type Context, systemContext } from '../../platform/services.js';
import { listOf, PageQuery } from '../../protocol/common.js';
import { notFound } from '../../protocol/errors.js';
import { UserName } from '../../protocol/sessions.js';
import type { TenantLimits } from '../../protocol/tenants.js';
import { SCOPES, SettingsChange, Tenant, TenantFields, TenantSettings, UpdateTenant } from '../../protocol/tenants.js';
import { knownKeys } from '../access/authenticate.js';
import { insertKey } from '../access/keys.js';
import { checkModel } from '../providers/catalog.js';
import { changeWebSearch } from './web-search.js';

const admin = { tag: 'admin', scope: 'admin' } as const;

async function getTenant({ store }: Services, id: string): Promise<Tenant> {
  return (await store.tenants.get(id)) ?? notFound('tenant', id);
}

/** The installation's first tenant, with that key. False if it has been made before. */
export function createFirstTenant({ store }: Services, key: string): Promise<boolean> {
  const id = newId('ten');
  return store.transaction(async (tx) => {
    if ((await tx.installation.settle('first_tenant', id)) !== id) return false;
    await tx.tenants.insert(id, { name: 'default' });
    await insertKey(tx.db, id, key, { name: 'first', scopes: [...SCOPES] });
    return true;
  });
}

const erasure = { tag: 'end users', scope: 'users:erase', audit: 'user.erased' } as const;

async function eraseUser(context: Context, user: string): Promise<void> {
  for (const each of context.erasers) await each.eraseUser?.(systemContext(context, context.tenant), user);
}

/** Tenants, their settings, and the erasure of a tenant or of one of its users. */
export const feature: Feature = {
  operations: [
    defineOperation({
      ...admin,
      route: 'POST /admin/tenants',
      summary: 'Create a tenant',
      audit: 'tenant.created',
      idempotent: true,
      body: TenantFields,
      status: 201,
      output: Tenant,
      async run(context, { body }) {
        const id = newId('ten');
        nameTarget(context, body.name);
        return getTenant(
          context,
          await createOnce(context, (tx) => tx.tenants.insert(id, body).then(() => id), { tenant_id: id }),
        );
      },
    }),
    defineOperation({
      ...admin,
      route: 'GET /admin/tenants',
      summary: 'List tenants',
      query: PageQuery,
      output: listOf(Tenant),
      run: ({ store }, { query }) => store.tenants.list(query),
    }),
    defineOperation({
      ...admin,
      route: 'GET /admin/tenants/:id',
      summary: 'Get a tenant',
      output: Tenant,
      run: (context, { params }) => getTenant(context, params.id),
    }),
    defineOperation({
      ...admin,
      route: 'PATCH /admin/tenants/:id',
      summary: 'Change a tenant',
      audit: 'tenant.changed',
      body: UpdateTenant,
      output: Tenant,
      async run(context, { params: { id }, body: { name, limits = {} } }) {
        const change = async (tx: Transaction): Promise<void> => {
          const current = (await tx.tenants.lock(id)) ?? notFound('tenant', id);
          nameTarget(context, name ?? current.name);
          await tx.tenants.update(id, {
            name: name ?? current.name,
            limits: (mergePatch(current.limits, limits) ?? {}) as TenantLimits,
          });
        };
        await commit(context, change, { tenant_id: id });
        knownKeys(context).clear();
        return getTenant(context, id);
      },
    }),
    defineOperation({
      ...admin,
      route: 'DELETE /admin/tenants/:id',
      summary: 'Delete a tenant with all that it has',
      audit: 'tenant.deleted',
      async run(context, { params }) {
        const { id, name } = await getTenant(context, params.id);
        nameTarget(context, name);
        for (const each of context.erasers) await each.eraseTenant?.(systemContext(context, id));
        await context.store.tenants.remove(id);
      },
    }),
    defineOperation({
      route: 'GET /settings',
      tag: 'settings',
      summary: 'Get what holds for all your agents',
      scope: ['agents:read', 'settings:write'],
      output: TenantSettings,
      run: async ({ store, tenant }) => (await store.tenants.profile(tenant)).settings,
    }),
    defineOperation({
      route: 'PATCH /settings',
      tag: 'settings',
      summary: 'Change it',
      scope: 'settings:write',
      audit: 'settings.changed',
      body: SettingsChange,
      output: TenantSettings,
      async run(context, { body }) {
        await checkModel(context, body.default_model ?? undefined, 'default_model');
        const { web_search: given, ...plain } = body;
        await commit(context, async (tx) => {
          const search = given === undefined ? {} : { web_search: await changeWebSearch(context, tx, given) };
          await tx.tenants.changeSettings(context.tenant, { ...plain, ...search });
        });
        return (await context.store.tenants.profile(context.tenant)).settings;
      },
    }),
    defineOperation({
      ...erasure,
      route: 'DELETE /users/:user',
      summary: 'Erase all that is stored of an end user',
      params: { user: UserName },
      run: (context, { params }) => eraseUser(context, params.user),
    }),
    defineOperation({
      ...erasure,
      route: 'POST /users/erase',
      name: 'eraseUser',
      summary: 'Erase an end user of any name, even "." or "..", which a path cannot hold',
      body: z.strictObject({ user: UserName.describe('Their exact name') }),
      run: (context, { body }) => eraseUser(context, body.user),
    }),
  ],
};
