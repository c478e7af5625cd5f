import { setTimeout as sleep } from 'node:timers/promises';
import type { Client, Seen } from '../../test/support/client.js';
import { type Asked, bash, type Call } from '../../test/support/model.js';
import { startSite } from '../../test/support/servers.js';
import { type ThreadReply, triggers, wakeups } from './automation-workloads.js';
import { jobs, volumes } from './sandbox-workloads.js';
import { type Effects, ledgerOf, settled, type Workload, words } from './workload.js';

const TURNS = [0, 1, 2];

const isEvaluated = (tag: string) => /[05]$/.test(tag);

/** The list, once none of its items has that status. */
function without(api: Client, path: string, status: string) {
  return settled(
    () => api.all(path),
    (all) => all.every((each) => each.status !== status),
  );
}

export async function startWorkloads() {
  const payments: string[] = [];
  const replies: ThreadReply[] = [];
  const bank = await startSite(async ({ url, headers, body }) => {
    if (url === '/reply' && body) replies.push({ ...JSON.parse(body), id: headers['webhook-id'] });
    if (url === '/pay' && body) payments.push(JSON.parse(body).tag);
    await sleep(200);
    return 'done';
  }, false);
  // A payment that a crash cut off may or may not have happened. One that the log calls done must have.
  function paymentsIn(log: Seen[]): Effects {
    const data = (type: string) =>
      log.flatMap((event) => (event.type === type && event.data.name === 'pay' ? [event.data] : []));
    const tags = new Map(data('tool_execution_start').map((start) => [start.call_id, start.arguments.tag]));
    const ours = new Set(tags.values());
    return {
      happened: payments.filter((tag) => ours.has(tag)),
      owed: data('tool_execution_end').flatMap(({ call_id, outcome }) => (outcome === 'ok' ? [tags.get(call_id)] : [])),
    };
  }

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
      effects: async (_, log) => paymentsIn(log),
    },

    refunds: {
      prepare: (api) => api.post('/v1/knowledge', { name: 'notes' }),
      agent: {
        knowledge: ['notes'],
        http_tools: [{ name: 'pay', url: `${bank.url}/pay` }],
        permissions: { rules: [{ tool: 'pay', when: 'arguments.amount > 100', decision: 'ask', background: true }] },
      },
      answer: (tag, { turn }) => ({
        say: words(tag),
        paceMs: 30,
        calls: turn
          ? []
          : [
              ['search_knowledge', { query: tag }],
              ['pay', { tag: `${tag}-large`, amount: 500 }],
              ['pay', { tag, amount: 5 }],
            ],
      }),
      afterRun: (send, tag) => send('PUT', `/v1/knowledge/notes/documents/${tag}`, `A note on ${tag}`, tag),
      async effects({ api }, log, completed) {
        const documents = await without(api, '/v1/knowledge/notes/documents', 'indexing');
        const { happened, owed } = paymentsIn(log);
        const ends = log.filter(({ type, data }) => type === 'tool_execution_end' && data.name === 'pay');
        return {
          happened: [
            ...happened,
            ...documents.flatMap(({ path, passages }) => Array(passages).fill(`passage of ${path}`)),
          ],
          owed: [
            ...owed,
            ...completed.map((tag) => `passage of ${tag}`),
            ...(ends.length < completed.length * 2 ? ['the end of every payment'] : []),
          ],
        };
      },
    },

    evaluations: {
      prepare: (api) =>
        api.post('/v1/agents', {
          name: 'graded',
          graders: [{ name: 'wrote', type: 'command', command: 'test -s ledger', required: true }],
        }),
      agent: 'graded',
      answer: (tag, { turn }) => ({ say: words(tag), paceMs: 30, calls: turn ? [] : [bash(`echo ${tag} >> ledger`)] }),
      // A case copies its session's history, so only some runs become one.
      async afterRun(send, tag, from) {
        if (!isEvaluated(tag)) return;
        await send('POST', '/v1/datasets', { name: tag }, tag);
        await send('POST', `/v1/datasets/${tag}/cases`, { from }, tag);
        const graders = [{ name: 'same', type: 'contains', text: tag }];
        await send('POST', '/v1/evaluations', { dataset: tag, agents: ['graded'], graders, repeats: 2 }, tag);
      },
      async effects(session, _, completed) {
        const happened = await ledgerOf(session);
        for (const { id, dataset } of await without(session.api, '/v1/evaluations', 'running')) {
          const trials = await session.api.all(`/v1/evaluations/${id}/trials`);
          happened.push(
            ...trials.filter(({ scores }) => scores.same === 1).map((_, i) => `trial ${i % 2} of ${dataset}`),
          );
        }
        const trials = completed.filter(isEvaluated).flatMap((tag) => [`trial 0 of ${tag}`, `trial 1 of ${tag}`]);
        return { happened, owed: [...completed, ...trials] };
      },
    },
    jobs,
    volumes,
    triggers: triggers(`${bank.url}/reply`, replies),
    wakeups,
  };
  /** The reply of the workload that the input names, if it names one. News may follow an input on a line of its own. */
  const answer = (asked: Asked) => {
    const [kind = '', tag = ''] = asked.input.split(/\s/);
    return workloads[kind]?.answer(tag, asked);
  };
  return { workloads, answer, settings: { REPRISE_ALLOW_PRIVATE: '127.0.0.1' }, stop: bank.close };
}
