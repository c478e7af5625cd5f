import type { PlanScope } from '../core/ports/capability.js';
import { type ModelReply, type RawBlock, unknownModel } from '../core/ports/model.js';
import type { RunState } from '../core/state.js';
import { estimateTokens } from '../core/tokens.js';
import { viewOf } from '../core/view.js';
import { newId } from '../lib/ids.js';
import { parseObject } from '../lib/json.js';
import { NO_USAGE } from '../protocol/common.js';
import type { ReplyBlock } from '../protocol/content.js';
import { type DataOf, type Draft, draft } from '../protocol/events.js';
import { type Hold, isAbandoned, scopeOf, toolsOf } from './hold.js';
import { consult } from './hooks.js';

/** One attempt at a model call. It opens the turn too, unless it is a retry. */
export async function callModel(hold: Hold, run: RunState, signal: AbortSignal): Promise<void> {
  const { journal, blobs } = hold;
  const scope = scopeOf(hold, signal);
  const models = await hold.tenant.models();
  if (!run.turn) {
    const turn = run.turns + 1;
    const heard = await consult(hold, scope, 'before_model', `turn ${turn}`, { turn });
    if (!heard || heard.blocked) return;
    const changes = await contextChanges(hold, scope, run);
    if (signal.aborted) return;
    journal.addDecisions(changes);
  }

  const model = scope.agent.model ?? models.defaultId;
  const client = models.find(model);
  const view = viewOf(journal.state, model);
  if (!run.turn) {
    const context = { tokens: estimateTokens(view), window: client?.info.context_window ?? 0 };
    journal.addDecisions([draft('turn_start', run.id, { turn: run.turns + 1, model, context })]);
  }
  const message = { message_id: newId('msg'), model };
  journal.addDecisions([draft('message_start', run.id, message)]);
  if (!(await journal.commit())) return;

  const reply = (await client?.complete({
    view,
    signal,
    settings: scope.agent.settings ?? {},
    readBlob: blobs.get,
    onDelta: (delta) => journal.addDelta(draft('message_update', run.id, { message_id: message.message_id, ...delta })),
  })) ?? { usage: NO_USAGE, failure: { code: 'model_not_found', message: unknownModel(models, model) } };
  journal.addFacts([closingOf(run, message, reply, signal)]);
}

/** The prompt's layers and the tools are logged when they change, so that any past view can be rebuilt. */
async function contextChanges(hold: Hold, scope: PlanScope, run: RunState): Promise<Draft[]> {
  const layers = (await Promise.all(hold.capabilities.map((capability) => capability.prompt?.(scope) ?? []))).flat();
  const tools = (await toolsOf(hold, scope)).map((tool) => tool.spec);
  const differs = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);
  const changes = {
    ...(differs(layers, scope.state.layers) && { layers }),
    ...(differs(tools, scope.state.tools) && { tools }),
  };
  return Object.keys(changes).length > 0 ? [draft('context_updated', run.id, changes)] : [];
}

function closingOf(run: RunState, message: DataOf<'message_start'>, reply: ModelReply, signal: AbortSignal): Draft {
  const { usage } = reply;
  if ('failure' in reply)
    return draft('message_discarded', run.id, { ...message, reason: 'error', usage, error: reply.failure });
  if (isAbandoned(signal)) return draft('message_discarded', run.id, { ...message, reason: 'interrupted', usage });
  const { blocks, stop, replay } = reply;
  return draft('message_end', run.id, { ...message, content: blocks.map(blockOf), usage, stop, replay });
}

/** Arguments that do not parse are never repaired: `{"amount": 13` may have been going to be 1300. */
function blockOf(block: RawBlock): ReplyBlock {
  if (block.type !== 'tool_call') return block;
  return {
    type: 'tool_call',
    call_id: newId('call'),
    name: block.name,
    arguments: block.json === null ? null : parseObject(block.json),
  };
}
