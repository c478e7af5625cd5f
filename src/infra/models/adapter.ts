import OpenAI, { type APIError, type ClientOptions } from 'openai';
import type { View, ViewPart } from '../../core/view.js';
import type { JsonObject } from '../../lib/json.js';
import { mergePatch } from '../../lib/json.js';
import type { ModelSettings } from '../../protocol/agents.js';
import type { ImageBlock } from '../../protocol/content.js';
import type { Compat, Cost, ModelConfig, OperatorProvider } from '../../protocol/models.js';
import { throughCloud } from './clouds/index.js';
import type { ReplyBuilder } from './reply.js';
import { postStreaming } from './transport.js';

/** One model of one provider, with its defaults filled in. */
export interface Target extends ModelConfig {
  max_output_tokens: number;
  compat: Compat;
  /** Its prices for a request of that size. */
  costAt(inputTokens: number): Cost;
}

export interface Prompt {
  view: View;
  settings: ModelSettings;
  /** Set only if it describes an object, which is all that providers take. */
  outputSchema?: JsonObject;
  /** The same for requests that begin alike, so that the provider sends them to where that beginning is cached. */
  cacheKey?: string;
  /** The image, or the note that stands in for it. */
  image(block: ImageBlock): ShownImage | { note: string };
}

export interface ShownImage {
  media_type: ImageBlock['media_type'];
  base64: string;
  /** Says that it has been scaled. */
  caption?: string;
}

/** The SDKs' options for one request. They hand `fetchOptions`, which is a `SendHook`, on to our `fetch`. */
export interface Sending {
  signal: AbortSignal;
  fetchOptions: object;
  body?: Buffer;
  headers?: Record<string, string>;
}

export interface SendHook {
  /** Awaited once the request is put together, and before any of it is sent. */
  beforeSend?(body: RequestInit['body']): Promise<void>;
}

/** One wire format. */
export interface Adapter {
  /** Sends the request through the vendor's SDK. An HTTP error is the SDK's exception. */
  send(target: Target, prompt: Prompt, sending: Sending): Promise<Response>;
  /** Takes the events of one stream, and answers true after the last. Throws a StreamError for an error among them. */
  reader(reply: ReplyBuilder): (event: JsonObject) => boolean;
  /** The settings that the format has no place for, at least beside these others. */
  unsupported?(target: Target, settings: ModelSettings): (keyof ModelSettings)[];
}

/** A provider, and for a tenant's own the way out to it. */
export interface Endpoint extends OperatorProvider {
  /** Whose it is, unless it is the operator's. */
  tenant?: string;
  fetch?: (url: string | URL | Request, init?: RequestInit) => Promise<Response>;
  /** What its errors must not show, besides its key and headers. */
  mask?: (text: string) => string;
}

export type AdapterFactory = (provider: Endpoint) => Adapter;

/** Options that both SDKs take. Retries are ours, so that they are in the log, and so are deadlines. */
export function sdkOptions(provider: Endpoint): {
  fetch?: Endpoint['fetch'];
  maxRetries: number;
  timeout: number;
  logLevel: 'off';
  apiKey: string;
  defaultHeaders?: Record<string, string>;
} {
  const apiKey = provider.api_key || 'none';
  const send = provider.fetch ?? (provider.auth ? throughCloud(provider) : postStreaming);
  return {
    maxRetries: 0,
    timeout: 3_600_000,
    logLevel: 'off',
    apiKey,
    defaultHeaders: provider.headers,
    async fetch(url, { beforeSend, ...init }: RequestInit & SendHook = {}) {
      await beforeSend?.(init.body);
      return send(url, { ...init, headers: withoutHostDetails(init.headers) });
    },
  };
}

/** The SDKs add this machine's system, processor and Node version to each request. */
function withoutHostDetails(headers: RequestInit['headers']): Headers {
  const kept = headers instanceof Headers ? headers : new Headers(headers);
  for (const name of [...kept.keys()]) if (name.startsWith('x-stainless-')) kept.delete(name);
  return kept;
}

/** Makes an SDK's client where it sees no variable, since it would take keys, headers and accounts from them. */
export function withoutEnvironment<T>(make: () => T): T {
  const { env } = process;
  process.env = {};
  try {
    return make();
  } finally {
    process.env = env;
  }
}

/** The request with the provider's `extra_body` merged in, and then the model's. */
export function withExtraBody<T extends object>(body: T, provider: Endpoint, target: Target): T {
  return [provider.extra_body, target.extra_body].reduce<T>(
    (merged, extra) => (extra ? (mergePatch(merged, extra) as T) : merged),
    body,
  );
}

/** Nine letters and digits: the one form of call id that every provider takes. Ours end in fifteen random ones. */
export function wireId(callId: string): string {
  return callId.slice(-9);
}

/** Maps each part to the wire's own, with an image that cannot be sent as its note. */
export function mapParts<T>(
  prompt: Prompt,
  parts: ViewPart[],
  text: (text: string) => T,
  image: (mediaType: ImageBlock['media_type'], base64: string) => T,
): T[] {
  return parts.flatMap((part) => {
    if (part.type === 'text') return [text(part.text)];
    const loaded = prompt.image(part);
    if ('note' in loaded) return [text(loaded.note)];
    return [...(loaded.caption ? [text(loaded.caption)] : []), image(loaded.media_type, loaded.base64)];
  });
}

/** The parts as one string, if none is an image. It is the form that every server takes. */
export function plainText(parts: ViewPart[]): string | undefined {
  return parts.every((part) => part.type === 'text') ? parts.map((part) => part.text).join('\n\n') : undefined;
}

/** The SDK keeps only the `error` of an error's body, and many compatible servers put their reason elsewhere. */
class WholeErrorsOpenAI extends OpenAI {
  protected override makeStatusError(
    status: number,
    body: object,
    message: string | undefined,
    headers: Headers,
  ): APIError {
    return super.makeStatusError(status, { error: body }, message, headers);
  }
}

export function isOpenAiHost({ baseURL }: OpenAI): boolean {
  return /\.openai\.(azure\.)?com$/.test(new URL(baseURL).hostname);
}

/** For OpenAI, and for its models behind a gateway. Other "compatible" servers refuse a field that they do not know. */
export function promptCacheKey({ id, compat }: Target, { cacheKey }: Prompt, isOpenAi: boolean): string | undefined {
  const isTheirModel = /^(openai\/)?(gpt-[4-9]|o\d|codex-)/.test(id);
  return (compat.prompt_cache_key ?? (isOpenAi || isTheirModel)) ? cacheKey : undefined;
}

export function openAiClient(provider: Endpoint, options: ClientOptions = {}): OpenAI {
  return withoutEnvironment(
    () => new WholeErrorsOpenAI({ ...sdkOptions(provider), baseURL: provider.base_url, ...options }),
  );
}
