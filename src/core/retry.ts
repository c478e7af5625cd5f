import type { DataOf, ModelFailure } from '../protocol/events.js';
import { agentOf } from './agent.js';
import type { RunState, SessionState, TurnState } from './state.js';

const PASSING: ModelFailure['code'][] = ['rate_limited', 'provider_unavailable', 'stream_cut', 'provider_timeout'];
const RETRIES = 5;
const RETRIES_BEFORE_FALLBACK = 2;
const FIRST_DELAY_MS = 500;
const LONGEST_DELAY_MS = 600_000;

/** What follows a failed model call: the same model again, the next fallback, or nothing. */
export function planRetry(
  state: SessionState,
  run: RunState,
  { retries }: TurnState,
  error: ModelFailure,
): DataOf<'retry_scheduled'> | undefined {
  const attempt = retries + 1;
  const fallback = agentOf(state).fallback_models?.[run.fallbacks.length];
  const allowed = fallback ? RETRIES_BEFORE_FALLBACK : RETRIES;
  const asked = error.retry_after_ms ?? 0;
  // These are cured by changing the request.
  if ((error.code === 'image_refused' || error.code === 'context_overflow') && attempt <= RETRIES)
    return { attempt, delay_ms: 0, error };
  if (PASSING.includes(error.code) && attempt <= allowed && asked <= LONGEST_DELAY_MS) {
    const backoff = (error.retry_after_ms ?? FIRST_DELAY_MS * 2 ** retries) * (1 + jitterOf(run.id) / 4);
    return { attempt, delay_ms: Math.round(backoff), error };
  }
  return planFallback(state, run, error);
}

export function planFallback(
  state: SessionState,
  run: RunState,
  error: ModelFailure,
): DataOf<'retry_scheduled'> | undefined {
  const model = agentOf(state).fallback_models?.[run.fallbacks.length];
  return model ? { attempt: (run.turn?.retries ?? 0) + 1, delay_ms: 0, error, model } : undefined;
}

/** From 0 to 1. The random tail of the run's id spreads retries out and keeps the decision pure. */
function jitterOf(runId: string): number {
  return Number.parseInt(runId.slice(-2), 36) / 36 ** 2;
}
