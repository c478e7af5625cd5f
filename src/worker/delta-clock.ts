const SHORTEST_MS = 25;
const LONGEST_MS = 500;
/** What one more stream adds to the wait, which keeps a worker's writes of deltas to 1,250 a second. */
const MS_PER_STREAM = 0.8;

/** Says when the deltas that have gathered are committed: for all sessions at once, so that they share a statement. */
export class DeltaClock {
  private due = new Set<() => void>();
  private timer?: NodeJS.Timeout;
  private since = 0;

  /** Calls it once, at the next tick. */
  wait(flush: () => void): void {
    this.due.add(flush);
    if (this.timer) return;
    this.since = performance.now();
    this.timer = setTimeout(this.tick, SHORTEST_MS);
  }

  private readonly tick = (): void => {
    const left = Math.min(this.due.size * MS_PER_STREAM, LONGEST_MS) - (performance.now() - this.since);
    this.timer = left > 1 ? setTimeout(this.tick, left) : undefined;
    if (this.timer) return;
    const { due } = this;
    this.due = new Set();
    for (const flush of due) flush();
  };
}
