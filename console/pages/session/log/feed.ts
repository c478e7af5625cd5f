import {
  EMPTY_TRANSCRIPT,
  type Event,
  reduceTranscript,
  type Session,
  type SessionHandle,
  type Transcript,
} from '../../../../src/client/index.js';

const PUBLISH_MS = 40;

export interface Snapshot {
  /** As it was when the page opened. */
  session: Session;
  transcript: Transcript;
  /** The events without the deltas. It is a new array only when it has grown. */
  log: readonly Event[];
}

/** Folds a session's events, and hands out the result in batches, so that a burst is one render. */
export class Feed {
  private session?: Session;
  private transcript = EMPTY_TRANSCRIPT;
  private log: readonly Event[] = [];
  private fresh: Event[] = [];
  private timer?: ReturnType<typeof setTimeout>;

  constructor(
    private readonly handle: SessionHandle,
    private readonly publish: (snapshot: Snapshot) => void,
  ) {}

  /** Reads on from where it stopped, until it is aborted or fails. */
  async read(signal: AbortSignal, onConnected: () => void): Promise<void> {
    this.session = await this.handle.get();
    onConnected();
    if (this.transcript.seq === 0) await this.readHistory(signal);
    for await (const event of this.handle.follow({ after: this.transcript.seq, signal })) this.take(event);
  }

  /** Only the last run can have a half-written message, so the deltas before it are never fetched. */
  private async readHistory(signal: AbortSignal): Promise<void> {
    const history: Event[] = [];
    for await (const event of this.handle.events({ deltas: false })) {
      signal.throwIfAborted();
      history.push(event);
    }
    const start = history.findLast((event) => event.type === 'agent_start');
    const isOver = history.some((event) => event.type === 'agent_end' && event.run_id === start?.run_id);
    for (const event of history) if (!start || isOver || event.seq <= start.seq) this.take(event);
  }

  private take(event: Event): void {
    if (event.seq <= this.transcript.seq) return;
    this.transcript = reduceTranscript(this.transcript, event);
    if (event.type !== 'message_update' && event.type !== 'tool_execution_update') this.fresh.push(event);
    this.timer ??= setTimeout(() => this.flush(), PUBLISH_MS);
  }

  private flush(): void {
    this.timer = undefined;
    if (this.fresh.length > 0) this.log = this.log.concat(this.fresh.splice(0));
    const { session, transcript, log } = this;
    if (session && transcript.seq >= session.last_seq) this.publish({ session, transcript, log });
  }
}
