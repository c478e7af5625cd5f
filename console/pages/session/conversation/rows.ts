import type { Entry, Event } from '../../../../src/client/index.js';
import { type Outline, standing, type Turn } from '../log/outline.js';
import { type Notice, noticeOf } from './notices.js';

export type Row = { key: string; place: number } & (
  | { kind: 'entry'; entry: Entry }
  | { kind: 'notice'; notice: Notice }
  | { kind: 'turn'; turn: Turn }
  | { kind: 'output'; text: string }
);

/** The rows between the messages: notices, the ends of turns, and a flow's answer. */
export function asidesOf(log: readonly Event[], { runs }: Outline): Row[] {
  return standing(log).flatMap((event): Row[] => {
    const [key, place, run] = [`${event.seq}`, event.seq, runs.get(event.run_id ?? '')];
    if (event.type === 'turn_start') {
      const turn = run?.turns[event.data.turn - 1];
      return turn?.end ? [{ key, place: turn.end, kind: 'turn', turn }] : [];
    }
    const notice = noticeOf(event);
    if (notice) return [{ key, place, kind: 'notice', notice }];
    const isFlowsEnd = event.type === 'agent_end' && run?.turns.length === 0 && event.data.output_text;
    return isFlowsEnd ? [{ key, place, kind: 'output', text: event.data.output_text }] : [];
  });
}

export function rowsOf(entries: readonly Entry[], asides: Row[], { runs }: Outline): Row[] {
  const placeOf = (entry: Entry): number => {
    if (entry.role !== 'user') return entry.seq;
    // An input stays at the bottom until the model gets it.
    return entry.ended ?? (runs.get(entry.run_id ?? '')?.end ? entry.seq : Number.MAX_SAFE_INTEGER);
  };
  const rows = entries
    .filter((entry) => entry.role !== 'assistant' || entry.text || entry.thinking)
    .map((entry): Row => ({ key: entry.id, place: placeOf(entry), kind: 'entry', entry }));
  return rows.concat(asides).sort((a, b) => a.place - b.place);
}
