import type { ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import { useHashLocation } from 'wouter/use-hash-location';
import type { Session, types } from '../../../src/client/index.js';
import type { UsageRow } from '../../../src/protocol/usage.js';
import { useApi } from '../../api/client.js';
import { useMaySee } from '../../api/rights.js';
import { useList } from '../../api/use-list.js';
import { costOf, count, plural, tokensOf } from '../../lib/format.js';
import { DeleteButton } from '../../ui/buttons.js';
import { Figures } from '../../ui/figures.js';
import { Page } from '../../ui/page.js';
import { Listed, Problem } from '../../ui/states.js';
import { Table } from '../../ui/table.js';
import { type Tab, Tabs } from '../../ui/tabs.js';
import { SESSION_COLUMNS } from '../sessions/sessions-page.js';
import { MEMORIES, SECRETS } from '../settings/agent-resources.js';
import { CONNECTIONS } from '../settings/people.js';
import { tabOf } from '../settings/resource.js';
import { periods } from '../usage/measures.js';
import { userHref, userIn } from './user-link.js';

const COLUMNS = SESSION_COLUMNS.filter(({ name }) => name !== 'User');

export function UserPage({ tab }: { tab?: string }): ReactNode {
  const [{ api }, [, navigate], user] = [useApi(), useLocation(), userIn(useHashLocation()[0])];
  const found = useList<types.EndUser>('/users', { user });
  const sessions = found.data && (found.data[0]?.sessions ?? 0);
  const tabs: Record<string, Tab> = {
    sessions: { need: { scope: 'sessions:read', keepsToAgents: true }, content: <Sessions user={user} /> },
    memories: tabOf(MEMORIES, user),
    connections: tabOf(CONNECTIONS, user),
    secrets: tabOf(SECRETS, user),
  };
  const similar = useList<types.EndUser>('/users', { query: user, limit: 5 }, { enabled: sessions === 0 });
  const doubt = sessions === 0 && <NoSessions similar={similar.data} />;
  const erase = (
    <DeleteButton
      scope="users:erase"
      verb="Erase"
      what={user}
      remove={() => api.eraseUser({ user }).then(() => navigate('/users', { state: { erased: user, sessions } }))}
    >
      {doubt && <b className="line warn">{doubt}</b>}
      This deletes their {sessions === undefined ? 'sessions' : plural(sessions, 'session')} with all files, forks and
      replays, any session that they wrote in before it was given to someone else, and their files in volumes for each
      user, memories, connections, secrets, schedules, tokens and cases. Their usage and audit entries stay, without the
      name. It cannot be undone.
    </DeleteButton>
  );
  return (
    <Page key={user} title={user} about="An end user." actions={erase}>
      <Problem error={found.error} retry={found.refetch} />
      {doubt && <p className="warn">{doubt}</p>}
      <Totals user={user} sessions={sessions} />
      <Tabs label="Of this user" base={userHref(user)} tabs={tabs} current={tab} />
    </Page>
  );
}

/** The server erases any name without complaint, so a mistyped one would pass for done. */
function NoSessions({ similar = [] }: { similar?: types.EndUser[] }): ReactNode {
  return (
    <>
      No session has this name. It must be exact, also in its case.{similar.length > 0 && ' Did you mean'}
      {similar.map(({ user }, i) => (
        <span key={user}>
          {' '}
          <Link href={userHref(user)}>{user}</Link>
          {i < similar.length - 1 ? ',' : '?'}
        </span>
      ))}
    </>
  );
}

function Totals({ user, sessions }: { user: string; sessions?: number }): ReactNode {
  const enabled = useMaySee({ scope: 'usage:read' });
  const month = useList<UsageRow>('/usage', { user, from: periods()[0].from }, { enabled });
  const ever = useList<UsageRow>('/usage', { user }, { enabled });
  const [ofMonth, total] = [month.data?.[0], ever.data?.[0]];
  const spent = {
    'Cost this month': ofMonth ? costOf(ofMonth) : '–',
    'Cost in all': total ? costOf(total) : '–',
    'Tokens in all': total ? count(tokensOf(total)) : '–',
  };
  return (
    <>
      <Problem error={month.error ?? ever.error} />
      <Figures of={{ Sessions: sessions?.toLocaleString('en') ?? '–', ...(enabled && spent) }} />
    </>
  );
}

function Sessions({ user }: { user: string }): ReactNode {
  const list = useList<Session>('/sessions', { user, root: true, order: 'updated', limit: 50 }, { live: true });
  return (
    <Listed list={list} empty={<p className="empty">This user has no session.</p>}>
      {(items) => <Table columns={COLUMNS} items={items} />}
    </Listed>
  );
}
