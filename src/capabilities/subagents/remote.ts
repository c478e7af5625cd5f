import { Message, SendMessageConfiguration, type Task } from '@a2a-js/sdk';
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from '@a2a-js/sdk/client';
import { type CallScope, failed, type ToolResult, unanswered } from '../../core/ports/capability.js';
import type { Egress } from '../../egress/egress.js';
import { messageOf } from '../../lib/errors.js';
import { sleep, withTimeout } from '../../lib/time.js';
import type { RemoteAgent } from '../../protocol/connections.js';
import { HOPS, hopsIn } from '../../protocol/delegation.js';
import { MIB } from '../../protocol/limits.js';
import { isAtWork, isOver, reportOf } from './remote-report.js';

const DEFAULT_TIMEOUT_S = 600;
const MAX_BYTES = 8 * MIB;
/** After a cancel or a timeout: the time to learn the task's id, if that is on its way, and to cancel the task. */
const GRACE_MS = 3000;
const POLL_MS = { first: 50, longest: 2000 };
const MAX_FAILED_POLLS = 10;

/** Has an A2A agent do a task. The message is sent once; only looks at the task are repeated. */
export function askRemote(egress: Egress, remote: RemoteAgent, prompt: string, scope: CallScope): Promise<ToolResult> {
  return withTimeout((remote.timeout_s ?? DEFAULT_TIMEOUT_S) * 1000, scope.signal, async (signal) => {
    let client: Client;
    try {
      client = await connect(egress, remote, (await scope.secrets()).headers(remote.headers), signal);
      signal.throwIfAborted();
    } catch (error) {
      if (scope.signal.aborted) return unanswered('The task', error, scope);
      return failed(`Nothing was sent, because "${remote.name}" could not be reached: ${messageOf(error)}`);
    }
    const message = Message.fromJSON({
      messageId: scope.callId,
      role: 'ROLE_USER',
      parts: [{ text: prompt }],
      metadata: { [HOPS]: hopsIn(scope.state.fields.metadata) + 1 },
    });
    return carryOut(client, message, signal).then(reportOf, (error) => unanswered('The task', error, scope));
  });
}

function connect(
  egress: Egress,
  { url }: RemoteAgent,
  ours: Record<string, string>,
  signal: AbortSignal,
): Promise<Client> {
  const home = new URL(url);
  const fetchImpl: typeof fetch = async (target, init = {}) => {
    const to = new URL(`${target}`);
    const headers = new Headers(init.headers);
    // A card may name any URL.
    if (to.origin === home.origin) for (const [name, value] of Object.entries(ours)) headers.set(name, value);
    const response = await egress.fetch(
      to,
      { ...init, headers, signal: init.signal ?? signal },
      { maxBytes: MAX_BYTES },
    );
    if (response.ok || response.headers.get('content-type')?.includes('json')) return response;
    await response.body?.cancel();
    throw new Error(`${to.host} answered HTTP ${response.status}`);
  };
  const options = { fetchImpl, legacyCompat: { enabled: true } };
  const card = new URL(home);
  if (!card.pathname.endsWith('.json'))
    card.pathname = `${card.pathname.replace(/\/$/, '')}/.well-known/agent-card.json`;
  return new ClientFactory({
    transports: [new JsonRpcTransportFactory(options), new RestTransportFactory(options)],
    cardResolver: new DefaultAgentCardResolver(options),
  }).createFromUrl(card.href, '');
}

async function carryOut(client: Client, message: Message, signal: AbortSignal): Promise<Message | Task> {
  const late = new AbortController();
  signal.addEventListener('abort', () => setTimeout(() => late.abort(signal.reason), GRACE_MS).unref());
  const configuration = SendMessageConfiguration.fromJSON({ returnImmediately: true, historyLength: 1 });
  const request = { tenant: '', message, configuration, metadata: undefined };
  const answer = await client.sendMessage(request, { signal: late.signal });
  if ('messageId' in answer) return answer;

  const { id } = answer;
  let task = answer;
  try {
    for (let pause = POLL_MS.first, failures = 0; isAtWork(task); pause = Math.min(pause * 2, POLL_MS.longest)) {
      await sleep(pause, signal);
      signal.throwIfAborted();
      try {
        task = await client.getTask({ tenant: '', id, historyLength: 1 }, { signal });
        failures = 0;
      } catch (error) {
        if (++failures >= MAX_FAILED_POLLS) throw error;
      }
    }
    return task;
  } finally {
    // Nobody will come back for it. That goes for a task that asks for input too.
    if (!isOver(task))
      await withTimeout(GRACE_MS, late.signal, (signal) =>
        client.cancelTask({ tenant: '', id, metadata: undefined }, { signal }),
      ).catch(() => {});
  }
}
