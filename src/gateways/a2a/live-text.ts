import type { Event } from '../../protocol/events.js';

export interface Change {
  text: string;
  /** Otherwise it replaces all that was sent. */
  append: boolean;
}

/** The text of a run's latest message, and how much of that a client has. */
export class LiveText {
  private message: string | undefined;
  private sent = '';
  private unsent = '';
  private isStale = false;

  take({ type, data }: Event): void {
    // A flow's nodes speak at the same time, and none of them is its answer.
    if ((type === 'message_start' || type === 'message_discarded') && data.step === undefined) {
      this.message = data.message_id;
      this.unsent = '';
      this.isStale = this.sent !== '';
    } else if (type === 'message_update' && data.kind === 'text' && data.message_id === this.message) {
      this.unsent += data.delta;
    }
  }

  /** What brings the client up to date, if it is not. */
  change(): Change | undefined {
    if (!this.unsent && !this.isStale) return undefined;
    const change = { text: this.unsent, append: !this.isStale && this.sent !== '' };
    this.sent = change.append ? this.sent + change.text : change.text;
    this.unsent = '';
    this.isStale = false;
    return change;
  }

  /** What leaves the client with exactly the run's answer. */
  last(answer: string): Change | undefined {
    if (!this.sent) return answer ? { text: answer, append: false } : undefined;
    const append = answer.startsWith(this.sent);
    return { text: append ? answer.slice(this.sent.length) : answer, append };
  }
}
