import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import type { Answer, PendingAction } from '../../../src/client/index.js';
import { useApi } from '../../api/client.js';
import { json, moment } from '../../lib/format.js';
import { parseObject } from '../../lib/json-object.js';
import { Problem } from '../../ui/states.js';

/** Allows or denies a call, or stands in for a client tool. */
export function AnswerForm({ session, action }: { session: string; action: PendingAction }): ReactNode {
  const api = useApi();
  const [text, setText] = useState('');
  const [remember, setRemember] = useState(false);
  const [edited, setEdited] = useState<string>();
  const isApproval = action.kind === 'approval';

  function answerOf(isYes: boolean): Answer {
    if (!isApproval) return { output: text, is_error: !isYes };
    const args = isYes && edited !== undefined ? parseObject(edited) : undefined;
    return { decision: isYes ? 'allow' : 'deny', reason: text || undefined, remember, arguments: args };
  }
  const { mutate, error, isPending, isSuccess } = useMutation({
    mutationFn: async (isYes: boolean) => api.sessions.attach(session).answer(action.call_id, answerOf(isYes)),
  });

  return (
    <div className="answer stack">
      <p>
        <b>{isApproval ? 'Needs approval' : "Waiting for a client tool's result"}</b>
        <small className="muted">
          {action.subagent && ' · asked by a subagent'} · expires {moment(action.expires_at)}
        </small>
      </p>
      {edited !== undefined && (
        <textarea
          className="mono"
          aria-label="Arguments"
          rows={6}
          value={edited}
          onChange={(event) => setEdited(event.target.value)}
        />
      )}
      <div className="row wrap">
        <input
          className="grow"
          aria-label={isApproval ? 'Reason' : 'Result'}
          placeholder={isApproval ? 'Reason (optional)' : 'The result'}
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        {isApproval && (
          <label className="check" title="Decide the same for this tool and these arguments in this session">
            <input type="checkbox" checked={remember} onChange={(event) => setRemember(event.target.checked)} />{' '}
            Remember
          </label>
        )}
        {isApproval && edited === undefined && (
          <button type="button" onClick={() => setEdited(json(action.arguments))}>
            Edit
          </button>
        )}
        <button type="button" disabled={isPending || isSuccess} onClick={() => mutate(false)}>
          {isApproval ? 'Deny' : 'Send as error'}
        </button>
        <button type="button" className="primary" disabled={isPending || isSuccess} onClick={() => mutate(true)}>
          {isApproval ? 'Allow' : 'Send result'}
        </button>
      </div>
      <Problem error={error} />
    </div>
  );
}
