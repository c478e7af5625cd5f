import { LRUCache } from 'lru-cache';
import { advance, canAdvance } from '../core/fold.js';
import { type Folded, UNFOLDED } from '../log/snapshots.js';
import { eventOf, type StoredEvent } from '../log/stored-event.js';
import { MIB } from '../protocol/limits.js';

/** The folds of sessions that this worker may drive again, so that it need not read their logs. */
export class Folds extends LRUCache<string, Folded> {
  constructor() {
    super({ max: 10_000, maxSize: 64 * MIB, sizeCalculation: (folded) => folded.size });
  }

  /** Takes in what this process has just committed, if that comes next. */
  follow(session: string, stored: StoredEvent[]): void {
    const { state, cursor, size, unsaved } = this.get(session) ?? UNFOLDED;
    const events = stored[0]?.seq === cursor + 1 ? stored.map(eventOf) : [];
    if (events.length === 0 || !canAdvance(events)) return;
    this.set(session, {
      state: advance(state, events),
      cursor: cursor + events.length,
      size: stored.reduce((sum, { data }) => sum + data.length, size),
      unsaved: unsaved + events.length,
    });
  }
}
