// The real driver and planners on a log in memory. Things happen to the session at its commits and its model calls.

import { compactor } from '../../src/capabilities/context/compaction/compact.js';
import { permissions } from '../../src/capabilities/control/permissions/capability.js';
import { feature as flows } from '../../src/capabilities/delegation/flows/index.js';
import { subagents } from '../../src/capabilities/delegation/subagents/capability.js';
import { collectSubagent } from '../../src/capabilities/delegation/subagents/result.js';
import { endRun } from '../../src/core/ending.js';
import { advance, fold } from '../../src/core/fold.js';
import { combine, ok } from '../../src/core/ports/capability.js';
import type { ModelRequest } from '../../src/core/ports/model.js';
import { Secrets } from '../../src/core/secrets.js';
import { EMPTY, type SessionState } from '../../src/core/state.js';
import type { View } from '../../src/core/view.js';
import { newId } from '../../src/lib/ids.js';
import { Mask } from '../../src/lib/mask.js';
import { Metrics } from '../../src/lib/metrics.js';
import type { Write } from '../../src/log/append.js';
import { profileOf } from '../../src/log/tenants.js';
import type { AgentDefinition } from '../../src/protocol/agents.js';
import { NO_USAGE } from '../../src/protocol/common.js';
import { text } from '../../src/protocol/content.js';
import { type Draft, draft, type Event, type ModelFailure, type Stop } from '../../src/protocol/events.js';
import type { WhenBusy } from '../../src/protocol/runs.js';
import { Driver } from '../../src/runtime/driver.js';
import { LeaseLost } from '../../src/runtime/journal.js';

type Work = {
  is: 'work';
  text: string;
  thinking: boolean;
  calls: string[];
  stop: Stop;
  failure?: ModelFailure['code'];
};
export type Happening =
  | { is: 'input'; text: string; when_busy: WhenBusy }
  | { is: 'cancel' | 'rewind' | 'answer' | 'compact'; pick: number }
  | { is: 'crash'; isAfterCommit: boolean }
  | Work;

const plain = {
  limits: { max_turns: 4 },
  fallback_models: ['other'],
  subagents: ['helper'],
  compaction: { keep_messages: 1 },
};
export const AGENTS = {
  plain,
  asks: { ...plain, permissions: { mode: 'ask_risky' } },
  flow: {
    kind: 'flow',
    start: 'plan',
    nodes: {
      plan: { type: 'llm', prompt: '{{input}}', next: ['act', 'draft', 'check', 'help'] },
      act: { type: 'tool', tool: 'external', next: ['sum'] },
      draft: { type: 'llm', prompt: 'draft', next: ['sum'] },
      check: { type: 'approval', message: 'go on?', next: ['sum'] },
      help: { type: 'agent', agent: 'helper', prompt: 'help', next: ['sum'] },
      sum: { type: 'llm', prompt: 'sum up', wait_for: ['act', 'draft', 'check', 'help'] },
    },
  },
} satisfies Record<string, AgentDefinition>;

const FINISH: Work = { is: 'work', text: 'the end', thinking: false, calls: [], stop: 'end_turn' };
const TOOLS = (['read', 'workspace', 'external'] as const).map((effect) => ({
  spec: { name: effect, description: '', parameters: {}, effect },
  check: async () => undefined,
  run: async () => ok('a result '.repeat(100)),
}));
const services = { store: {} } as never;
const helpers = {
  named: async () => [{ id: newId('agt'), name: 'helper', version: 1, created_at: '', updated_at: '' }],
};
const capabilities = combine(() => [
  { tools: () => TOOLS },
  permissions({} as never),
  subagents(helpers, {} as never),
  flows.capability?.(services) ?? {},
]);
/** A driver that fails logs the error and gives up, which would otherwise pass for one of the planned crashes. */
const log = {
  child: () => log,
  debug() {},
  info() {},
  warn() {},
  error({ err }: { err: unknown }) {
    throw err;
  },
};
const shared = {
  capabilities,
  log,
  metrics: new Metrics(),
  clock: { wait: (flush: () => void) => flush() },
};
const workspace = {
  prepare() {},
  warmSandbox: () => undefined,
  mayHaveChanged: () => false,
  pause: async () => {},
  release() {},
};

