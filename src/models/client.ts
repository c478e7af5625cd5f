import type { Readable } from 'node:stream';
import { createParser } from 'eventsource-parser';
import type { ModelClient, ModelReply, ModelRequest } from '../core/ports/model.js';
import { codeOf, messageOf, rootCause, TenantError } from '../lib/errors.js';
import { isObject, parseObject } from '../lib/json.js';
import { clip } from '../lib/text.js';
import { roundCost, type Usage } from '../protocol/common.js';
import type { ModelFailure } from '../protocol/events.js';
import { MIB } from '../protocol/limits.js';
import type { Cost, Model } from '../protocol/models.js';
import type { Adapter, Gate, Target } from './adapter.js';
import { classify, ProviderError } from './failure.js';
import { loadImages } from './images.js';
import { ReplyBuilder, type Tokens } from './reply.js';
import { bodyOf, tapOf } from './transport.js';

const FIRST_BYTE_S = 240;
const IDLE_S = 180;
const MAX_STREAM_CHARACTERS = 256 * MIB;
/** After the provider's last event, how long it gets to end the response, so that the connection can be used again. */
const LINGER_MS = 1000;

/** A model behind HTTP: one attempt, with deadlines, and whatever goes wrong turned into a typed failure. */
export class HttpModel implements ModelClient {
  constructor(
    readonly info: Model,
    private readonly target: Target,
    private readonly adapter: Adapter,
    private readonly redact: (message: string) => string,
  ) {}

  async complete(request: ModelRequest): Promise<ModelReply> {
    const { target } = this;
    const { image, sent } = await loadImages(target, request);
    const settings = { ...request.settings };
    if (target.compat.temperature === false) settings.temperature = undefined;
    if (target.reasoning === false) settings.reasoning = undefined;

    const outputSchema =
      request.outputSchema?.type === 'object' && target.compat.structured_output !== false
        ? request.outputSchema
        : undefined;

    const reply = new ReplyBuilder(request.onDelta);
    const watch = new Watchdog(request.signal);
    const beforeSend = async (): Promise<void> => {
      if ((await request.cleared) === false) throw new Error('the request was withdrawn');
      watch.feed(target.compat.first_byte_timeout_s ?? FIRST_BYTE_S);
    };
    const sending = { signal: watch.signal, fetchOptions: { beforeSend } satisfies Gate };
    let failure: ModelFailure | undefined;
    try {
      await this.read(
        await this.adapter.send(target, { view: request.view, settings, image, outputSchema }, sending),
        reply,
        watch,
        request.pace,
      );
      watch.release();
    } catch (error) {
      watch.abort();
      // A connection that is lost after the finish reason has cost the usage report at most.
      if (error instanceof ProviderError || !reply.stop) failure = watch.failure ?? failureOf(error);
    }

    if (request.signal.aborted)
      return { usage: priced(reply.tokensSoFar(request.view), target.cost), ...reply.finish(true) };
    const usage = priced(reply.tokens, target.cost);
    if (!failure && reply.stop) return { usage, ...reply.finish(false) };
    failure ??= { code: 'stream_cut', message: "The provider's stream ended before the message was whole." };
    const code = failure.code === 'image_refused' && sent === 0 ? 'provider_refused' : failure.code;
    return { usage, failure: { ...failure, code, message: this.redact(failure.message) } };
  }

