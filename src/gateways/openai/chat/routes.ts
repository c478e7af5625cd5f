import type { Routes } from '../../../api/types.js';
import { ask, cancelIfLeft } from '../ask.js';
import { read, readWhole } from '../read.js';
import { chunksOf, completionOf, failureOf } from './completion.js';
import { askOf, CreateCompletion } from './request.js';

/** Clients send a request again after a 5xx, and the agent would do its work twice. */
const FAILED_DEPENDENCY = 424;

export const chatRoutes: Routes = (app, platform, live) => {
  app.post(
    '/chat/completions',
    { sse: 'manual', schema: { body: CreateCompletion } },
    async ({ caller, body }, reply) => {
      live.admit(caller);
      const reading = await ask(platform, reply, askOf(body));
      cancelIfLeft(platform, reply, reading);
      const withUsage = body.stream_options?.include_usage ?? false;
      if (body.stream)
        return live.write(reply, (signal) =>
          chunksOf(reading, read(platform, caller.tenant, reading, signal), withUsage),
        );
      const failure = failureOf(await readWhole(platform, caller.tenant, reading, live.signalFor(reply)));
      return failure ? reply.code(FAILED_DEPENDENCY).send(failure) : completionOf(reading);
    },
  );
};
