import type { Usage } from '../../../../src/client/index.js';
import { gistOf } from '../../../lib/format.js';
import type { RunOutline, Turn } from '../log/outline.js';

export const PHASES = { queue: 'Queue', model: 'Model', tools: 'Tools', waiting: 'Waiting' };
export type Phase = keyof typeof PHASES;

export interface Span {
  key: string;
  phase: Phase;
  name: string;
  detail: string;
  from: number;
  /** Unset while it lasts. */
  to?: number;
  usage?: Usage;
  turn?: Turn;
}

/** What a run spent its time on, in the order in which each thing began. */
export function spansOf(run: RunOutline): Span[] {
  const spans: Span[] = [];
  const open = new Map<string, Span>();
  let [turn, node, previous]: [Turn | undefined, string, number] = [undefined, '', 0];
  for (const { type, data, seq, at } of run.events) {
    const now = Date.parse(at);
    const begin = (id: string, phase: Phase, name: string, detail: string, more: Partial<Span> = {}): void => {
      const span = { key: `${seq}`, phase, name, detail, from: now, ...more };
      spans.push(span);
      open.set(id, span);
    };
    const end = (id: string, usage?: Usage): void => {
      const span = open.get(id);
      if (span) Object.assign(span, { to: span.to ?? now, usage });
      open.delete(id);
    };
    if (seq === run.input.seq) begin('queue', 'queue', 'Queued', '');
    else if (type === 'agent_start') end('queue');
    else if (type === 'turn_start') turn = run.turns[data.turn - 1];
    else if (type === 'node_start') node = data.node;
    else if (type === 'message_start')
      begin(data.message_id, 'model', turn ? `Turn ${turn.start.data.turn}` : node, data.model, { turn });
    else if (type === 'message_end' || type === 'message_discarded') end(data.message_id, data.usage);
    else if (type === 'model_called')
      begin('aside', 'model', data.purpose, data.model, { from: previous, to: now, usage: data.usage });
    else if (type === 'tool_execution_start') begin(data.call_id, 'tools', data.name, gistOf(data.arguments));
    else if (type === 'tool_execution_end') end(data.call_id);
    else if (type === 'setup_finished') begin('setup', 'tools', 'Setup', '', { from: now - data.duration_ms, to: now });
    else if (type === 'action_required')
      begin(`action ${data.call_id}`, 'waiting', data.kind === 'approval' ? 'Approval' : 'Client tool', data.name);
    else if (type === 'action_resolved') end(`action ${data.call_id}`);
    else if (type === 'subagent_start') begin(data.session_id, 'waiting', 'Subagent', data.agent);
    else if (type === 'subagent_end') end(data.session_id, data.usage);
    else if (type === 'retry_scheduled')
      begin('retry', 'waiting', 'Retry', data.error.code, { to: now + data.delay_ms });
    else if (type === 'agent_end') for (const span of spans) span.to = Math.min(span.to ?? now, now);
    previous = now;
  }
  return spans;
}
