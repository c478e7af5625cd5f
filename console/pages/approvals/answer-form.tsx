import { type QueryClient, useMutation } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { type Answer, type PendingAction, RepriseError } from '../../../src/client/index.js';
import { quoteLargeNumbers } from '../../../src/lib/json-numbers.js';
import { useApi } from '../../api/client.js';
import { useRefusal } from '../../api/rights.js';
import { useAction } from '../../api/use-action.js';
import { useDraft } from '../../lib/drafts.js';
import { json } from '../../lib/format.js';
import { parseObject } from '../../lib/json-object.js';
import { ChangeButton, DialogButton } from '../../ui/buttons.js';
import { Problem } from '../../ui/states.js';
import { type AnswerProps, Asker } from './asker.js';
import { LinkDialog } from './link-dialog.js';
import { pauseAnswers, useIsPaused } from './pause.js';
import { QuestionForm } from './question-form.js';

interface Fields {
  /** The reason, or a client tool's result. */
  text: string;
  remember: boolean;
  /** The arguments to run in place of the model's, as they were typed. */
  edited: string | null;
}
type Sent = Fields & { isYes: boolean };

const BLANK: Fields = { text: '', remember: false, edited: null };

/** One call can ask twice: for an approval, and then for a client tool's result. */
export const keyOf = ({ call_id, kind }: PendingAction): string => `${call_id}.${kind}`;

/** Whether this browser tab has lately sent an answer to the action with that key. */
export function wasAnsweredHere(cache: QueryClient, key: string): boolean {
  const answers = cache.getMutationCache().findAll({ mutationKey: ['answer', key] });
  return answers.some(({ state }) => state.status !== 'error');
}

/** Allows or denies a call, answers a question, or stands in for a client tool. */
export function AnswerForm(props: AnswerProps): ReactNode {
  if (props.action.kind === 'question') return <QuestionForm {...props} />;
  return props.action.kind === 'authorization' ? <SignInRequest {...props} /> : <CallAnswer {...props} />;
}

/** The link signs in whoever follows it as the session's user, so here it is only given to be passed on. */
function SignInRequest({ session, action: { call_id, name, url }, isClosed }: AnswerProps): ReactNode {
  const api = useApi();
  const skip = useAction(() => api.sessions.attach(session).answer(call_id, { decision: 'deny' }));
  return (
    <fieldset className="answer stack" disabled={isClosed}>
      <b>{isClosed ? 'No longer waiting' : `Waiting for the session's user to sign in to ${name}`}</b>
      <div className="row wrap">
        <input
          className="grow mono"
          aria-label="Their sign-in link"
          readOnly
          value={url ?? ''}
          onFocus={({ target }) => target.select()}
        />
        <ChangeButton scope="sessions:write" disabled={skip.isPending} onClick={() => skip.run()}>
          Go on without it
        </ChangeButton>
      </div>
      <Problem error={skip.error} />
    </fieldset>
  );
}

function CallAnswer({ session, action, isClosed = false, isLocked = false }: AnswerProps): ReactNode {
  const api = useApi();
  const draft = useDraft(`answer.${session}.${keyOf(action)}`, BLANK);
  const { mutate, error, isPending, isSuccess, variables } = useMutation({
    mutationKey: ['answer', keyOf(action)],
    async mutationFn(fields: Sent) {
      await api.sessions.attach(session).answer(action.call_id, answerOf(action, fields));
      draft.discard();
    },
  });
  const sent = isPending || isSuccess ? variables : undefined;
  const { text, remember, edited } = sent ?? draft.value;
  const isApproval = action.kind === 'approval';
  const cannotAnswer = useIsPaused() || isLocked;
  const refusal = useRefusal(isApproval ? 'actions:answer' : 'sessions:write');

  const typed = {
    value: text,
    onChange: ({ target }: { target: { value: string } }) => draft.update({ text: target.value }),
  };

  function send(isYes: boolean): void {
    pauseAnswers();
    mutate({ ...draft.value, isYes });
  }
  function headline(): string {
    if (isSuccess) return isApproval ? (variables.isYes ? 'Allowed' : 'Denied') : 'Sent';
    if (isClosed) return 'No longer waiting';
    return isApproval ? 'Needs approval' : "Waiting for a client tool's result";
  }

  return (
    <fieldset className="answer stack" disabled={isClosed || sent !== undefined || Boolean(refusal)} title={refusal}>
      <Asker session={session} action={action} isClosed={isClosed || isSuccess}>
        {headline()}
      </Asker>
      {edited !== null && (
        <>
          <textarea
            className="mono"
            aria-label="Arguments"
            rows={6}
            spellCheck={false}
            value={edited}
            onChange={(event) => draft.update({ edited: event.target.value })}
          />
          <small className="muted">Allow runs these arguments, in place of those above.</small>
        </>
      )}
      <div className="row wrap">
        {isApproval ? (
          <input className="grow" aria-label="Reason" placeholder="Reason (optional)" {...typed} />
        ) : (
          <textarea className="grow" aria-label="Result" placeholder="The result" rows={3} {...typed} />
        )}
        {isApproval && (
          <>
            <label className="check" title="Decide the same for this tool and these arguments in this session">
              <input
                type="checkbox"
                checked={remember}
                onChange={(event) => draft.update({ remember: event.target.checked })}
              />{' '}
              Remember
            </label>
            <button
              type="button"
              onClick={() => {
                // The form changes its height, which moves those below it.
                pauseAnswers();
                draft.update({ edited: edited === null ? json(action.arguments) : null });
              }}
            >
              {edited === null ? 'Edit' : 'Discard edit'}
            </button>
            <DialogButton
              title="Ask someone by a link"
              dialog={(close) => <LinkDialog session={session} call={action.call_id} onClose={close} />}
            >
              Link
            </DialogButton>
          </>
        )}
        <button type="button" disabled={cannotAnswer} onClick={() => send(false)}>
          {isApproval ? 'Deny' : 'Send as error'}
        </button>
        <button type="button" className="primary" disabled={cannotAnswer} onClick={() => send(true)}>
          {isApproval ? 'Allow' : 'Send result'}
        </button>
      </div>
      <Problem error={explained(error)} />
    </fieldset>
  );
}

function answerOf({ kind }: PendingAction, { isYes, text, remember, edited }: Sent): Answer {
  if (kind !== 'approval') return { output: text, is_error: !isYes };
  const args = isYes && edited !== null ? parseObject(quoteLargeNumbers(edited)) : undefined;
  return { decision: isYes ? 'allow' : 'deny', reason: text || undefined, remember, arguments: args };
}

function explained(error: Error | null): { message: string } | null {
  const isBadEdit = error instanceof RepriseError && error.status === 400 && error.param === 'arguments';
  return isBadEdit ? { message: `Your edit was refused, and nothing has run. ${error.message}` } : error;
}
