import { sha256 } from '../../lib/crypto.js';
import { canonicalJson } from '../../lib/json.js';
import { tagged } from '../../lib/text.js';
import type { Transaction } from '../../log/store.js';
import { audited } from '../../platform/audit.js';
import type { Context } from '../../platform/services.js';
import { readingInTurn } from '../../platform/turns.js';
import type { PendingAction, Resolution } from '../../protocol/actions.js';
import type { Agent } from '../../protocol/agents.js';
import { text, textOf } from '../../protocol/content.js';
import { ApiError } from '../../protocol/errors.js';
import { draft } from '../../protocol/events.js';
import type { Terms } from '../../protocol/exchanges.js';
import { questionIn } from '../../protocol/questions.js';
import type { Input } from '../../protocol/runs.js';
import { chooseAgent, spentLimit } from '../../tenancy/index.js';
import { answerInChat, prepareAnswers, resolveAction } from '../actions/answers.js';
import { rewindIn } from '../lifecycle/forks.js';
import { cancelEvents, cancelRun } from '../runs/cancel.js';
import { takeInput } from '../runs/input.js';
import { Overtaken, type RunInput, type Started, startRun } from '../runs/start.js';
import { endedRun } from '../runs/streams.js';
import { forgetFrom, lastMessage, messagesBySeq, messageWithKey, setUnseen, type ThreadMessage } from './messages.js';
import {
  FILES_MISSING,
  knownMessagesIn,
  onlyMessage,
  PAGE_TAG,
  type PageMessage,
  type Placement,
  place,
} from './placement.js';
import { retryFailed } from './retry.js';
import { threadMessages, threads } from './tables.js';

const STOP_PATIENCE_MS = 20_000;

/** A user's message, as a page sends it. */
export interface Sent {
  id: string;
  input: Input;
  /** What the page has before it. */
  history: PageMessage[];
  /** The page has some of its answer, so it is no new message. */
  isAnswered?: boolean;
  /** Its answer is to be made again. */
  isRedone?: boolean;
  /** What the page says of itself. It may differ when the message is sent again. */
  about?: string;
  terms: Terms;
  /** Whether an action is for this page to answer. */
  mayAnswer(action: PendingAction): boolean;
}

/** The message whose run the page is to be shown, from the event `after` on. */
export interface Taken {
  message: ThreadMessage;
  after: number;
  /** Up to this seq, other runs' events are shown too. Default: the message's. */
  allThrough?: number;
  fresh?: Started['fresh'];
}

/** Makes the thread's session, with this message and the page's history. */
export async function sendFirst(context: Context, agent: Agent, key: string, sent: Sent): Promise<Taken> {
  const { user = null } = context.principal;
  const create = { agent: await chooseAgent(context, agent.id, user), title: null, user, metadata: {} };
  const input = await inputOf(context, { user }, sent, sent.history);
  const started = await startRun(
    audited(context, 'session.created'),
    { create },
    {
      ...input,
      alongWith: ({ db }, { session }) => db.insert(threads).values({ key, session_id: session }),
    },
  );
  return { message: messageOf(sent, started), after: started.seq };
}

/** Whether it looks like the usual turn: a new message that follows the last one. */
export function isNextAfter(
  { key, unseen_after }: ThreadMessage,
  { id, history, isRedone, isAnswered }: Sent,
): boolean {
  const previous = history.findLast(({ role }) => role === 'user');
  return !isRedone && !isAnswered && !unseen_after && sha256(id) !== key && (!previous || sha256(previous.id) === key);
}

/** That turn, in one statement. If the message has come before after all, its row is a unique violation. */
export async function sendToIdle(context: Context, session: string, idleAt: number, sent: Sent): Promise<Taken> {
  const started = await startRun(context, { session, idleAt }, await inputOf(context, { session }, sent, []));
  return { message: messageOf(sent, started), after: started.seq, fresh: started.fresh };
}

/** Undefined if the page has an answer to a message that the server lacks, which is then not run again. */
export async function sendNext(
  context: Context,
  session: string,
  sent: Sent,
  isWaiting: boolean,
): Promise<Taken | undefined> {
  const { db } = context.store;
  const [last, earlier] = await Promise.all([lastMessage(db, session), messageWithKey(db, session, sha256(sent.id))]);
  const isLastAgain = earlier?.seq === last?.seq && earlier?.digest === digestOf(sent);
  const retried = earlier && isLastAgain && !isWaiting && (await retryFailed(context, earlier));
  if (retried) return { message: retried.message, after: retried.message.seq, allThrough: retried.seq };
  if (earlier && (await isRepeat(context, sent, earlier, last))) {
    if (earlier.unseen_after) await setUnseen(db, earlier, null);
    return { message: earlier, after: earlier.seq };
  }
  if (!earlier && sent.isAnswered) return undefined;

  const { cut, missing, run: asked } = await placementOf(context, session, sent, last, earlier);
  const input = await inputOf(context, { session }, sent, missing);
  if (cut !== undefined) {
    // An edit that will be refused must not cost the answer in progress. Stopping makes room in the queue, but no budget.
    const { store, tenant, principal } = context;
    const spent = await spentLimit(
      context,
      tenant,
      await store.sessions.userOf(tenant, session),
      principal.limits ?? {},
    );
    if (spent) throw new ApiError('quota_exceeded', spent);
    await stopAll(context, session);
  }
  const reply = cut === undefined && isWaiting ? await replyIn(context, session, sent, input) : undefined;
  let stopped: string | undefined;
  const join = async (tx: Transaction): Promise<string | undefined> => {
    const open = await tx.runs.current(context.tenant, session);
    if ((await lastMessage(tx.db, session))?.seq !== last?.seq || (open && cut !== undefined)) throw new Overtaken();
    if (cut !== undefined) {
      await rewindIn(tx, context.tenant, session, cut - 1);
      await forgetFrom(tx.db, session, cut);
    }
    if (!open || open.cancelling) return undefined;
    // One that has not begun will read both messages before it does anything.
    if (open.status === 'queued') return open.id;
    const pending = open.status === 'waiting' ? await tx.actions.openIn(context.tenant, session) : [];
    if (reply && pending.some(({ call_id }) => call_id === reply.call_id)) {
      await resolveAction(tx, context.tenant, session, reply);
      return open.id;
    }
    const isLetGo = pending.some((action) => sent.mayAnswer(action) && !action.background);
    const isInBackground = pending.length > 0 ? pending.every(({ background }) => background) : last?.unseen_after;
    if (!isLetGo && (asked !== open.id || isInBackground)) return open.id;
    await tx.append(context.tenant, { session, events: cancelEvents(open, context.principal.actor), wake: 'silently' });
    stopped = open.id;
    return undefined;
  };
  const started = await startRun(
    cut === undefined ? context : audited(context, 'session.rewound'),
    { session, join },
    input,
  );
  // Its subagents, and its end if no worker holds it.
  if (stopped) await cancelRun(context, session, stopped);
  const unseen = cut === undefined ? last?.unseen_after : undefined;
  if (last && unseen) await setUnseen(db, last, null);
  return { message: messageOf(sent, started), after: unseen ?? started.seq };
}

