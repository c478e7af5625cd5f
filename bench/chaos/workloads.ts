import type { Seen, Session } from '../../test/support/client.js';
import { type Answer, type Asked, bash } from '../../test/support/model.js';

/** How often each effect happened, and which had to happen. None may happen twice. */
export interface Effects {
  happened: string[];
  owed: string[];
}

/** What some sessions do. A run's input is the workload's name and a tag that is the run's alone. */
export interface Workload {
  agent: object;
  answer(tag: string, asked: Asked): Answer;
  /** `completed` has the tags of the runs that completed. */
  effects(session: Session, log: Seen[], completed: string[]): Promise<Effects>;
}

const TURNS = [0, 1, 2];
const words = (tag: string) => Array.from({ length: 8 }, (_, i) => `${tag}.${i} `);

async function ledgerOf(session: Session) {
  return (await session.file('ledger')).split('\n').filter(Boolean);
}

export async function startWorkloads() {
  const workloads: Record<string, Workload> = {
    commands: {
      agent: {},
      answer: (tag, { turn }) => ({
        say: words(tag),
        paceMs: 30,
        calls:
          turn < TURNS.length
            ? [bash(`echo ${tag}-${turn}a >> ledger; echo working; sleep 0.2; echo ${tag}-${turn}b >> ledger`)]
            : [],
      }),
      effects: async (session, _, completed) => ({
        happened: await ledgerOf(session),
        owed: completed.flatMap((tag) => TURNS.flatMap((turn) => [`${tag}-${turn}a`, `${tag}-${turn}b`])),
      }),
    },
  };
  return { workloads, settings: {}, stop() {} };
}
