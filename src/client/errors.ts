import type { ErrorCode } from '../protocol/errors.js';

/** The server refused a request, or could not be reached in time: then `code` is `unreachable` and `status` is 0. */
export class RepriseError extends Error {
  override readonly name = 'RepriseError';

  constructor(
    message: string,
    readonly code: ErrorCode | 'unreachable' | (string & {}),
    readonly status: number = 0,
    readonly param: string | null = null,
    readonly requestId: string | null = null,
    readonly retryAfterMs: number = 0,
  ) {
    super(message);
  }

  get isPassing(): boolean {
    return this.code === 'unreachable' || this.code === 'rate_limited' || [502, 503, 504].includes(this.status);
  }
}

export async function errorOf(response: Response): Promise<RepriseError> {
  const body = (await response.json().catch(() => null)) as { error?: Record<string, string> } | null;
  const { message, code = 'unknown', param, request_id } = body?.error ?? {};
  const retryAfterMs = 1000 * Number(response.headers.get('retry-after')) || 0;
  const { status } = response;
  return new RepriseError(message ?? `The server answered ${status}.`, code, status, param, request_id, retryAfterMs);
}

export function unreachable(url: string, error: unknown): RepriseError {
  const cause = error instanceof Error ? (error.cause as Error | undefined)?.message || error.message : String(error);
  return new RepriseError(`Reprise cannot be reached at ${url} (${cause}).`, 'unreachable');
}
