import { every, type Routine } from '../lib/time.js';
import { KIB } from '../protocol/limits.js';
import type { Commit } from './append.js';
import type { Tables } from './store.js';
import type { StoredEvent } from './stored-event.js';

const POLL_MS = 2000;
/** Of a tail, and of a page that a reader holds while it is being sent. */
const RECENT_BYTES = 256 * KIB;
const ROW_BYTES = 200;

/** The end of one session's log, shared by all its readers on this node. */
class Tail {
  gone = false;
  /** `recent` holds every event after `base`, through `head`. */
  private recent: StoredEvent[] = [];
  private bytes = 0;
  private base: number;
  /** The furthest seq that anyone has heard of. */
  private heard: number;
  private reading = false;
  private quiet = false;
  /** Each is called when there are new events, or there can be no more. */
  readonly readers = new Set<() => void>();
  /** The pages before `base` that are being read, by their cursors. */
  private readonly pages = new Map<number, Promise<StoredEvent[]>>();

  constructor(
    public head: number,
    private readonly read: (after: number) => Promise<StoredEvent[]>,
    private readonly onError: (error: unknown) => void,
  ) {
    this.base = head;
    this.heard = head;
  }

  /** The events after a cursor, or undefined if it is so far behind that they must be read from the database. */
  after(cursor: number): StoredEvent[] | undefined {
    if (cursor < this.base) return undefined;
    return this.recent.slice(this.recent.findLastIndex((event) => event.seq <= cursor) + 1);
  }

  /** A page from the database. Readers that ask together, as they do after a restart, share one. */
  pageAfter(cursor: number): Promise<StoredEvent[]> {
    const page = this.pages.get(cursor) ?? this.read(cursor).finally(() => this.pages.delete(cursor));
    this.pages.set(cursor, page);
    return page;
  }

  clear(): void {
    this.trim(0);
    this.pages.clear();
  }

  onCommit(lastSeq: number, events: StoredEvent[] = []): void {
    this.heard = Math.max(this.heard, lastSeq);
    if (events[0]?.seq === this.head + 1) this.extend(events);
    if (this.heard > this.head) void this.catchUp();
  }

  async catchUp(): Promise<void> {
    if (this.reading) return;
    this.reading = true;
    try {
      for (let before = -1; before < 0 || this.heard > Math.max(before, this.head); ) {
        const wanted = this.heard;
        const events = await this.read(this.head);
        this.extend(events.filter((event) => event.seq > this.head));
        before = events.length > 0 ? 0 : wanted;
      }
    } catch (error) {
      // The poll tries again, and readers keep their connections meanwhile.
      this.onError(error);
    } finally {
      this.reading = false;
    }
  }

  /** Called at each poll: a session in which nothing happens keeps nothing in memory. */
  age(): void {
    if (this.quiet) this.trim(0);
    this.quiet = true;
  }

  end(): void {
    this.gone = true;
    for (const wake of this.readers) wake();
  }

  private extend(events: StoredEvent[]): void {
    if (events.length === 0) return;
    // Before the new events go in, so that even a large one is there for the readers that it wakes.
    this.trim(RECENT_BYTES);
    for (const event of events) {
      this.recent.push(event);
      this.bytes += event.data.length + ROW_BYTES;
      this.head = event.seq;
    }
    this.quiet = false;
    for (const wake of this.readers) wake();
  }

  private trim(bytes: number): void {
    for (let oldest = this.recent[0]; oldest && this.bytes > bytes; oldest = this.recent[0]) {
      this.recent.shift();
      this.bytes -= oldest.data.length + ROW_BYTES;
      this.base = oldest.seq;
    }
  }
}

export interface Following {
  /** The reader's cursor. */
  after: number;
  /** A seq that the log is known to have reached, at or past the cursor. */
  known: number;
  /** The event after `known`, if this process has only just committed it. There is then nothing later to look for. */
  fresh?: StoredEvent;
}

export interface Reader {
  /** The next events, in order. Undefined once it is closed, the session is deleted or a failover has cut its log short. */
  next(): Promise<StoredEvent[] | undefined>;
  /** Must be called, and may be called again. */
  close(): void;
}

/**
 * Follows logs live. Readers pull, so one that stalls holds a cursor and no buffer. The database is asked once for
 * each node and not for each reader, and not at all for what this process has itself committed.
 */
export class Feed {
  private readonly tails = new Map<string, Tail>();
  private readonly poll: Routine;

  constructor(
    private readonly tables: Tables,
    private readonly onError: (error: unknown) => void,
  ) {
    this.poll = every(POLL_MS, () => this.lookAtAll(), onError);
  }

  onCommit({ session, lastSeq, events }: Pick<Commit, 'session' | 'lastSeq'> & Partial<Commit>): void {
    this.tails.get(session)?.onCommit(lastSeq, events);
  }

  isFollowed(session: string): boolean {
    return this.tails.has(session);
  }

  forget(session: string): void {
    this.tails.get(session)?.end();
    this.tails.delete(session);
  }

  clearCache(): void {
    for (const tail of this.tails.values()) tail.clear();
  }

  follow(tenant: string, session: string, { after, known, fresh }: Following): Reader {
    const read = async (cursor: number): Promise<StoredEvent[]> =>
      (await this.tables.events.page(tenant, session, { after: cursor, bytes: RECENT_BYTES })).events;
    const tail = this.tails.get(session) ?? new Tail(known, read, this.onError);
    this.tails.set(session, tail);
    let cursor = after;
    let endWait: (() => void) | undefined;
    const wake = (): void => endWait?.();
    // The tail listens first and reads second, or an event between the two would be missed.
    if (tail.readers.add(wake).size === 1 && !fresh) void tail.catchUp();
    else tail.onCommit(fresh?.seq ?? known, fresh && [fresh]);
    return {
      async next() {
        while (tail.readers.has(wake) && !tail.gone) {
          const shared = tail.after(cursor);
          const events = shared ?? (await tail.pageAfter(cursor));
          const last = events.at(-1);
          if (last) {
            cursor = last.seq;
            return events;
          }
          if (!shared) break;
          await new Promise<void>((resolve) => {
            endWait = resolve;
          });
        }
        return undefined;
      },
      close: () => {
        tail.readers.delete(wake);
        wake();
        if (tail.readers.size === 0 && this.tails.get(session) === tail) this.tails.delete(session);
      },
    };
  }

  stop(): Promise<void> {
    return this.poll.stop();
  }

  private async lookAtAll(): Promise<void> {
    const tails = [...this.tails].map(([session, tail]) => [session, tail, tail.head] as const);
    if (tails.length === 0) return;
    const lastSeqs = await this.tables.sessions.lastSeqs(tails.map(([session]) => session));
    for (const [session, tail, headBefore] of tails) {
      const lastSeq = lastSeqs.get(session);
      tail.age();
      if (lastSeq === undefined || lastSeq < headBefore) this.forget(session);
      else tail.onCommit(lastSeq);
    }
  }
}
