import { Users } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { useHistoryState } from 'wouter/use-browser-location';
import type { types } from '../../../src/client/index.js';
import { useList } from '../../api/use-list.js';
import { ago, moment } from '../../lib/format.js';
import { type Filter, Filtered, useFilters } from '../../ui/filters.js';
import { Page } from '../../ui/page.js';
import { Empty } from '../../ui/states.js';
import { type Column, Table } from '../../ui/table.js';
import { userHref } from './user-link.js';

const FILTERS: Filter[] = [{ name: 'query', label: 'Name', hint: 'A part of a name' }];

const COLUMNS: Column<types.EndUser & { id: string }>[] = [
  {
    name: 'User',
    cell: ({ user }) => (
      <Link href={userHref(user)} className="cover">
        {user}
      </Link>
    ),
  },
  { name: 'Sessions', className: 'number', cell: ({ sessions }) => sessions },
  {
    name: 'Active',
    className: 'number',
    cell: ({ active_at }) => <time title={moment(active_at)}>{ago(active_at)}</time>,
  },
];

export function UsersPage(): ReactNode {
  const filters = useFilters('users', FILTERS);
  const users = useList<types.EndUser>('/users', filters.query, { keepsOld: true });
  const { query: name } = filters.query;
  const { erased, sessions } = useHistoryState<{ erased?: string; sessions?: number } | null>() ?? {};
  const empty = (
    <Empty icon={Users} title="No end user has a session">
      <p>
        A session belongs to one when your application sets its <code>user</code>.
      </p>
    </Empty>
  );
  return (
    <Page title="Users" about="The end users who have sessions, the most recently active first.">
      {erased && sessions !== 0 && <p role="status">All that was stored under the name “{erased}” has been erased.</p>}
      {erased && sessions === 0 && (
        <p role="status" className="warn">
          No session has the name “{erased}”, so none was erased. If it had memories, secrets or connections, those are
          gone. If you meant someone else, find their exact name below.
        </p>
      )}
      <Filtered of={filters} noun="user" list={users} empty={empty}>
        {(items) => <Table columns={COLUMNS} items={items.map((each) => ({ ...each, id: each.user }))} />}
      </Filtered>
      {name && users.data?.every(({ user }) => user !== name) && (
        <p className="notice">
          Someone without sessions may still have memories or connections.{' '}
          <Link href={userHref(name)}>Open the page of “{name}”</Link>
        </p>
      )}
    </Page>
  );
}
