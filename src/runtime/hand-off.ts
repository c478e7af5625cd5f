// The short way between an API node and a worker, which saves the round trips of a job and of a read after each hint.
// Nothing depends on it: without an answer the API node appends by itself, and the hints are sent all the same.

import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Links } from '../infra/links/links.js';
import { sha256 } from '../lib/crypto.js';
import { linesOf } from '../lib/lines.js';
import { within } from '../lib/time.js';
import type { Appended, Commit, Write } from '../log/append.js';
import type { Feed } from '../log/feed.js';
import type { Store } from '../log/store.js';
import { KIB, MIB } from '../protocol/limits.js';
import type { Worker } from './worker.js';

const [WORK, NEW_SESSION] = ['work', 'new session'];
/** A larger commit is read from the database, and so is all that follows once this much waits to be sent. */
const MOST_BYTES = 256 * KIB;
/** A larger input or first event is not sent, since it has to fit a stream's header. */
const MOST_HEADER_BYTES = 32 * KIB;
/** A worker that is slower than this to append an input is busy or frozen. */
const PATIENCE_MS = 250;

interface Work {
  tenant: string;
  session: string;
  /** For the worker to append, and answer for in its first line. Unset if the API node has appended. */
  write?: Write;
}

/** An API node's end. */
export class HandOffs {
  constructor(
    private readonly links: Links,
    private readonly feed: Feed,
    private readonly store: Store,
  ) {}

  /** Has a worker append an input, so that the first turn can share its commit. */
  async appendWork(tenant: string, write: Write): Promise<Appended> {
    const { session } = write;
    const answer = mayBeSentTwice(write) && fitsHeader(write) ? this.send({ tenant, session, write }) : undefined;
    const answered = answer && (await within(PATIENCE_MS, answer)) ? await answer : undefined;
    if (answered) return answered;
    const appended = await this.store.append(tenant, write);
    if (appended.outcome === 'ok') void this.send({ tenant, session });
    return appended;
  }

  /** Tells a worker of a new session, so that it need not read it when the first input comes. */
  onCommit({ tenant, session, lastSeq, events }: Commit): void {
    if (events[0]?.seq === 1 && fitsHeader(events))
      this.open(NEW_SESSION, { tenant, session, lastSeq, events })?.resume().end();
  }

  /** Resolves to the worker's answer, if it gives one. Its commits are passed to the feed from then on. */
  private async send(work: Work): Promise<Appended | undefined> {
    const stream = this.open(WORK, work);
    if (!stream) return undefined;
    return new Promise((answer) => {
      // The hints take over from a link that breaks.
      this.relay(stream, work.session, answer)
        .catch(() => {})
        .finally(() => {
          answer(undefined);
          stream.destroy();
        });
    });
  }

  private async relay(stream: Duplex, session: string, answer: (appended: Appended) => void): Promise<void> {
    for await (const line of linesOf(stream, 8 * MIB)) {
      const told: Appended | Pick<Commit, 'lastSeq' | 'events'> = JSON.parse(line.toString());
      if ('outcome' in told) {
        answer(told);
        // By then the request follows the session, if it is going to.
        await nextTurn();
      } else if (!this.feed.isFollowed(session)) return;
      this.feed.onCommit({ ...told, session });
    }
  }

  /** To the same worker for the same session, whose sandbox may be warm there. */
  private open(service: string, header: Work | Commit): Duplex | undefined {
    const workers = this.links.workers();
    const worker = workers[Number.parseInt(sha256(header.session).slice(0, 8), 16) % workers.length];
    return worker ? this.links.open(worker, service, header) : undefined;
  }
}

/** Its key lets only one of the two in, and neither is refused for what the other would have found. */
function mayBeSentTwice({ once, expect, expectRun, row }: Write): boolean {
  return once !== undefined && expect === undefined && expectRun === undefined && !row;
}

function fitsHeader(value: object): boolean {
  return Buffer.byteLength(JSON.stringify(value)) <= MOST_HEADER_BYTES;
}

/** A worker's end. Returns what sends API nodes each commit of a session that they handed off, while the worker has it. */
export function takeHandOffs(links: Links, worker: Worker): (commit: Commit) => void {
  const streams = new Map<string, Duplex>();
  links.serve(NEW_SESSION, (stream, commit) => {
    worker.onCommit(commit as Commit);
    stream.resume().end();
  });
  links.serve(WORK, async (stream, header) => {
    const { tenant, session, write } = header as Work;
    stream.resume();
    if (write) {
      const { lease: _, ...appended } = await worker.appendWork(tenant, write);
      stream.write(`${JSON.stringify(appended)}\n`);
      if (appended.outcome !== 'ok') return void stream.end();
    }
    streams.get(session)?.end();
    streams.set(session, stream);
    await (write ? worker.freed(session) : worker.expect(tenant, session));
    if (streams.get(session) !== stream) return;
    streams.delete(session);
    stream.end();
  });
  return ({ session, lastSeq, events }) => {
    const stream = streams.get(session);
    if (!stream?.writable || stream.writableLength > MOST_BYTES) return;
    const isSmall = events.reduce((sum, { data }) => sum + data.length, 0) <= MOST_BYTES;
    stream.write(`${JSON.stringify({ lastSeq, events: isSmall ? events : [] })}\n`);
  };
}