/** The message as the answer to the question that the page was asked, if that is all that waits for it. It is an input as well. */
async function replyIn(
  context: Context,
  session: string,
  sent: Sent,
  { content }: RunInput,
): Promise<Resolution | undefined> {
  const open = (await context.store.actions.openIn(context.tenant, session)).filter(
    (action) => sent.mayAnswer(action) && !action.background,
  );
  const [first] = open;
  if (!first || open.some(({ kind }) => kind !== 'question')) return undefined;
  // After Stop, the page may never have been shown it.
  if (sent.history.at(-1)?.text.includes(questionIn(first).question) === false) return undefined;
  const words = textOf(sent.about ? content.slice(0, -1) : content);
  return answerInChat(await prepareAnswers(context, session), first, words);
}

/** A message that comes again runs once, unless it has changed or the page has dropped the later turns to have it answered anew. */
async function isRepeat(
  { store }: Context,
  sent: Sent,
  earlier: ThreadMessage,
  last?: ThreadMessage,
): Promise<boolean> {
  if (sent.isRedone || earlier.digest !== digestOf(sent)) return false;
  if (earlier.seq === last?.seq || sent.isAnswered) return true;
  // A page that sends no history says nothing about later turns.
  return sent.history.length === 0 && (await lastMessage(store.db, earlier.session_id, earlier.seq)) !== undefined;
}

async function placementOf(
  context: Context,
  session: string,
  { history, input, isRedone }: Sent,
  last?: ThreadMessage,
  redone?: ThreadMessage,
): Promise<Placement> {
  const { store, tenant } = context;
  const previous = history.findLast(({ role }) => role === 'user');
  // The usual cases need no look at the log.
  if (!redone && !previous && !isRedone) return { missing: [] };
  if (!redone && last && previous && sha256(previous.id) === last.key) return { missing: [], run: last.run_id };
  return readingInTurn(context, async () => {
    const known = knownMessagesIn(await store.events.toFold(tenant, session), await messagesBySeq(store.db, session));
    if (redone || previous) return place(known, history, redone?.seq);
    // The page has its own id for the message, and no earlier one that would tell its place.
    return place(known, history, onlyMessage(known, typeof input === 'string' ? input : textOf(input)));
  });
}

/** Cancels the session's open runs, and waits for their ends. */
export async function stopAll(context: Context, session: string): Promise<void> {
  const deadline = Date.now() + STOP_PATIENCE_MS;
  for (;;) {
    const open = await context.store.runs.current(context.tenant, session);
    if (!open) return;
    if (Date.now() >= deadline)
      throw new ApiError('conflict', 'The answer in progress has not stopped yet. Try again.');
    await cancelRun(context, session, open.id);
    await endedRun(context, session, open.id, Math.max(deadline - Date.now(), 1));
  }
}

async function inputOf(
  context: Context,
  whose: Parameters<typeof takeInput>[1],
  sent: Sent,
  history: PageMessage[],
): Promise<RunInput> {
  const { input, about, terms } = sent;
  const said = history
    .map(({ role, text: words, hasFiles }) => ({ role, text: hasFiles ? `${words}\n${FILES_MISSING}`.trim() : words }))
    .filter((message) => message.text.trim());
  return {
    content: [...(await takeInput(context, whose, input)), ...(about ? [text(tagged(PAGE_TAG, about))] : [])],
    when_busy: 'steer',
    exchange: terms.client_tools && { terms, echo: {} },
    after: (run, input_id) =>
      said.map(({ role, text: words }) =>
        draft('history_added', run, { input_id, message: { role, content: [text(words)] } }),
      ),
    row: (started) => ({ table: threadMessages, values: messageOf(sent, started) }),
  };
}

function messageOf(sent: Sent, { session, run, seq }: Started): ThreadMessage {
  const [key, page_id] = [sha256(sent.id), JSON.stringify(sent.id)];
  return { session_id: session, key, page_id, digest: digestOf(sent), run_id: run, seq, unseen_after: null };
}

function digestOf({ input }: Sent): string {
  return sha256(canonicalJson(input));
}
