import { connect } from './connect.js';
import { type Format, minute, printList } from './print.js';
import { harmless } from './style.js';

export async function list(query: string | undefined, format: Format & { limit: number }): Promise<void> {
  await printList(
    (await connect()).api.listUsers({ query }),
    { user: ({ user }) => user, sessions: ({ sessions }) => sessions, active: ({ active_at }) => minute(active_at) },
    format,
  );
}

/** The server erases any name without complaint, so one that has no sessions may have been mistyped. */
export async function erase(user: string): Promise<void> {
  const { api } = await connect();
  const mayRead = (await api.getMe()).scopes.includes('sessions:read');
  const hasNone = mayRead && (await api.listUsers({ user }).next()).done;
  await api.eraseUser({ user });
  if (!hasNone) return console.log(harmless(`${user}: erased`));
  console.log(harmless(`${user}: no session erased`));
  console.error(
    'That name has no sessions. Any memories, secrets or connections under it are gone. The name must be exact, also in its case: `reprise users list PART` finds it.',
  );
}
