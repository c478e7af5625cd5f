import { Agent, AgentDefinition, NamedAgent } from '../../protocol/agents.js';
import { JsonObject, listOf, PageQuery } from '../../protocol/common.js';
import { idempotencyOf } from '../body.js';
import { ById, IdempotencyHeader, NoContent, type Routes } from '../types.js';

const tags = ['agents'];
const params = ById.extend({ id: ById.shape.id.describe("The agent's id or name") });

export const agentRoutes: Routes = (app, { agents }) => {
  app.post(
    '/agents',
    {
      schema: {
        tags,
        summary: 'Create an agent',
        headers: IdempotencyHeader,
        body: NamedAgent,
        response: { 201: Agent },
      },
    },
    async (request, reply) =>
      reply.code(201).send(await agents.create(request.caller, request.body, idempotencyOf(request))),
  );

  app.get(
    '/agents',
    { schema: { tags, summary: 'List agents', querystring: PageQuery, response: { 200: listOf(Agent) } } },
    ({ caller, query }) => agents.list(caller.tenant, query),
  );

  app.get(
    '/agents/:id',
    { schema: { tags, summary: 'Get an agent', params, response: { 200: Agent } } },
    ({ caller, params }) => agents.get(caller.tenant, params.id),
  );

  app.put(
    '/agents/:id',
    {
      schema: {
        tags,
        summary: 'Replace an agent with a new version',
        params,
        body: AgentDefinition,
        response: { 200: Agent },
      },
    },
    ({ caller, params, body }) => agents.replace(caller, params.id, body),
  );

  app.patch(
    '/agents/:id',
    {
      schema: {
        tags,
        summary: 'Make a new version by JSON Merge Patch',
        params,
        body: JsonObject,
        response: { 200: Agent },
      },
    },
    ({ caller, params, body }) => agents.patch(caller, params.id, body),
  );

  app.delete(
    '/agents/:id',
    { schema: { tags, summary: 'Delete an agent. Its sessions go on', params, response: { 204: NoContent } } },
    async ({ caller, params }, reply) => {
      await agents.remove(caller, params.id);
      return reply.code(204).send(null);
    },
  );

  app.get(
    '/agents/:id/versions',
    {
      schema: {
        tags,
        summary: "List an agent's versions",
        params,
        querystring: PageQuery,
        response: { 200: listOf(Agent) },
      },
    },
    ({ caller, params, query }) => agents.versions(caller.tenant, params.id, query),
  );
};
