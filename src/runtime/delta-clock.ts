import type { Tap } from '../core/ports/model.js';

const SHORTEST_MS = 25;
const LONGEST_MS = 500;
/** What one more stream adds to the wait, which keeps a worker's writes of deltas to about 2,000 a second. */
const MS_PER_STREAM = 0.5;
/** With fewer streams a tick holds too few chunks to be worth it. */
const STREAMS_TO_PAUSE = 64;

/**
 * Says when the deltas that have gathered are committed: for all sessions at once, so that they share a statement.
 * Under load the providers' streams are also read only then, since a wake-up for each chunk costs more than the chunk.
 */
export class DeltaClock {
  private due = new Set<() => void>();
  private flowing = new Set<Tap>();
  private paused = new Set<Tap>();
  private isSet = false;
  private since = 0;

  /** Calls it once, at the next tick. */
  wait(flush: () => void): void {
    this.due.add(flush);
    if (!this.isSet) this.set();
  }

  /** For each read of a stream. */
  readonly pace = (tap: Tap): void => {
    this.flowing.add(tap);
    if (!this.isSet) this.set();
  };

  private set(): void {
    this.isSet = true;
    this.since = performance.now();
    setTimeout(this.open, SHORTEST_MS);
  }

  private readonly open = (): void => {
    const streams = Math.max(this.due.size, this.paused.size);
    const left = Math.min(streams * MS_PER_STREAM, LONGEST_MS) - (performance.now() - this.since);
    if (left > 1) return void setTimeout(this.open, left);
    for (const tap of this.paused) tap.resume();
    // Sockets are read between now and then.
    setImmediate(this.tick);
  };

  private readonly tick = (): void => {
    const { due, flowing } = this;
    [this.due, this.flowing, this.isSet] = [new Set(), new Set(), false];
    this.paused = flowing.size >= STREAMS_TO_PAUSE ? flowing : new Set();
    for (const tap of this.paused) tap.pause();
    if (this.paused.size > 0) this.set();
    for (const flush of due) flush();
  };
}