export class Simulation {
  readonly log: Event[] = [];
  readonly views: View[] = [];
  state: SessionState = EMPTY;
  private readonly left: Happening[];
  private readonly blobs = new Map<string, Buffer>();
  private readonly blobStore = {
    put: async (id: string, bytes: Buffer) => this.blobs.set(id, bytes),
    get: async (id: string) => this.blobs.get(id),
  };
  private driver?: Driver;
  private lease = { epoch: 0, crashes: 0, isHeld: false };

  constructor(definition: AgentDefinition, happenings: Happening[]) {
    this.left = [...happenings];
    const agent = { id: null, name: null, version: null, definition };
    this.append(draft('session_created', null, { ...EMPTY.fields, agent, checkpoint: null }));
  }

  get isIdle() {
    return !this.state.active && this.state.queue.length === 0;
  }

  /** Lets all happen, and then gives the session whatever it waits for. */
  async play() {
    for (let leases = 0; (this.left.length > 0 || !this.isIdle) && leases < 1000; leases++) {
      const next = this.left.shift();
      this.happen(next && next.is !== 'work' ? next : { is: 'answer', pick: 0 });
      if (!this.isIdle || this.state.context.isCompactionRequested) await this.drive();
    }
    return this;
  }

  private drive() {
    const { isHeld: crashed, epoch, crashes } = this.lease;
    this.lease = { epoch: epoch + 1, crashes: crashed ? crashes + 1 : 0, isHeld: true };
    const client = {
      info: { id: 'm', context_window: 100_000, max_output_tokens: 1000, cost: {} },
      complete: this.complete,
    };
    const ports = {
      ...flows.ports?.(services),
      compactor,
      collectSubagent,

      spentLimit: async () => undefined,
      reserveCost: async () => true,
      secrets: async () => new Secrets(new Map(), new Map(), EMPTY.fields, new Mask([], String)),
      models: async () => ({ defaultId: 'm', find: () => client, discover: async () => {} }),
      prepareSubagent: async () => ({ session: newId('ses'), write: async () => {} }),
    };
    const host = { hold: () => workspace };
    const parts = {
      ...shared,
      onRunEnd: async () => [],
      ports,
      store: this.store,
      placer: { nearest: () => host, find: async () => host },
    };
    const lease = { ...this.lease, tenant: 't', session: 's', lastSeq: this.log.length, crashed, profile: profileOf() };
    this.driver = new Driver(parts as never, lease, { isWaiting: () => false, outranks: () => false });
    return this.driver.drive();
  }

  private readonly commit = async (_: string, { events, expect, lease, release }: Write) => {
    const next = this.left[0]?.is === 'work' ? undefined : this.left.shift();
    if (next?.is === 'crash' && !next.isAfterCommit) throw new LeaseLost();
    if (next) this.happen(next);
    if (lease?.epoch !== this.lease.epoch) return { outcome: 'fenced', lastSeq: this.log.length, events: [] };
    if (expect !== undefined && expect !== this.log.length)
      return { outcome: 'behind', lastSeq: this.log.length, events: [] };
    const stored = this.append(...events).map((event) => ({ ...event, data: JSON.stringify(event.data) }));
    if (events.some(({ type }) => type.endsWith('_end'))) this.lease.crashes = 0;
    if (release) this.lease.isHeld = false;
    if (next?.is === 'crash') throw new LeaseLost();
    return { outcome: 'ok', lastSeq: this.log.length, events: stored };
  };

  private readonly store = {
    append: this.commit,
    appendWith: this.commit,
    foldTo: async (_: string, __: string, cursor: number) => ({
      state: fold(this.log.slice(0, cursor)),
      cursor,
      size: 1,
      unsaved: 0,
    }),
    snapshots: { put: async () => 1 },
    tenants: { profile: async () => profileOf() },
    blobs: { of: () => this.blobStore, withinLimit: () => this.blobStore },
    events: {
      deltasOf: async (_: string, __: string, id: string) =>
        this.log.flatMap(({ type, data }) => (type === 'message_update' && data.message_id === id ? [data] : [])),
    },
    leases: {
      ms: 1000,
      release: async (_: unknown, seen: number) => {
        this.lease.isHeld = seen !== this.log.length;
        return this.log.length;
      },
    },
  };

