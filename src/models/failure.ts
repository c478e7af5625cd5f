import { isObject } from '../lib/json.js';
import { clip } from '../lib/text.js';
import type { ModelFailure } from '../protocol/events.js';

/** A failed attempt, on its way out of an adapter. */
export class ProviderError extends Error {
  constructor(readonly failure: ModelFailure) {
    super(failure.message);
  }
}

const QUOTA =
  /insufficient_quota|exceeded your current quota|credit balance|insufficient (balance|credits|funds)|billing_(error|hard_limit|not_active)/i;
const RATE_LIMIT = /rate[ _-]?limit|too many requests|tokens per (min|day|hour)|resource_exhausted|throttl/i;
const OVERFLOW = new RegExp(
  [
    'context_length_exceeded',
    'maximum context length',
    'exceeds the context window',
    'prompt is too long',
    'exceed context limit',
    'request_too_large',
    'exceeds the maximum number of tokens',
    'maximum prompt length',
    'range of input length',
    'exceeded model token limit',
    'exceeds the available context size',
    'reduce the length of the messages',
  ].join('|'),
  'i',
);
const WINDOW =
  /(?:context length is|prompt length is|token limit:?|context size \(|tokens allowed \() ?(\d{4,8})\b|> (\d{4,8})\b/i;
const AUTH = /authentication_error|permission_error|invalid[ _]api[ _]key|api key not valid/i;

/**
 * Names what went wrong, from an HTTP error or from an error inside a stream (which has no status of its own).
 * The order matters: a spent quota is a 429, and "too many tokens per day" reads like an overflow.
 */
export function classify(body: unknown, httpStatus?: number, headers?: Headers): ModelFailure {
  const error = unwrap(body);
  const said = typeof error.message === 'string' ? error.message : clip(JSON.stringify(body) ?? 'no reason given', 500);
  const words = [error.type, error.code, error.status, said].filter((word) => typeof word === 'string').join(' ');
  const status =
    httpStatus ?? [error.status_code, error.status, error.code].map(Number).find((n) => n >= 400 && n < 600);
  const code = codeFor(words, status);
  const message = `The provider answered${status ? ` ${status}` : ''}: ${clip(said, 1000).toWellFormed()}`;
  const wait = retryAfter(headers);
  const window = code === 'context_overflow' ? Number(WINDOW.exec(said)?.slice(1).find(Boolean)) : 0;
  return { code, message, ...(wait !== undefined && { retry_after_ms: wait }), ...(window >= 1000 && { window }) };
}

function codeFor(words: string, status: number | undefined): ModelFailure['code'] {
  // Gemini words its per-minute limit like OpenAI's spent quota, and says when to retry.
  if (status === 402 || (QUOTA.test(words) && !/resource_exhausted|retry in/i.test(words))) return 'provider_quota';
  if (status === 429 || RATE_LIMIT.test(words)) return 'rate_limited';
  if (status === 413 || OVERFLOW.test(words)) return 'context_overflow';
  if (status === 401 || status === 403 || AUTH.test(words)) return 'provider_auth';
  // A model that wrote a malformed call may well do better the next time.
  if (status === 408 || status === 409 || (status ?? 0) >= 500 || /tool_use_failed/.test(words))
    return 'provider_unavailable';
  if (/(\b|_)images?(\b|_)/i.test(words)) return 'image_refused';
  if (status === 404 || /model_not_found/.test(words)) return 'model_not_found';
  return status || /invalid_/.test(words) ? 'provider_refused' : 'provider_unavailable';
}

function unwrap(body: unknown): Record<string, unknown> {
  if (Array.isArray(body)) return unwrap(body[0]);
  if (typeof body === 'string') return { message: body };
  if (!isObject(body)) return {};
  return body.error ? unwrap(body.error) : body;
}

function retryAfter(headers?: Headers): number | undefined {
  const [ms, after] = [headers?.get('retry-after-ms'), headers?.get('retry-after')];
  const wait = ms ? Number(ms) : after ? Number(after) * 1000 || Date.parse(after) - Date.now() : Number.NaN;
  return Number.isFinite(wait) ? Math.min(Math.max(0, Math.round(wait)), 86_400_000) : undefined;
}

/** A vendor's message is shown to tenants, who must not learn the operator's keys or account. */
export function withoutCredentials(message: string, secrets: string[]): string {
  return secrets
    .filter((secret) => secret.length >= 8)
    .reduce((text, secret) => text.replaceAll(secret, '[redacted]'), message)
    .replace(
      /\b(?:sk|gsk|xai|org|proj|acct|user|team)[-_](?=[\w*.-]*[\d*A-Z])[\w*.-]{5,}[\w*]|\bAIza[\w-]{20,}/g,
      '[redacted]',
    )
    .replace(/\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b/g, '[redacted]');
}
