import { setTimeout as sleep } from 'node:timers/promises';
import type { Seen, Session } from '../../test/support/client.js';
import { type Answer, type Asked, bash, type Call } from '../../test/support/model.js';
import { startSite } from '../../test/support/servers.js';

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
  const payments: string[] = [];
  const bank = await startSite(async ({ url, body }) => {
    if (url === '/pay' && body) payments.push(JSON.parse(body).tag);
    await sleep(200);
    return 'done';
  }, false);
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
    approvals: {
      agent: { permissions: { mode: 'ask_all' }, client_tools: [{ name: 'confirm' }] },
      answer: (tag, { turn }) => ({
        say: words(tag),
        paceMs: 30,
        calls:
          turn === 0
            ? [bash(`echo ${tag}a >> ledger; sleep 0.2`), ['confirm', {}], bash(`echo ${tag}b >> ledger`)]
            : [],
      }),
      effects: async (session, _, completed) => ({
        happened: await ledgerOf(session),
        owed: completed.flatMap((tag) => [`${tag}a`, `${tag}b`]),
      }),
    },
    subagents: {
      agent: {
        name: 'boss',
        subagents: ['boss'],
        permissions: { rules: [{ tool: 'bash', match: 'sleep *', decision: 'ask' }] },
      },
      answer(tag, { turn, input }) {
        const side = input.split(' ')[2];
        const task = (file: string): Call => ['task', { agent: 'boss', prompt: `subagents ${tag} ${file}` }];
        const calls = side ? [bash(`echo ${tag}${side} >> ${side}; sleep 0.2`)] : [task('ledger'), task('other')];
        return { say: words(tag), paceMs: 30, calls: turn ? [] : calls };
      },
      async effects(session, log, completed) {
        const ends = log.filter(({ type }) => type === 'subagent_end');
        const whole = (tag: string) =>
          ends.filter(({ data }) => data.output_text.startsWith(`${tag}.`) && data.status === 'completed').length === 2;
        const children = await session.api.all(`/v1/sessions?parent_id=${session.id}`);
        const other = (await session.file('other').catch(() => '')).split('\n').filter(Boolean);
        // A child that the log does not know, or one still at work, counts as an effect too many.
        const strays = children.filter(
          ({ id, status }) => status !== 'idle' || !ends.some(({ data }) => data.session_id === id),
        );
        return {
          happened: [...(await ledgerOf(session)), ...other, ...strays.flatMap(({ id }) => [id, id])],
          owed: completed.filter(whole).flatMap((tag) => [`${tag}ledger`, `${tag}other`]),
        };
      },
    },
    flows: {
      agent: {
        kind: 'flow',
        start: 'tag',
        nodes: {
          tag: {
            type: 'script',
            source: 'export default ({ input }) => input.split(" ")[1]',
            next: ['think', 'first'],
          },
          think: { type: 'llm', prompt: '{{input}}', next: ['sign'] },
          first: {
            type: 'tool',
            tool: 'bash',
            arguments: { command: 'echo {{nodes.tag}}a >> ledger; sleep 0.2' },
            next: ['sign'],
          },
          sign: { type: 'approval', wait_for: ['think', 'first'], next: ['last'] },
          last: { type: 'tool', tool: 'bash', arguments: { command: 'echo {{nodes.tag}}b >> ledger; sleep 0.2' } },
        },
      },
      answer: (tag) => ({ say: words(tag), paceMs: 60 }),
      effects: async (session, log, completed) => ({
        happened: [
          ...(await ledgerOf(session)),
          ...log.flatMap(({ type, run_id, data }) => (type === 'node_end' ? [`${run_id} ${data.node}`] : [])),
        ],
        owed: completed.flatMap((tag) => [`${tag}a`, `${tag}b`]),
      }),
    },
    payments: {
      agent: {
        http_tools: [
          { name: 'pay', url: `${bank.url}/pay` },
          { name: 'quote', url: `${bank.url}/quote`, idempotent: true },
        ],
      },
      answer: (tag, { turn }) => ({
        say: words(tag),
        paceMs: 30,
        calls:
          turn < TURNS.length
            ? [
                ['quote', {}],
                ['pay', { tag: `${tag}-${turn}` }],
              ]
            : [],
      }),
      // A payment that a crash cut off may or may not have happened. One that the log calls done must have.
      async effects(_, log) {
        const data = (type: string) =>
          log.flatMap((event) => (event.type === type && event.data.name === 'pay' ? [event.data] : []));
        const tags = new Map(data('tool_execution_start').map((start) => [start.call_id, start.arguments.tag]));
        const ours = new Set(tags.values());
        return {
          happened: payments.filter((tag) => ours.has(tag)),
          owed: data('tool_execution_end').flatMap(({ call_id, outcome }) =>
            outcome === 'ok' ? [tags.get(call_id)] : [],
          ),
        };
      },
    },
  };
  return { workloads, settings: { REPRISE_ALLOW_PRIVATE: '127.0.0.1' }, stop: bank.close };
}
