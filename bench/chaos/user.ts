import { setTimeout as sleep } from 'node:timers/promises';
import { Client, type Seen, Session } from '../../test/support/client.js';
import { faultsOf } from '../../test/support/invariants.js';
import type { Send, Workload } from './workload.js';

const REQUEST_MS = 5000;
const STUCK_MS = 120_000;

export interface Tally {
  runs: number;
  events: number;
  recoveries: number;
  /** Runs that ended otherwise than as completed. */
  failed: number;
  reasons: string[];
  lost: number;
  repeated: number;
  doubled: number;
  stuck: number;
  faults: string[];
}

/** One client with one session. It behaves as the docs say: it retries with an Idempotency-Key, and resumes by seq. */
export class User {
  private readonly seen: Seen[] = [];
  private readonly acknowledged = new Map<string, string>();
  private readonly late = new Map<string, string>();
  private readonly done = new AbortController();
  private id = '';
  private node = 0;
  private looked = 0;

  constructor(
    private readonly name: string,
    private readonly workload: Workload,
    private readonly urls: string[],
    private readonly key: string,
  ) {}

  async work(stopped: AbortSignal, kind: string) {
    this.id = (
      await this.send('POST', '/v1/sessions', { agent: this.workload.agent, files: { ledger: '' } }, this.name)
    ).id;
    const reading = this.read();
    for (let n = 0; !stopped.aborted; n++) {
      const tag = `${this.name}r${n}`;
      const run = await this.send('POST', `/v1/sessions/${this.id}/runs`, { input: `${kind} ${tag}` }, tag);
      this.acknowledged.set(run.id, tag);
      const hasEnded = () => this.seen.findLast((event) => event.type === 'agent_end')?.run_id === run.id;
      // A run that is late counts as stuck. It is still read and answered, also for a while after the last fault, so that
      // its later events are not counted as lost.
      const began = Date.now();
      const isLate = () => Date.now() - began > STUCK_MS;
      for (let calmSince = began; !hasEnded() && Date.now() - calmSince < STUCK_MS; await sleep(100)) {
        if (!stopped.aborted) calmSince = Date.now();
        await this.answer();
      }
      if (isLate())
        this.late.set(
          run.id,
          `${tag} ${hasEnded() ? 'ended after' : 'had not ended after'} ${Math.round((Date.now() - began) / 1000)} s`,
        );
      if (!hasEnded()) break;
      await this.workload.afterRun?.(this.send.bind(this), tag, { session_id: this.id, run_id: run.id });
    }
    this.done.abort();
    await reading;
  }

  /** Compares what was seen live with the log as it stands at the end. */
  async tally(): Promise<Tally> {
    const session = this.session();
    const log = await session.events();
    const ends = new Map(
      log.flatMap((event) => (event.type === 'agent_end' ? [[event.run_id, event.data.status]] : [])),
    );
    const started = log.filter((event) => event.type === 'input_received').map((event) => event.run_id);
    const completed = [...this.acknowledged].flatMap(([id, tag]) => (ends.get(id) === 'completed' ? [tag] : []));
    const { happened, owed, faults = [] } = await this.workload.effects(session, log, completed);
    const [live, stored] = [this.seen, log].map((events) => new Set(events.map((event) => JSON.stringify(event)))) as [
      Set<string>,
      Set<string>,
    ];
    const missing = <T>(wanted: Iterable<T>, from: Set<T>) => [...wanted].filter((item) => !from.has(item)).length;
    const failedCalls = log.filter(({ type, data }) => type === 'tool_execution_end' && data.outcome !== 'ok');
    const losses = [
      ...[...live].filter((event) => !stored.has(event)).map((event) => `seen and not stored: ${event}`),
      ...[...stored].filter((event) => !live.has(event)).map((event) => `stored and not seen: ${event}`),
      ...[...owed]
        .filter((effect) => !happened.includes(effect))
        .map(
          (effect) =>
            `${effect} did not happen, with these failed calls: ${JSON.stringify(failedCalls.map(({ data }) => data.content))}`,
        ),
    ].map((loss) => loss.slice(0, 600));
    const doubles = happened
      .toSorted()
      .flatMap((effect, i, all) => (effect === all[i - 1] ? `${effect} happened twice` : []));
    return {
      runs: started.length,
      events: log.length,
      recoveries: log.filter((event) => event.type === 'run_recovered').length,
      failed: ends.size - completed.length,
      reasons: log.flatMap(({ type, data }) =>
        type === 'agent_end' && data.status !== 'completed' ? [data.error?.code ?? data.stop_reason] : [],
      ),
      lost:
        missing(live, stored) +
        missing(stored, live) +
        missing(this.acknowledged.keys(), new Set(started)) +
        missing(owed, new Set(happened)),
      repeated: this.seen.length - new Set(this.seen.map((event) => event.seq)).size,
      doubled: doubles.length + missing(started, new Set(this.acknowledged.keys())),
      stuck: started.filter((run) => !ends.has(run) || this.late.has(run ?? '')).length,
      faults: [...losses, ...doubles, ...faultsOf(log), ...faults, ...this.late.values()]
        .slice(0, 5)
        .map((fault) => `${this.id}: ${fault}`),
    };
  }

  /** Answers each new action twice at once, as two people might. */
  private async answer() {
    const news = this.seen.slice(this.looked);
    this.looked = this.seen.length;
    for (const { data } of news.filter((event) => event.type === 'action_required')) {
      const body = data.kind === 'approval' ? { decision: 'allow' } : { output: 'yes' };
      await Promise.all(
        [1, 2].map(() =>
          this.send('POST', `/v1/sessions/${this.id}/actions/${data.call_id}`, body, data.call_id, { alsoFine: 409 }),
        ),
      );
    }
  }

  private session() {
    return new Session(new Client(this.urls[this.node++ % this.urls.length] ?? '', this.key), this.id);
  }

  private async send(...[method, path, body, key, { headers, alsoFine } = {}]: Parameters<Send>) {
    for (const began = Date.now(); Date.now() - began < STUCK_MS; await sleep(100)) {
      const send = async () => {
        const response = await this.session().api.send(
          method,
          path,
          body,
          { 'idempotency-key': `${key} ${path}`, ...headers },
          AbortSignal.timeout(REQUEST_MS),
        );
        return { status: response.status, answer: (await response.json()) as { id: string } };
      };
      const { status = 503, answer } = (await send().catch(() => undefined)) ?? {};
      if (answer && (status < 300 || status === alsoFine)) return answer;
      if (status !== 503) throw new Error(`${method} ${path} gave ${status}: ${JSON.stringify(answer)}`);
    }
    throw new Error(`${method} ${path} was never answered`);
  }

  /** Drops its connection every few seconds, besides whenever a fault does. */
  private async read() {
    while (!this.done.signal.aborted) {
      const connection = new AbortController();
      const timer = setTimeout(() => connection.abort(), 2000 + (this.seen.length % 7) * 300);
      try {
        for await (const event of this.session().follow(this.seen.at(-1)?.seq, connection.signal))
          this.seen.push(event);
      } catch {
        await sleep(50);
      }
      clearTimeout(timer);
    }
  }
}
