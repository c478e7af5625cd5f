import { type LiveCall, LiveRun, RESTART, type RunChange } from '../../core/live-run.js';
import type { PendingAction } from '../../protocol/actions.js';
import { type Outcome, textOf } from '../../protocol/content.js';
import type { Event } from '../../protocol/events.js';
import type { Source, StopReason } from '../../protocol/runs.js';

/** For the person who reads the chat. */
const STOPPED: Partial<Record<StopReason, string>> = {
  budget: 'The answer was stopped, because a limit on its cost has been reached.',
  timeout: 'The answer was stopped, because it took too long.',
  max_turns: 'The answer was stopped, because it took too many steps.',
  length: 'The answer was stopped, because it grew too long.',
};

/** What a chat front end shows. */
export type Part =
  | { type: 'step' }
  | { type: 'text_start' | 'text_end'; id: string }
  | { type: 'text'; id: string; delta: string }
  | ({ type: 'call' } & LiveCall)
  | { type: 'result'; id: string; outcome: Outcome; text: string; sources: Source[] }
  /** One of the next two comes last. `asked` is what the front end is to answer, and `unsaid` the next question if it is new to it. */
  | { type: 'pause'; asked: PendingAction[]; unsaid: PendingAction[] }
  /** With a `code`, the stream could not go on, though the run may. */
  | { type: 'end'; error?: string; code?: string; isCancelled?: boolean };

/** What the front end has already, and is not sent again. */
export interface Had {
  /** The length of each message's text. */
  texts: ReadonlyMap<string, number>;
  calls: ReadonlySet<string>;
  results: ReadonlySet<string>;
}

export const NOTHING: Had = { texts: new Map(), calls: new Set(), results: new Set() };

/** Turns a run's events into the parts that the front end lacks. */
export class Reader {
  private readonly run = new LiveRun('thinking');
  /** How much of each message's text has been read. */
  private readonly read = new Map<string, number>();
  private readonly open = new Set<string>();
  private readonly shown: Set<string>;

  constructor(private readonly had: Had) {
    this.shown = new Set(had.calls);
  }

  take(events: Event[]): Part[] {
    const changes = events.flatMap((event) => [...this.run.take(event)]);
    return changes.flatMap((change) => this.partsOf(change));
  }

  call(made: Omit<LiveCall, 'message'>): Part[] {
    if (this.shown.has(made.call_id)) return [];
    this.shown.add(made.call_id);
    return [{ ...this.run.callOf(made), ...made, type: 'call' }];
  }

  /** Closes the texts that are open, before a stream ends early. */
  closeAll(): Part[] {
    return [...this.open].flatMap((id) => this.closing(id, ''));
  }

  /** As a link in Markdown, which front ends show without being taught. */
  signIn({ call_id, name, url }: PendingAction): Part[] {
    return url && !this.read.has(call_id) ? this.closing(call_id, `[Sign in to ${name}](${url}) to go on.`) : [];
  }

  private partsOf(change: RunChange): Part[] {
    switch (change.type) {
      case 'turn':
        return [{ type: 'step' }];
      case 'grew': {
        const { message, isDiscarded } = change.passage;
        // An attempt that has been discarded before any of it was sent is left out.
        return isDiscarded && !this.read.has(message) && !this.had.texts.has(message)
          ? []
          : this.text(message, change.delta);
      }
      case 'finished':
        return this.closing(change.message, '');
      // A text that is still open was discarded.
      case 'began':
        return [...this.open].flatMap((id) => this.closing(id, RESTART));
      case 'called':
        return this.call(change.call);
      case 'returned': {
        const { call_id: id, outcome, content, sources = [] } = change.result;
        if (this.had.results.has(id)) return [];
        return [...this.call(change.call), { type: 'result', id, outcome, text: textOf(content), sources }];
      }
      case 'ended': {
        const { status, stop_reason, error } = change.end;
        if (status === 'cancelled') return [...this.closeAll(), { type: 'end', isCancelled: true }];
        const why = STOPPED[stop_reason] ?? `The run ended as ${stop_reason}. ${error?.message ?? ''}`.trim();
        return [...this.closeAll(), { type: 'end', error: status === 'completed' ? undefined : why }];
      }
      default:
        return [];
    }
  }

  private text(id: string, piece: string): Part[] {
    const at = this.read.get(id) ?? 0;
    if (piece) this.read.set(id, at + piece.length);
    const delta = piece.slice(Math.max((this.had.texts.get(id) ?? 0) - at, 0));
    if (!delta) return [];
    const start: Part[] = this.open.has(id) ? [] : [{ type: 'text_start', id }];
    this.open.add(id);
    return [...start, { type: 'text', id, delta }];
  }

  private closing(id: string, rest: string): Part[] {
    const parts = this.text(id, rest);
    return this.open.delete(id) ? [...parts, { type: 'text_end', id }] : parts;
  }
}