  private readonly complete = async ({ view, committed, onDelta, signal }: ModelRequest) => {
    if ((await committed) === false) return { usage: NO_USAGE, blocks: [], stop: 'cancelled' };
    if (committed) this.views.push(view);
    const next = this.left.shift() ?? FINISH;
    const { text: said, thinking, calls, stop, failure } = next.is === 'work' ? next : FINISH;
    if (failure) return { usage: NO_USAGE, failure: { code: failure, message: '', retry_after_ms: 0 } };
    onDelta({ index: 0, kind: 'text', delta: said });
    if (next.is === 'crash') this.driver?.journal.lose();
    this.happen(next);
    await this.driver?.journal.catchUpTo(this.log.length).catch(() => {});
    if (signal.aborted) return { usage: NO_USAGE, blocks: [text(said)], stop: 'cancelled' };
    const task = JSON.stringify({ agent: 'helper', prompt: 'help', background: thinking });
    const blocks = [
      ...(thinking ? [{ type: 'thinking', text: 'hm' }] : []),
      text(said),
      ...calls.map((name) => ({ type: 'tool_call', name, json: name === 'task' ? task : name ? '{}' : null })),
    ];
    const replay = thinking && said.length % 2 ? { 0: { signature: 's', encrypted_content: 'e' } } : undefined;
    return { usage: NO_USAGE, blocks, stop, replay };
  };

  private append(...drafts: Draft[]) {
    const events = drafts.map((event, i) => ({ ...event, seq: this.log.length + i + 1, at: new Date().toISOString() }));
    this.log.push(...events);
    this.state = events[0]?.type === 'session_rewound' ? fold(this.log) : advance(this.state, events);
    return events;
  }

  /** What the API and other workers append. */
  private happen(happening: Happening) {
    const { active, queue } = this.state;
    const open = [...(active ? [active] : []), ...queue].filter((run) => !run.cancelRequested);
    if (happening.is === 'input') {
      const { when_busy } = happening;
      if (when_busy === 'reject' && !this.isIdle) return;
      if (when_busy === 'interrupt') this.happen({ is: 'cancel', pick: 0 });
      const id = (when_busy === 'steer' && open[0]?.id) || newId('run');
      this.append(draft('input_received', id, { input_id: newId('inp'), content: [text(happening.text)], when_busy }));
    } else if (happening.is === 'cancel') {
      const run = open[happening.pick % open.length];
      if (run) this.append(draft('cancel_requested', run.id, { actor: 'test' }));
      if (run && run !== active)
        this.append(...endRun(this.state, run, { reason: 'cancelled' }, { said: [], files: [] }));
    } else if (happening.is === 'rewind' && this.isIdle) {
      this.lease = { epoch: this.lease.epoch + 1, crashes: 0, isHeld: false };
      this.append(draft('session_rewound', null, { to: 1 + (happening.pick % this.log.length), checkpoint: null }));
    } else if (happening.is === 'compact') {
      this.append(draft('compaction_requested', null, {}));
    } else if (happening.is === 'answer' && active && !active.cancelRequested) {
      const [action, child] = [active.actions[0], active.children.find(({ end }) => !end)];
      const decision = happening.pick % 3 === 2 ? 'deny' : 'allow';
      if (action)
        this.append(
          draft('action_resolved', active.id, { call_id: action.call_id, kind: action.kind, decision, actor: 'test' }),
        );
      else if (child) {
        const ended = {
          status: 'completed',
          stop_reason: 'end_turn',
          output_text: 'done',
          error: null,
          usage: NO_USAGE,
        } as const;
        this.append(
          draft('subagent_end', active.id, {
            call_id: child.call_id,
            session_id: child.session_id,
            agent: child.agent,
            ...ended,
          }),
        );
      }
    }
  }
}