  private async read(
    response: Response,
    reply: ReplyBuilder,
    watch: Watchdog,
    pace: ModelRequest['pace'],
  ): Promise<void> {
    const take = this.adapter.reader(reply);
    let [ended, events, characters, opening] = [false, 0, 0, ''];
    const parser = createParser({
      onEvent({ event, data }) {
        if (ended || data.trim() === '') return;
        events++;
        if (data.startsWith('[DONE]')) {
          reply.stop ??= 'end_turn';
          ended = true;
          return;
        }
        const value = parseEvent(data);
        if (event === 'error') throw new ProviderError(classify(value ?? data));
        if (!value)
          throw new ProviderError({
            code: 'stream_cut',
            message: `The provider sent an event that is not JSON: ${clip(data, 200)}`,
          });
        ended = take(value);
      },
    });
    const body = bodyOf(response).setEncoding('utf8');
    const tap = tapOf(body, () => ended);
    const feed = (text: string): void => {
      if (events === 0 && opening.length < 4096) opening += text;
      // A byte order mark is no part of the first line.
      parser.feed(characters === 0 ? text.replace(/^\uFEFF/, '') : text);
      characters += text.length;
    };
    await new Promise<void>((resolve, reject) => {
      body.on('data', (text: string) => {
        try {
          if (ended) return;
          feed(text);
          if (characters > MAX_STREAM_CHARACTERS) throw new Error('the stream has no end');
          if (ended) resolve();
          pace?.(tap);
          if (!ended) watch.feed(this.target.compat.idle_timeout_s ?? IDLE_S);
        } catch (error) {
          ended = true;
          reject(error);
        }
      });
      body.on('error', reject).on('close', resolve);
    });
    if (ended) watch.linger(body);
    // The last event of some servers lacks its empty line.
    else feed('\n\n');
    if (events > 0 || opening.trim() === '' || opening.startsWith(':')) return;
    const error = parseObject(opening)?.error;
    const message = `The provider answered with something other than an event stream. Check its base_url: ${clip(opening.trim(), 200)}`;
    throw new ProviderError(error ? classify(error) : { code: 'provider_refused', message });
  }
}

/** Aborts a request when its caller does, or when the provider is silent for too long. The SDKs' timeout ends at the headers. */
class Watchdog {
  failure?: ModelFailure;
  private readonly controller = new AbortController();
  private timer?: NodeJS.Timeout;
  private seconds = 0;
  readonly signal: AbortSignal = this.controller.signal;

  constructor(private readonly outer: AbortSignal) {
    outer.addEventListener('abort', this.abort);
    if (outer.aborted) this.abort();
  }

  feed(seconds: number): void {
    if (seconds === this.seconds) return void this.timer?.refresh();
    clearTimeout(this.timer);
    this.seconds = seconds;
    this.timer = setTimeout(() => {
      this.failure = { code: 'provider_timeout', message: `The provider was silent for ${seconds} s.` };
      this.abort();
    }, seconds * 1000);
  }

  linger(rest: Readable): void {
    if (rest.closed) return;
    const timer = setTimeout(this.abort, LINGER_MS).unref();
    rest.once('close', () => clearTimeout(timer));
  }

  release(): void {
    clearTimeout(this.timer);
    this.outer.removeEventListener('abort', this.abort);
  }

  readonly abort = (): void => {
    this.release();
    this.controller.abort();
  };
}

function parseEvent(data: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(data);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function failureOf(error: unknown): ModelFailure {
  if (error instanceof ProviderError) return error.failure;
  if (rootCause(error) instanceof TenantError)
    return { code: 'provider_refused', message: `The provider was not called: ${messageOf(error)}` };
  const { status, error: body, headers } = error as { status?: number; error?: unknown; headers?: Headers };
  if (status) return classify(body ?? messageOf(error).replace(/^\d+ /, ''), status, headers);
  return {
    code: 'provider_unavailable',
    message: `The connection to the provider failed: ${codeOf(error) ?? messageOf(error)}`,
  };
}

export function priced({ input, output, cached, written }: Tokens, cost: Cost = {}): Usage {
  const { input: price = 0, output: outputPrice = 0, cached_input = price, cache_write = price } = cost;
  const millionths =
    Math.max(0, input - cached - written) * price +
    cached * cached_input +
    written * cache_write +
    output * outputPrice;
  const cost_usd = roundCost(millionths / 1e6);
  return {
    input_tokens: input,
    output_tokens: output,
    cached_input_tokens: cached,
    cache_write_tokens: written,
    cost_usd,
  };
}
