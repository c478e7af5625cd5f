import type { Passage } from '../../../core/live-run.js';
import { argumentsJson } from '../../../lib/exact-json.js';
import { isObject } from '../../../lib/json.js';
import type { PendingAction } from '../../../protocol/actions.js';
import type { StopReason } from '../../../protocol/runs.js';
import { idOf } from '../ids.js';
import { secondsOf } from '../models.js';
import type { Reading } from '../reading.js';

const REASONS: Partial<Record<StopReason, string>> = {
  length: 'max_output_tokens',
  refusal: 'content_filter',
  blocked: 'content_filter',
};

export function itemIdOf({ place }: Reading, { kind, key }: Passage): string {
  return idOf(kind === 'text' ? 'msg' : 'rs', place, key);
}

export function partOf({ kind, text, isDiscarded }: Passage): {
  type: string;
  text: string;
  annotations?: [];
  logprobs?: [];
} {
  const kept = isDiscarded ? '' : text;
  return kind === 'text'
    ? { type: 'output_text', text: kept, annotations: [], logprobs: [] }
    : { type: 'summary_text', text: kept };
}

export function itemOf(reading: Reading, passage: Passage, status: string, parts = [partOf(passage)]): object {
  const id = itemIdOf(reading, passage);
  return passage.kind === 'text'
    ? { id, type: 'message', role: 'assistant', status, content: parts }
    : { id, type: 'reasoning', summary: parts };
}

export interface CallItem {
  id: string;
  type: 'function_call';
  status: string;
  call_id: string;
  name: string;
  arguments: string;
}

export function callItemOf({ place }: Reading, call: PendingAction): CallItem {
  const { call_id, name } = call;
  const id = idOf('fc', place, call_id.slice(-9));
  return { id, type: 'function_call', status: 'completed', call_id, name, arguments: argumentsJson(call) };
}

export function statusOf({ outcome, isStarted, exchange }: Reading): string {
  if (outcome) return outcome.end?.status ?? 'completed';
  return isStarted || !exchange.echo.background ? 'in_progress' : 'queued';
}

export function responseOf(reading: Reading): object {
  const { place, input, outcome, usage, kept } = reading;
  const { terms, echo } = reading.exchange;
  const { end, calls = [] } = outcome ?? {};
  const status = statusOf(reading);
  const isWhole = (passage: Passage): boolean => status === 'completed' || passage !== kept.at(-1);
  const format = isObject(echo.format) ? echo.format : { type: 'text' };
  return {
    id: idOf('resp', place),
    object: 'response',
    created_at: secondsOf(input.at),
    completed_at: outcome && status === 'completed' ? secondsOf(outcome.at) : null,
    status,
    model: echo.model,
    output: [
      ...kept.map((passage) =>
        itemOf(reading, passage, isWhole(passage) ? 'completed' : outcome ? 'incomplete' : 'in_progress'),
      ),
      ...calls.map((call) => callItemOf(reading, call)),
    ],
    error: end?.error ?? null,
    incomplete_details: end?.status === 'incomplete' ? { reason: REASONS[end.stop_reason] ?? end.stop_reason } : null,
    usage: outcome
      ? {
          input_tokens: usage.input_tokens,
          input_tokens_details: {
            cached_tokens: usage.cached_input_tokens,
            cache_write_tokens: usage.cache_write_tokens,
          },
          output_tokens: usage.output_tokens,
          output_tokens_details: { reasoning_tokens: 0 },
          total_tokens: usage.input_tokens + usage.output_tokens,
        }
      : null,
    background: echo.background ?? false,
    previous_response_id: echo.previous_response_id ?? null,
    instructions: terms.instructions ?? null,
    metadata: echo.metadata ?? {},
    user: echo.user,
    tools: terms.client_tools?.map((tool) => ({ type: 'function', parameters: null, strict: false, ...tool })) ?? [],
    tool_choice: echo.tool_choice ?? 'auto',
    parallel_tool_calls: echo.parallel_tool_calls ?? true,
    text: { format: format.type === 'json_schema' ? { ...format, schema: terms.output_schema } : format },
    reasoning: { effort: terms.settings?.reasoning ?? null },
    temperature: terms.settings?.temperature ?? null,
    max_output_tokens: terms.settings?.max_output_tokens ?? null,
    top_p: terms.settings?.top_p ?? null,
    session_id: place.session,
  };
}
