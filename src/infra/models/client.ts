import type { Readable } from 'node:stream';
import { createParser } from 'eventsource-parser';
import type { ModelClient, ModelReply, ModelRequest } from '../../core/ports/model.js';
import { sha256 } from '../../lib/crypto.js';
import { codeOf, messageOf, rootCause, TenantError } from '../../lib/errors.js';
import { mapStrings, markLargeNumbers, unmarkString } from '../../lib/exact-json.js';
import { isObject, parseObject } from '../../lib/json.js';
import { clip } from '../../lib/text.js';
import type { ModelFailure } from '../../protocol/events.js';
import { MIB } from '../../protocol/limits.js';
import type { Model } from '../../protocol/models.js';
import type { Adapter, SendHook, Target } from './adapter.js';
import {
  adjustedSettings,
  adjustedTarget,
  offeredTools,
  unsupportedWarning,
  warningsFor,
  withPlainSchemas,
} from './adjust.js';
import { classify, ProviderError, StreamError } from './failure.js';
import { type LoadedImages, loadImages } from './images/index.js';
import { lostCallWarnings } from './lost-calls.js';
import { ReplyBuilder } from './reply.js';
import type { SentRequest } from './sent-request.js';
import { withTextCalls } from './text-calls/index.js';
import { bodyOf, tapOf } from './transport.js';
import { usageOfAttempt } from './usage.js';

const FIRST_BYTE_S = 240;
const IDLE_S = 180;
/** How many idle timeouts a provider may fill with nothing but comments and pings, as it does while a model thinks unseen. */
const KEEP_ALIVE_PERIODS = 4;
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
    const { view, adjustments = [] } = request;
    const target = adjustedTarget(this.target, adjustments);
    const settings = adjustedSettings(target, request.settings, adjustments);
    const unsupported =
      this.adapter.unsupported?.(target, settings).filter((name) => settings[name] !== undefined) ?? [];
    for (const name of unsupported) settings[name] = undefined;
    const tools = offeredTools(view.tools, adjustments);

    const adjusted = { ...request, settings, view: { ...view, tools } };
    const isText = target.compat.tool_calls === 'text';
    const images = await loadImages(target, request);
    const reply = await (isText
      ? withTextCalls(adjusted, (each) => this.attempt(target, each, images))
      : this.attempt(target, adjusted, images));
    const { id } = this.info;
    const warnings = [
      ...images.warnings,
      ...unsupported.map((name) => unsupportedWarning(id, name)),
      ...('failure' in reply
        ? warningsFor(id, tools, reply.failure.adjustments ?? [])
        : lostCallWarnings(id, reply, tools, isText)),
    ];
    return warnings.length > 0 ? { ...reply, warnings } : reply;
  }

  private async attempt(
    target: Target,
    request: ModelRequest,
    { image, sent: images }: LoadedImages,
  ): Promise<ModelReply> {
    const { settings, adjustments = [], caller } = request;
    // A hash, so that the provider learns none of our ids.
    const cacheKey = caller && sha256(`${caller.tenant} ${caller.conversation}`).slice(0, 32);
    const view = { ...request.view, tools: withPlainSchemas(request.view.tools, adjustments) };

    const outputSchema =
      request.outputSchema?.type === 'object' && target.compat.structured_output !== false
        ? request.outputSchema
        : undefined;

    const reply = new ReplyBuilder(request.onDelta, target.compat.starts_in_reasoning);
    const watch = new Watchdog(request.signal);
    let body: unknown;
    const beforeSend = async (sent: unknown): Promise<void> => {
      body = sent;
      if ((await request.committed) === false) throw new Error('the request was withdrawn');
      watch.feed(target.compat.first_byte_timeout_s ?? FIRST_BYTE_S);
    };
    const sending = { signal: watch.signal, fetchOptions: { beforeSend } satisfies SendHook };
    let failure: ModelFailure | undefined;
    try {
      await this.read(
        await this.adapter.send(target, { view, settings, image, outputSchema, cacheKey }, sending),
        reply,
        watch,
        request.pace,
      );
      watch.release();
    } catch (error) {
      watch.abort();
      // A connection that is lost after the finish reason has cost the usage report at most.
      if (error instanceof ProviderError || error instanceof StreamError || !reply.stop) {
        const sent = { view: request.view, settings, adjustments, images, window: this.info.context_window };
        failure = watch.failure ?? failureOf(error, { ...sent, body: body ? JSON.parse(String(body)) : {} });
      }
    }
    failure ??= reply.failure;
    // Ollama's Responses route calls a message completed even when the limit has cut it.
    if (reply.stop === 'end_turn' && reply.tokens.output === settings.max_output_tokens) reply.stop = 'length';

    if (request.signal.aborted) return { usage: usageOfAttempt(reply, request.view, target), ...reply.finish(true) };
    const usage = usageOfAttempt(reply, request.view, target, failure);
    if (!failure && reply.stop) return { usage, ...reply.finish(false) };
    failure ??= { code: 'stream_cut', message: "The provider's stream ended before the message was whole." };
    return { usage, failure: { ...failure, message: this.redact(failure.message) } };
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
        if (event === 'error') throw new StreamError(value ?? data);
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
          if (!ended) watch.feed(this.target.compat.idle_timeout_s ?? IDLE_S, reply.size);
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
    const whole = parseObject(opening);
    if (whole?.error || whole?.object === 'error') throw new StreamError(whole);
    const message = `The provider answered with something other than an event stream. Check its base_url: ${clip(opening.trim(), 200)}`;
    throw new ProviderError({ code: 'provider_refused', message });
  }
}

/** Aborts a request when its caller does, or when the provider is silent for too long. The SDKs' timeout ends at the headers. */
class Watchdog {
  failure?: ModelFailure;
  private readonly controller = new AbortController();
  private timer?: NodeJS.Timeout;
  private seconds = 0;
  private progress = { size: 0, at: performance.now() };
  readonly signal: AbortSignal = this.controller.signal;

  constructor(private readonly outer: AbortSignal) {
    outer.addEventListener('abort', this.abort);
    if (outer.aborted) this.abort();
  }

  /** `size` is how much the model has written. Bytes that add nothing to it keep the request alive only for so long. */
  feed(seconds: number, size = 0): void {
    if (size > this.progress.size) this.progress = { size, at: performance.now() };
    else if (performance.now() - this.progress.at > KEEP_ALIVE_PERIODS * seconds * 1000 && this.seconds > 0) return;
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
    const marked = markLargeNumbers(data);
    const value: unknown = JSON.parse(marked);
    if (!isObject(value)) return undefined;
    if (marked === data) return value;
    // Some servers send a call's arguments as an object, which the adapter turns back into text.
    return mapStrings(value, (text, pointer) =>
      /\/(function\/arguments|content_block\/input)\//.test(pointer) ? text : unmarkString(text),
    );
  } catch {
    return undefined;
  }
}

export function failureOf(error: unknown, sent?: SentRequest): ModelFailure {
  if (error instanceof StreamError) return classify(error.body, undefined, undefined, sent);
  if (error instanceof ProviderError) return error.failure;
  if (rootCause(error) instanceof TenantError)
    return { code: 'provider_refused', message: `The provider was not called: ${messageOf(error)}` };
  const { status, error: body, headers } = error as { status?: number; error?: unknown; headers?: Headers };
  if (status) return classify(body ?? messageOf(error).replace(/^\d+ /, ''), status, headers, sent);
  return {
    code: 'provider_unavailable',
    message: `The connection to the provider failed: ${codeOf(error) ?? messageOf(error)}`,
  };
}
