import { LRUCache } from 'lru-cache';
import { advance, canAdvance } from '../core/fold.js';
import type { Commit } from '../log/append.js';
import type { Lease } from '../log/leases.js';
import { type Folded, UNFOLDED } from '../log/snapshots.js';
import { eventOf, type StoredEvent } from '../log/stored-event.js';
import { MIB } from '../protocol/limits.js';

export interface KnownSession extends Folded {
  /** Whose it is, and the epoch of its last lease as far as this worker knows. Unset once another process has been seen to append. */
  lastLease?: Pick<Lease, 'tenant' | 'epoch'>;
}

/** The folds of sessions that this worker may drive again, so that it need not read their logs. */
export class Folds extends LRUCache<string, KnownSession> {
  constructor() {
    super({ max: 10_000, maxSize: 64 * MIB, sizeCalculation: (folded) => folded.size });
  }

  /** Takes in the events of a commit, if they are given and come next. */
  follow({ tenant, session, lastSeq = 0, events = [] }: Pick<Commit, 'session'> & Partial<Commit>): void {
    const known = this.get(session);
    const next = followedBy(known ?? { ...UNFOLDED, lastLease: tenant ? { tenant, epoch: 0 } : undefined }, events);
    if (next) this.set(session, next);
    else if (known && lastSeq > known.cursor) known.lastLease = undefined;
  }
}

/** Undefined unless these events come next, and can be folded without the rest of the log. */
export function followedBy(known: KnownSession, stored: StoredEvent[]): KnownSession | undefined {
  const { state, cursor, size, unsaved, lastLease } = known;
  const events = stored[0]?.seq === cursor + 1 ? stored.map(eventOf) : [];
  if (events.length === 0 || !canAdvance(events)) return undefined;
  return {
    state: advance(state, events),
    cursor: cursor + events.length,
    size: stored.reduce((sum, { data }) => sum + data.length, size),
    unsaved: unsaved + events.length,
    lastLease,
  };
}
