import { createParser } from 'eventsource-parser';
import type { Event } from '../protocol/events.js';
import { Backoff } from './backoff.js';
import { unreachable } from './errors.js';
import type { RequestOptions, Transport } from './transport.js';

export interface FollowOptions {
  /** Only events with a higher seq. */
  after?: number;
  /** Stops the reading, and never the run. */
  signal?: AbortSignal;
}

/**
 * A route's events, each once and in order, over as many connections as it takes. With `start`, the route is a session's
 * runs: that request is posted to it, and the events are those of the run that it starts.
 */
export async function* follow(
  transport: Transport,
  route: string,
  { after = 0, signal }: FollowOptions,
  start?: Pick<RequestOptions, 'body' | 'headers'>,
): AsyncGenerator<Event> {
  const backoff = new Backoff(transport.patienceMs, signal);
  // An event's id is more than its seq after a failover, and only the id shows whether the log still has that event.
  let lastId = after === 0 ? '0' : undefined;
  let post = start;
  for (let [cursor, from] = [after, route]; ; ) {
    signal?.throwIfAborted();
    const connection = new AbortController();
    const close = (): void => connection.abort();
    /** Only time spent waiting for the server is silence: a slow reader is not. */
    const heard = <T>(promise: Promise<T>): Promise<T> => {
      const timer = setTimeout(close, transport.silenceMs);
      return promise.finally(() => clearTimeout(timer));
    };
    signal?.addEventListener('abort', close);
    try {
      const headers = { ...post?.headers, accept: 'text/event-stream', ...(lastId && { 'last-event-id': lastId }) };
      const query = lastId ? undefined : { after };
      const { status, body } = await heard(
        transport.open(post ? 'POST' : 'GET', from, { body: post?.body, headers, query, signal: connection.signal }),
      );
      if (status === 204 || !body) return;
      const reader = body.pipeThrough(new TextDecoderStream()).getReader();
      const events: [Event, string?][] = [];
      const parser = createParser({ onEvent: ({ data, id }) => events.push([JSON.parse(data), id]) });
      for (;;) {
        const read = await heard(reader.read()).catch((error: unknown) => {
          throw unreachable(transport.url, error);
        });
        if (read.done) throw unreachable(transport.url, 'the stream ended early');
        backoff.reset();
        parser.feed(read.value);
        for (const [event, id] of events.splice(0)) {
          if (event.seq <= cursor) continue;
          signal?.throwIfAborted();
          [cursor, lastId] = [event.seq, id ?? `${event.seq}`];
          if (post) [post, from] = [undefined, `${route}/${event.run_id}/events`];
          yield event;
        }
      }
    } catch (error) {
      await backoff.after(error);
    } finally {
      signal?.removeEventListener('abort', close);
      close();
    }
  }
}
