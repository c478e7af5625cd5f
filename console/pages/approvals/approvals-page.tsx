import { useQuery } from '@tanstack/react-query';
import { Inbox } from 'lucide-react';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import type { Action } from '../../../src/client/index.js';
import { useApi } from '../../api/client.js';
import { useInbox } from '../../api/use-list.js';
import { ago } from '../../lib/format.js';
import { Arguments } from '../../ui/arguments.js';
import { Page } from '../../ui/page.js';
import { Empty, Listed } from '../../ui/states.js';
import { AnswerForm } from './answer-form.js';

export function ApprovalsPage(): ReactNode {
  const empty = (
    <Empty icon={Inbox} title="Nothing is waiting">
      <p>
        A call waits here when its agent's <code>permissions</code> say to ask, or when it is for a client tool.
      </p>
    </Empty>
  );
  return (
    <Page title="Approvals" about="What the runs of all sessions are waiting for.">
      <Listed list={useInbox()} empty={empty}>
        {(actions) => actions.map((action) => <Request key={action.call_id + action.kind} action={action} />)}
      </Listed>
    </Page>
  );
}

function Request({ action }: { action: Action }): ReactNode {
  const [api, id] = [useApi(), action.session_id];
  const session = useQuery({ queryKey: ['session', id], queryFn: () => api.sessions.attach(id).get() }).data;
  return (
    <article className="card">
      <header className="row wrap bar">
        <b className="mono">{action.name}</b>
        <Link href={`/sessions/${id}`} className="clip">
          {session?.title || id}
        </Link>
        {session?.user && <span className="badge">{session.user}</span>}
        <span className="grow" />
        <span className="muted">{ago(action.created_at)}</span>
      </header>
      <Arguments of={action.arguments} />
      <AnswerForm session={id} action={action} />
    </article>
  );
}
