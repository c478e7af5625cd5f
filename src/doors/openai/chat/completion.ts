import { type Passage, RESTART } from '../../../core/live-run.js';
import { argumentsJson } from '../../../lib/exact-json.js';
import type { StopReason } from '../../../protocol/runs.js';
import { cutOff, type ErrorBody } from '../errors.js';
import { idOf } from '../ids.js';
import { secondsOf } from '../models.js';
import type { Change, Reading } from '../reading.js';
import { textOf } from '../recognise.js';

const FIELDS = { text: 'content', thinking: 'reasoning_content' };
/** The reasons that are left out have no counterpart, and are errors. */
const FINISHES: Partial<Record<StopReason, string>> = {
  end_turn: 'stop',
  length: 'length',
  max_turns: 'length',
  budget: 'length',
  timeout: 'length',
  stuck: 'length',
  refusal: 'content_filter',
  blocked: 'content_filter',
};

/** Why there is no completion, if there is none. */
export function failureOf({ outcome, place, fault }: Reading): ErrorBody | undefined {
  if (!outcome) return cutOff(place, fault);
  const { end } = outcome;
  if (!end || FINISHES[end.stop_reason]) return undefined;
  const { code, message } = end.error ?? { code: end.stop_reason, message: `The run ended as ${end.stop_reason}.` };
  return { error: { message, type: 'run_error', param: null, code } };
}

export function completionOf(reading: Reading): object {
  const [calls, thinking] = [callsOf(reading), textOf(reading.kept, 'thinking')];
  const message = {
    role: 'assistant',
    content: textOf(reading.kept) || (calls.length > 0 ? null : ''),
    refusal: null,
    ...(thinking && { reasoning_content: thinking }),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
  const choices = [{ index: 0, message, logprobs: null, finish_reason: finishOf(reading) }];
  return { ...headOf(reading, 'chat.completion'), choices, usage: usageOf(reading) };
}

export async function* chunksOf(
  reading: Reading,
  changes: AsyncIterable<Change | null>,
  withUsage: boolean,
): AsyncGenerator<string> {
  const head = headOf(reading, 'chat.completion.chunk');
  const frame = (data: object): string => `data: ${JSON.stringify(data)}\n\n`;
  const chunk = (delta: object, finish_reason: string | null = null): string =>
    frame({ ...head, choices: [{ index: 0, delta, finish_reason }] });
  const begun = new Set<Passage['kind']>();
  let frames = chunk({ role: 'assistant', content: '' });
  for await (const change of changes) {
    if (change?.type === 'opened') {
      const { kind } = change.passage;
      if (begun.has(kind)) frames += chunk({ [FIELDS[kind]]: '\n\n' });
      begun.add(kind);
    }
    if (change?.type === 'grew') frames += chunk({ [FIELDS[change.passage.kind]]: change.delta });
    if (change?.type === 'discarded' && textOf(change.passages)) frames += chunk({ content: RESTART });
    if (!change && frames) {
      yield frames;
      frames = '';
    }
  }
  const failure = failureOf(reading);
  if (failure) return yield frame(failure);
  const calls = callsOf(reading).map((call, index) => chunk({ tool_calls: [{ index, ...call }] }));
  const usage = withUsage ? frame({ ...head, choices: [], usage: usageOf(reading) }) : '';
  yield `${calls.join('')}${chunk({}, finishOf(reading))}${usage}data: [DONE]\n\n`;
}

function headOf({ place, input, exchange }: Reading, object: string): object {
  return {
    id: idOf('chatcmpl', place),
    object,
    created: secondsOf(input.at),
    model: exchange.echo.model,
    session_id: place.session,
  };
}

function callsOf({ outcome }: Reading): object[] {
  return (outcome?.calls ?? []).map((call) => ({
    id: call.call_id,
    type: 'function',
    function: { name: call.name, arguments: argumentsJson(call) },
  }));
}

function finishOf({ outcome }: Reading): string | undefined {
  return outcome?.end ? FINISHES[outcome.end.stop_reason] : outcome?.question ? 'stop' : 'tool_calls';
}

function usageOf({ usage }: Reading): object {
  return {
    prompt_tokens: usage.input_tokens,
    completion_tokens: usage.output_tokens,
    total_tokens: usage.input_tokens + usage.output_tokens,
    prompt_tokens_details: { cached_tokens: usage.cached_input_tokens },
  };
}
