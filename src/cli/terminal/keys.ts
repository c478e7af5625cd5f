import { path } from '../../client/transport.js';
import type { Key, NewKey } from '../../protocol/tenants.js';
import { connect } from './connect.js';
import { type Format, minute, printJson, printList } from './print.js';
import { openTenant } from './tenants.js';

export async function create(
  tenant: string,
  { name, readOnly, expires, json }: Format & { name?: string; readOnly?: boolean; expires?: string },
): Promise<void> {
  const { http, route } = await openTenant(tenant);
  const key = await http.json<NewKey>('POST', `${route}/keys`, {
    body: { name, read_only: readOnly, expires_at: expires },
  });
  if (json) printJson(key);
  else console.log(key.key);
}

export async function list(tenant: string, format: Format): Promise<void> {
  const { http, route } = await openTenant(tenant);
  await printList(
    http.list<Key>(`${route}/keys`),
    {
      id: ({ id }) => id,
      name: ({ name }) => name,
      access: ({ read_only }) => (read_only ? 'read' : 'full'),
      created: ({ created_at }) => minute(created_at),
      expires: ({ expires_at }) => minute(expires_at),
    },
    format,
  );
}

export async function revoke(id: string): Promise<void> {
  await (await connect({ as: 'admin' })).http.json('DELETE', path`/admin/keys/${id}`);
  console.log(`${id}: revoked`);
}
