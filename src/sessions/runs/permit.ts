import { isNarrow } from '../../log/session-filters.js';
import type { StoredEvent } from '../../log/stored-event.js';
import type { Context } from '../../platform/services.js';
import { ApiError } from '../../protocol/errors.js';

/** A stream sends nothing more this long after its key has gone from the cache. */
const RECHECK_MS = 2000;
/** And one that has nothing to send gives up its place within this time. */
const IDLE_RECHECK_MS = 15_000;

/** A request's right to go on reading a session. It must be closed. */
export class Permit {
  /** Why the right has ended, if it has. */
  refusal?: ApiError;
  private checkedAt = Date.now();
  private readonly timer?: NodeJS.Timeout;

  constructor(
    private readonly context: Context,
    private readonly session: string,
    private readonly onRefusal: () => void,
  ) {
    // Without the database there is nothing to send either, and the next batch is checked first.
    if (context.reauthenticate) this.timer = setInterval(() => this.check().catch(() => {}), IDLE_RECHECK_MS);
  }

  /** Whether `check` must come before this batch is sent. */
  isDue(batch: StoredEvent[]): boolean {
    const { principal, reauthenticate } = this.context;
    if (!reauthenticate) return false;
    if (Date.now() - this.checkedAt > RECHECK_MS) return true;
    // The session may have been given to another user, whose first words must not reach this one.
    return (!!principal.grant || isNarrow(principal)) && batch.some(({ type }) => type === 'session_updated');
  }

  async check(): Promise<void> {
    this.refusal = (await refusalNow(this.context, this.session)) ?? this.refusal;
    this.checkedAt = Date.now();
    if (this.refusal) this.onRefusal();
  }

  close(): void {
    clearInterval(this.timer);
  }
}

/** Why a request that was let in would not be now, if so. */
export async function refusalNow(context: Context, session?: string): Promise<ApiError | undefined> {
  const { store, tenant, principal, reauthenticate } = context;
  const now = reauthenticate ? await reauthenticate() : principal;
  if (!now) {
    const hasExpired = (principal.grant?.expires ?? Number.POSITIVE_INFINITY) <= Date.now();
    const why = hasExpired
      ? 'The token has expired. Get a new one to go on.'
      : 'The key or token has been revoked, or has expired.';
    return new ApiError('unauthorized', why);
  }
  if (!principal.scopes.every((scope) => now.scopes.includes(scope)))
    return new ApiError('forbidden', 'Your role has been changed meanwhile.');
  if (session === undefined || !isNarrow(principal) || (await store.sessions.isWithin(tenant, session, principal)))
    return undefined;
  return new ApiError('not_found', 'This conversation has been deleted, or given to another user or agent.');
}
