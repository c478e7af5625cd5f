import { path, type Transport } from '../../client/transport.js';
import { SetupError } from '../../lib/errors.js';
import type { Tenant } from '../../protocol/tenants.js';
import { connect } from './connect.js';
import { type Format, minute, printJson, printList } from './print.js';

export async function create(name: string, { limit = [], json }: Format & { limit?: string[] }): Promise<void> {
  const body = { name, limits: limitsOf(limit) };
  const tenant = await (await connect({ as: 'admin' })).http.json<Tenant>('POST', '/admin/tenants', { body });
  if (json) printJson(tenant);
  else console.log(tenant.id);
}

export async function limit(idOrName: string, limits: string[], { json }: Format): Promise<void> {
  const { http, route } = await openTenant(idOrName);
  const tenant = await http.json<Tenant>('PATCH', route, { body: { limits: limitsOf(limits) } });
  if (json) printJson(tenant);
  else await printList([tenant], COLUMNS, {});
}

export async function list(format: Format): Promise<void> {
  await printList((await connect({ as: 'admin' })).http.list<Tenant>('/admin/tenants'), COLUMNS, format);
}

export async function remove(idOrName: string): Promise<void> {
  const { http, route } = await openTenant(idOrName);
  await http.json('DELETE', route);
  console.log(`${idOrName}: erased`);
}

/** Names need not be unique, so one is taken only where it is. */
export async function openTenant(idOrName: string): Promise<{ http: Transport; route: string }> {
  const { http } = await connect({ as: 'admin' });
  const ids: string[] = [];
  if (idOrName.startsWith('ten_')) ids.push(idOrName);
  else for await (const { id, name } of http.list<Tenant>('/admin/tenants')) if (name === idOrName) ids.push(id);
  if (!ids[0]) throw new SetupError(`There is no tenant "${idOrName}". \`reprise tenants list\` shows them.`);
  if (ids[1]) throw new SetupError(`Several tenants are named "${idOrName}". Give an id: ${ids.join(', ')}`);
  return { http, route: path`/admin/tenants/${ids[0]}` };
}

const COLUMNS: Record<string, (tenant: Tenant) => string | undefined> = {
  id: ({ id }) => id,
  name: ({ name }) => name,
  created: ({ created_at }) => minute(created_at),
  limits: ({ limits }) =>
    Object.entries(limits)
      .flatMap(([name, most]) => (most === null ? [] : [`${name}=${most}`]))
      .join(' ') || undefined,
};

function limitsOf(pairs: string[]): Record<string, number | null> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const [, name, most] = /^(\w+)=(none|\d+(?:\.\d+)?)$/.exec(pair) ?? [];
      if (!name) throw new SetupError(`"${pair}" is not a limit. Write concurrent_runs=10, or concurrent_runs=none.`);
      return [name, most === 'none' ? null : Number(most)];
    }),
  );
}
