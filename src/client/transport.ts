import type { Page } from '../protocol/common.js';
import { Backoff } from './backoff.js';
import { errorOf, RepriseError, unreachable } from './errors.js';

const REQUEST_MS = 300_000;

export interface ClientOptions {
  /** Default: REPRISE_URL, or the local server. */
  url?: string;
  /** A tenant's key, a session token or the admin key. Default: REPRISE_API_KEY. */
  key?: string;
  /** How long to go on retrying while the server is away or rate-limits. Default one minute. */
  patienceMs?: number;
  /** How long a stream may be silent before it is opened anew. Default 45 s, which is three heartbeats. */
  silenceMs?: number;
  /** How long the claim on a tool's call outlives this process, or its blocked event loop. Default 30 s, from 1 s to an hour. */
  claimMs?: number;
}

export type Query = Record<string, string | number | boolean | undefined>;

export interface RequestOptions {
  query?: Query;
  /** Bytes are sent as they are, and anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** The header with which a POST can be sent again. */
export function keyed(key: string = randomId()): Record<string, string> {
  return { 'idempotency-key': key };
}

/** A path whose values are escaped. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(segment));
}

export function segment(value: string): string {
  // A URL would read these as steps to another route.
  if (/^\.{0,2}$/.test(value))
    throw new RepriseError(`${JSON.stringify(value)} cannot be a name or an id.`, 'invalid_request');
  return encodeURIComponent(value);
}

export function filePath(file: string): string {
  return file.replace(/^\.\//, '').split('/').map(segment).join('/');
}

/** Text is sent as UTF-8. */
export type Bytes = string | Uint8Array | ArrayBuffer | Blob;

export function raw(body: Bytes, type: string): Pick<RequestOptions, 'body' | 'headers'> {
  return { body: typeof body === 'string' ? new TextEncoder().encode(body) : body, headers: { 'content-type': type } };
}

/** Not randomUUID, which a page served over plain HTTP lacks. */
export function randomId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join('-');
}

/** Requests to any route, with retries. Paths are those after `/v1`. */
export class Transport {
  readonly url: string;
  readonly patienceMs: number;
  readonly silenceMs: number;
  readonly claimMs: number;
  readonly #key: string;

  constructor(options: ClientOptions) {
    const env = globalThis.process?.env ?? {};
    this.url = (options.url || env.REPRISE_URL || 'http://127.0.0.1:7420').replace(/\/+$/, '');
    this.patienceMs = options.patienceMs ?? 60_000;
    this.silenceMs = options.silenceMs ?? 45_000;
    this.claimMs = options.claimMs ?? 30_000;
    this.#key = (options.key ?? env.REPRISE_API_KEY ?? '').trim();
    if (!/^https?:\/\/./.test(this.url))
      throw new RepriseError(`The URL ${this.url} must start with http:// or https://.`, 'invalid_request');
    if (!/^[!-~]+$/.test(this.#key))
      throw new RepriseError('There is no usable key. Pass `key`, or set REPRISE_API_KEY.', 'unauthorized');
  }

  /** One attempt. */
  async open(method: string, route: string, { query = {}, body, headers, signal }: RequestOptions): Promise<Response> {
    const url = new URL(`${this.url}/v1${route.replaceAll('#', '%23')}`);
    for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, `${value}`);
    const isJson =
      body !== undefined && ![Uint8Array, ArrayBuffer, Blob, FormData].some((kind) => body instanceof kind);
    const response = await fetch(url, {
      method,
      signal,
      body: isJson ? JSON.stringify(body) : (body as Uint8Array<ArrayBuffer> | undefined),
      headers: {
        authorization: `Bearer ${this.#key}`,
        ...(isJson && { 'content-type': 'application/json' }),
        ...headers,
      },
    }).catch((error: unknown) => Promise.reject(unreachable(this.url, error)));
    if (!response.ok) throw await errorOf(response);
    return response;
  }

  async bytes(method: string, route: string, options: RequestOptions = {}): Promise<Uint8Array> {
    const headers = { ...(method === 'POST' && keyed()), ...options.headers };
    const backoff = new Backoff(this.patienceMs, options.signal);
    for (let isRetry = false; ; isRetry = true) {
      const signal = AbortSignal.any([AbortSignal.timeout(REQUEST_MS), ...(options.signal ? [options.signal] : [])]);
      try {
        const response = await this.open(method, route, { ...options, headers, signal });
        const bytes = await response.arrayBuffer().catch((error: unknown) => {
          throw unreachable(this.url, error);
        });
        return new Uint8Array(bytes);
      } catch (error) {
        // The attempt whose answer was lost has deleted it.
        if (isRetry && method === 'DELETE' && error instanceof RepriseError && error.status === 404)
          return new Uint8Array();
        await backoff.after(error);
      }
    }
  }

  async text(method: string, route: string, options?: RequestOptions): Promise<string> {
    return new TextDecoder().decode(await this.bytes(method, route, options));
  }

  async json<T>(method: string, route: string, options?: RequestOptions): Promise<T> {
    const text = await this.text(method, route, options);
    return (text ? JSON.parse(text) : undefined) as T;
  }

  /** Every item of a list. A page is fetched when it is reached. */
  async *list<T>(route: string, query: Query = {}): AsyncGenerator<T> {
    let cursor: string | undefined;
    do {
      const page = await this.json<Page<T>>('GET', route, { query: { ...query, cursor } });
      yield* page.data;
      cursor = page.next_cursor ?? undefined;
    } while (cursor);
  }
}
