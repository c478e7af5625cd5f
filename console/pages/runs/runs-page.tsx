import { History } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { types } from '../../../src/client/index.js';
import { runLabel } from '../../../src/lib/run-label.js';
import { useList } from '../../api/use-list.js';
import { withoutCodes } from '../../lib/colour-codes.js';
import { moment, plural, scoresOf } from '../../lib/format.js';
import { DialogButton } from '../../ui/buttons.js';
import { Dialog } from '../../ui/dialog.js';
import { type Filter, Filtered, useFilters } from '../../ui/filters.js';
import { Page } from '../../ui/page.js';
import { Empty } from '../../ui/states.js';
import { Status } from '../../ui/status.js';
import type { Column } from '../../ui/table.js';
import { Table } from '../../ui/table.js';
import { useAgents } from '../agents/agent-options.js';
import { agentFilter, statusOptions } from '../sessions/filters.js';
import { UserLink } from '../users/user-link.js';
import { agentLabel, compareHref, placeOf, runHref } from './places.js';
import { Replays, RunActions } from './run-actions.js';

function ReplaysOf({ run }: { run: types.FoundRun }): ReactNode {
  if (run.replay_of?.run_id) return <Link href={compareHref(run.replay_of, placeOf(run))}>A replay: compare</Link>;
  return (
    run.replays > 0 && (
      <DialogButton
        className="link"
        dialog={(close) => (
          <Dialog title="Replays of the run" onClose={close}>
            <Replays run={run} />
          </Dialog>
        )}
      >
        {plural(run.replays, 'replay')}
      </DialogButton>
    )
  );
}

const COLUMNS: Column<{ id: string; run: types.FoundRun }>[] = [
  {
    name: 'Input',
    cell: ({ run }) => (
      <>
        <div className="clip" dir="auto">
          <Link href={runHref(placeOf(run))}>{run.input_text || run.id}</Link>
        </div>
        {Object.keys(run.scores).length > 0 && (
          <div className="clip muted" title={withoutCodes(run.comment ?? '')}>
            {scoresOf(run.scores)} {run.comment && <q>{withoutCodes(run.comment)}</q>}
          </div>
        )}
        <ReplaysOf run={run} />
      </>
    ),
  },
  {
    name: 'Status',
    cell: ({ run }) => (
      <>
        <Status value={runLabel(run)} />
        <div className="muted">
          <time dateTime={run.created_at}>{moment(run.created_at)}</time>
        </div>
      </>
    ),
  },
  {
    name: 'Agent and user',
    cell: ({ run: { agent, user } }) => (
      <>
        <div className="clip">{agent.version ? agentLabel(agent) : '–'}</div>
        {user && <UserLink user={user} />}
      </>
    ),
  },
  { name: '', className: 'actions', cell: ({ run }) => run.ended_at && <RunActions run={run} /> },
];

function VersionOptions({ agent }: { agent: string }): ReactNode {
  const newest = useAgents()?.find(({ name }) => name === agent)?.version ?? 0;
  return Array.from({ length: newest }, (_, i) => newest - i).map((each) => (
    <option key={each} value={each}>{`Version ${each}`}</option>
  ));
}

function runFilters({ agent, score_contains }: Record<string, string>): Filter[] {
  const statuses = statusOptions(['completed', 'failed', 'incomplete', 'cancelled', 'waiting', 'running']);
  const all: (Filter | '' | undefined)[] = [
    { name: 'query', label: 'Search', hint: 'Words in the input or answer' },
    { name: 'status', label: 'Status', hint: 'Any status', options: statuses },
    { ...agentFilter(agent), resets: 'version' },
    agent && { name: 'version', label: 'Version', hint: 'Any version', options: <VersionOptions agent={agent} /> },
    { name: 'tool_contains', label: 'Tool' },
    { name: 'user_contains', label: 'User' },
    { name: 'from', label: 'From', type: 'day' },
    { name: 'to', label: 'Until', type: 'last-day' },
    { name: 'score_contains', label: 'Score', hint: 'Score, such as feedback' },
    score_contains?.trim() ? { name: 'low', label: '0.5 or less', type: 'checkbox' } : undefined,
    { name: 'replays', label: 'Replays too', type: 'checkbox' },
  ];
  return all.flatMap((filter) => filter || []);
}

export function RunsPage(): ReactNode {
  const filters = useFilters('runs', runFilters);
  const { low, ...query } = filters.query;
  const runs = useList<types.FoundRun>('/runs', { ...query, max_score: low && 0.5, limit: 50 }, { keepsOld: true });
  const empty = (
    <Empty icon={History} title="No runs yet">
      <p>Each message to a session starts one.</p>
    </Empty>
  );
  return (
    <Page title="Runs" about="Find a run, replay it with another version, or keep it as a case.">
      <Filtered
        of={filters}
        noun="run"
        advice={query.query && 'Search finds words by their beginning, and not by their middle.'}
        list={runs}
        empty={empty}
      >
        {(items) => <Table columns={COLUMNS} items={items.map((run) => ({ id: run.session_id + run.id, run }))} />}
      </Filtered>
    </Page>
  );
}
