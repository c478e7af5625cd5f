import { sessionAgentOf } from '../core/ports/agents.js';
import { unknownModel } from '../core/ports/model.js';
import { newId } from '../lib/ids.js';
import { canonicalJson, type JsonObject, mergePatch } from '../lib/json.js';
import { type Agent, type AgentDefinition, NamedAgent, type SessionAgent } from '../protocol/agents.js';
import { type Page, type PageQuery, position } from '../protocol/common.js';
import { ApiError, notFound, parseRequest, refuseIf } from '../protocol/errors.js';
import type { AgentChoice } from '../protocol/sessions.js';
import { isUniqueViolation } from '../store/database.js';
import type { Tables } from '../store/store.js';
import type { Caller } from './caller.js';
import { createOnce, type Idempotency } from './idempotency.js';
import type { PlatformParts } from './parts.js';
import type { Providers } from './providers.js';

export class Agents {
  constructor(
    private readonly parts: PlatformParts,
    private readonly providers: Providers,
  ) {}

  async create(caller: Caller, definition: NamedAgent, once?: Idempotency): Promise<Agent> {
    const { tenant } = caller;
    await this.check(tenant, definition);
    const id = newId('agt');
    return this.get(
      tenant,
      await createOnce(this.parts.store, tenant, once, (tx) => save(tx, caller, id, 1, definition).then(() => id)),
    );
  }

  async get(tenant: string, idOrName: string): Promise<Agent> {
    return (await this.parts.store.agents.get(tenant, idOrName)) ?? notFound('agent', idOrName);
  }

  list(tenant: string, query: PageQuery): Promise<Page<Agent>> {
    return this.parts.store.agents.list(tenant, query);
  }

  async versions(tenant: string, idOrName: string, { limit, cursor }: PageQuery): Promise<Page<Agent>> {
    const { id } = await this.get(tenant, idOrName);
    return this.parts.store.agents.versions(tenant, id, limit, position(cursor));
  }

  replace(caller: Caller, idOrName: string, definition: AgentDefinition): Promise<Agent> {
    return this.change(caller, idOrName, ({ name }) => ({ name, ...definition }));
  }

  patch(caller: Caller, idOrName: string, patch: JsonObject): Promise<Agent> {
    return this.change(caller, idOrName, (current) => parseRequest(NamedAgent, mergePatch(current, patch)));
  }

  async remove(caller: Caller, idOrName: string): Promise<void> {
    const { id, name } = await this.get(caller.tenant, idOrName);
    await this.parts.store.transaction(async (tx) => {
      if (await tx.agents.remove(caller.tenant, id)) await tx.audit.note(caller, 'agent.deleted', name);
    });
  }

  /** The agent for a session: the latest version of a saved one, or one given inline. */
  async choose(tenant: string, choice: AgentChoice = {}): Promise<SessionAgent> {
    if (typeof choice !== 'string') {
      await this.check(tenant, choice, 'agent.');
      return { id: null, name: choice.name ?? null, version: null, definition: choice };
    }
    return sessionAgentOf(await this.get(tenant, choice));
  }

  async checkModel(tenant: string, id: string | undefined, param: string): Promise<void> {
    if (id === undefined || this.parts.models.find(id)) return;
    const models = await this.providers.catalog(tenant);
    if (!models.find(id)) throw new ApiError('invalid_request', unknownModel(models, id), param);
  }

  async check(tenant: string, agent: AgentDefinition, prefix = ''): Promise<void> {
    await this.checkModel(tenant, agent.model, `${prefix}model`);
    for (const [i, id] of agent.fallback_models?.entries() ?? [])
      await this.checkModel(tenant, id, `${prefix}fallback_models.${i}`);
    await this.checkModel(tenant, agent.recall?.model, `${prefix}recall.model`);
    for (const [name, { model }] of Object.entries(agent.nodes ?? {})) {
      if (typeof model === 'string') await this.checkModel(tenant, model, `${prefix}nodes.${name}.model`);
    }
    for (const capability of this.parts.capabilities) refuseIf(await capability.check?.(agent, tenant), prefix);
  }

  /** A request that changes nothing makes no version. The new one is checked outside the lock, and saved if it is still next. */
  private async change(caller: Caller, idOrName: string, edit: (current: NamedAgent) => NamedAgent): Promise<Agent> {
    const { tenant } = caller;
    for (let tries = 0; tries < 100; tries++) {
      const current = await this.get(tenant, idOrName);
      const definition = edit(definitionOf(current));
      if (canonicalJson(definition) === canonicalJson(definitionOf(current))) return current;
      await this.check(tenant, definition);
      const saved = await this.parts.store.transaction(async (tx) => {
        if ((await tx.agents.lock(tenant, current.id)) !== current.version) return undefined;
        await save(tx, caller, current.id, current.version + 1, definition);
        return tx.agents.get(tenant, current.id);
      });
      if (saved) return saved;
    }
    throw new ApiError('conflict', 'The agent is being changed by too many requests at once. Try again.');
  }
}

async function save(tx: Tables, caller: Caller, id: string, version: number, definition: NamedAgent): Promise<void> {
  await tx.audit.note(caller, version === 1 ? 'agent.created' : 'agent.changed', definition.name);
  await tx.agents.save(caller.tenant, id, version, definition).catch((error: unknown) => {
    throw isUniqueViolation(error)
      ? new ApiError('conflict', `An agent named "${definition.name}" exists already.`, 'name')
      : error;
  });
}

function definitionOf(agent: Agent): NamedAgent {
  return { ...sessionAgentOf(agent).definition, name: agent.name };
}
