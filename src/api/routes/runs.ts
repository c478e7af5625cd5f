import { z } from 'zod';
import { listOf, PageQuery } from '../../protocol/common.js';
import { CreateRun, Run } from '../../protocol/runs.js';
import { idempotencyOf } from '../body.js';
import { ById, ByRun, EVENT_STREAM, IdempotencyHeader, NoContent, ResumeHeader, type Routes } from '../types.js';

const tags = ['runs'];

export const runRoutes: Routes = (app, { runs, streams }, live) => {
  app.post(
    '/sessions/:id/runs',
    {
      sse: 'manual',
      schema: {
        tags,
        summary: 'Start a run',
        params: ById,
        headers: IdempotencyHeader.extend(ResumeHeader.shape),
        body: CreateRun,
        response: {
          200: {
            description: 'With `wait`, the run. With `stream`, its events',
            content: { 'application/json': { schema: Run }, ...EVENT_STREAM },
          },
          202: Run,
          204: NoContent,
        },
      },
    },
    async (request, reply) => {
      const { caller, params, headers } = request;
      // How the answer is delivered is no part of what is asked, so a retry may change it.
      const { stream, wait, ...asked } = request.body;
      const started = await runs.start(caller, params.id, asked, idempotencyOf(request, asked));
      if (stream) return live.send(reply, await streams.openStarted(caller.tenant, started, headers['last-event-id']));
      const run = wait ? await streams.settled(caller.tenant, started, live.signalFor(reply)) : started.run;
      return reply.code(wait && run.status !== 'queued' && run.status !== 'running' ? 200 : 202).send(run);
    },
  );

  app.get(
    '/sessions/:id/runs',
    { schema: { tags, summary: 'List runs', params: ById, querystring: PageQuery, response: { 200: listOf(Run) } } },
    ({ caller, params, query }) => runs.list(caller.tenant, params.id, query),
  );

  app.get(
    '/sessions/:id/runs/:run',
    { schema: { tags, summary: 'Get a run', params: ByRun, response: { 200: Run } } },
    ({ caller, params }) => runs.get(caller.tenant, params.id, params.run),
  );

  app.post(
    '/sessions/:id/runs/:run/cancel',
    { schema: { tags, summary: 'Cancel a run', params: ByRun, body: z.strictObject({}), response: { 200: Run } } },
    ({ caller, params }) => runs.cancel(caller, params.id, params.run),
  );
};
