import { Event } from '../../src/protocol/events.js';
import type { Seen } from './client.js';

/** What is wrong with a log in which nothing is open any more. */
export function faultsOf(log: Seen[]): string[] {
  const faults: string[] = [];
  const open = new Set<string>();
  const closed = new Set<string>();
  const said = new Map<string, string>();
  const begin = (id: string) => (closed.has(id) ? faults.push(`${id} begins after its end`) : open.add(id));
  const end = (id: string) =>
    open.delete(id) ? closed.add(id) : faults.push(`${id} ends twice, or without a beginning`);

  for (const [i, event] of log.entries()) {
    const { seq, type, run_id, data } = event;
    if (seq !== i + 1) faults.push(`event ${i + 1} has seq ${seq}`);
    const { error } = Event.safeParse(event);
    if (error) faults.push(`event ${seq} is outside its schema: ${error.message}`);
    if (type === 'input_received') begin(`${run_id}`);
    if (run_id && !open.has(run_id)) faults.push(`event ${seq} is outside its run`);
    if (type === 'agent_end') end(`${run_id}`);
    if (type === 'turn_start') begin(`${run_id} turn ${data.turn}`);
    if (type === 'turn_end') end(`${run_id} turn ${data.turn}`);
    if (type === 'message_start') begin(data.message_id);
    if (type === 'message_update' && data.kind === 'text')
      said.set(data.message_id, (said.get(data.message_id) ?? '') + data.delta);
    if (type === 'message_end' || type === 'message_discarded') end(data.message_id);
    if (type === 'tool_execution_end') end(data.call_id);
    if (type === 'subagent_start') begin(data.session_id);
    if (type === 'subagent_end') end(data.session_id);
    if (type === 'node_start') begin(`${run_id} step ${data.step}`);
    if (type === 'node_start' && data.call) begin(data.call.call_id);
    if (type === 'node_end') end(`${run_id} step ${data.step}`);
    if (type === 'action_required') begin(`${data.kind} of ${data.call_id}`);
    if (type === 'action_resolved') end(`${data.kind} of ${data.call_id}`);
    if (type !== 'message_end') continue;
    let text = '';
    for (const block of data.content) {
      if (block.type === 'tool_call') begin(block.call_id);
      if (block.type === 'text') text += block.text;
    }
    if (text !== (said.get(data.message_id) ?? '')) faults.push(`the deltas of event ${seq} do not join to its text`);
  }
  return [...faults, ...[...open].map((id) => `${id} never ends`)];
}
