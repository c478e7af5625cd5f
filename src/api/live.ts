import { once } from 'node:events';
import type { ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { within } from '../lib/time.js';
import type { EventStream } from '../platform/streams.js';
import { isOutage } from '../store/database.js';
import { jsonOf } from '../store/stored-event.js';

/** Requests that stay open: streams and waits. They end when their client leaves or the server closes. */
export class LiveRequests {
  private readonly open = new Set<AbortController>();
  private closed = false;

  /** A reader that takes nothing for `stallMs` is dropped. It can resume. */
  constructor(private readonly stallMs: number = 30_000) {}

  signalFor({ raw }: FastifyReply): AbortSignal {
    const controller = new AbortController();
    if (this.closed || raw.destroyed) return AbortSignal.abort();
    this.open.add(controller);
    raw.once('close', () => {
      this.open.delete(controller);
      controller.abort(null);
    });
    return controller.signal;
  }

  /** Sends events as SSE. Without a stream, because its run has ended, the answer is 204, at which an EventSource stops. */
  async send(reply: FastifyReply, stream: EventStream | undefined): Promise<void> {
    if (!stream) return void (await reply.code(204).send());
    const { raw, sse } = reply;
    const signal = this.signalFor(reply);
    reply.header('cache-control', 'no-cache, no-transform').hijack();
    sse.sendHeaders(200);
    raw.flushHeaders();
    try {
      for await (const events of stream(signal)) {
        const frames = events.map((event) => `id: ${event.seq}\nevent: ${event.type}\ndata: ${jsonOf(event)}\n\n`);
        if (!raw.write(frames.join('')) && !(await this.drained(raw, signal))) return void raw.destroy();
      }
    } catch (error) {
      if (!isOutage(error)) reply.log.error({ err: error }, 'a stream failed');
    }
  }

  close(): void {
    this.closed = true;
    for (const controller of this.open) controller.abort(null);
  }

  /** The plugin's own `send` never settles once a stalled client has gone. */
  private drained(raw: ServerResponse, signal: AbortSignal): Promise<boolean> {
    return within(this.stallMs, once(raw, 'drain', { signal })).catch(() => false);
  }
}
