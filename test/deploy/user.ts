// A client as the docs describe it, which retries with an Idempotency-Key and resumes by seq.
// The chaos run's users do the same, but give up sooner than an emulated pod starts.
import assert from 'node:assert/strict';
import type { Workload } from '../../bench/chaos/workload.js';
import { type Client, type Seen, Session } from '../support/client.js';
import { faultsOf } from '../support/invariants.js';
import { succeeds } from './machine.js';

/** A connection to a pod that was killed may stay silent. */
const REQUEST_MS = 60_000;

export class User {
  /** The tags of the runs that have ended. */
  readonly ended: string[] = [];
  private readonly seen: Seen[] = [];

  constructor(
    private readonly api: Client,
    private readonly kind: string,
    private readonly workload: Workload,
  ) {}

  /** Starts run after run until it is stopped. Then it checks that nothing was lost or done twice, and gives the log. */
  async work(stopped: AbortSignal) {
    const { id } = await this.post('/v1/sessions', { agent: this.workload.agent, files: { ledger: '' } }, this.kind);
    const session = new Session(this.api, id);
    while (!stopped.aborted) {
      const tag = `${this.kind}${this.ended.length}`;
      await this.post(`${session.path}/runs`, { input: `${this.kind} ${tag}` }, tag);
      await succeeds(() => this.readRun(session), `${tag} to end`);
      assert.equal(this.seen.at(-1)?.data.status, 'completed', JSON.stringify(this.seen.at(-1)));
      this.ended.push(tag);
    }
    const log = await session.events();
    assert.deepEqual(this.seen, log.slice(0, this.seen.length));
    assert.deepEqual(faultsOf(log), []);
    assert.equal(log.filter(({ type }) => type === 'input_received').length, this.ended.length);
    const { happened, owed } = await this.workload.effects(session, log, this.ended);
    assert.deepEqual(happened.toSorted(), [...owed].toSorted());
    return log;
  }

  /** It throws if the stream breaks first. */
  private async readRun(session: Session) {
    for await (const event of session.follow(this.seen.at(-1)?.seq, AbortSignal.timeout(REQUEST_MS))) {
      this.seen.push(event);
      if (event.type === 'agent_end') return;
      if (event.type !== 'action_required') continue;
      const { kind, call_id } = event.data;
      const answer = kind === 'approval' ? { decision: 'allow' } : { output: 'yes' };
      await this.post(`${session.path}/actions/${call_id}`, answer, call_id);
    }
    throw new Error('the stream has ended');
  }

  /** Only a broken connection or a 503 is tried again. */
  private async post(path: string, body: object, key: string) {
    const send = async () => {
      const signal = AbortSignal.timeout(REQUEST_MS);
      const response = await this.api.send('POST', path, body, { 'idempotency-key': key }, signal);
      assert.notEqual(response.status, 503);
      return { status: response.status, answer: (await response.json()) as { id: string } };
    };
    const { status, answer } = await succeeds(send, `an answer from ${path}`);
    assert(status < 300, `${path} gave ${status}: ${JSON.stringify(answer)}`);
    return answer;
  }
}
