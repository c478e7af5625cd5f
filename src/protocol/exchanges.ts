// What the log holds of a request from a protocol whose caller, and not the agent, brings the tools and the history.
import { z } from 'zod';
import { Instructions, ModelSettings } from './agents.js';
import { idOf, JsonObject } from './common.js';
import { ClientTool } from './connections.js';
import { CallId, InputBlock, ReplyBlock, ResultBlock } from './content.js';

/** What a caller adds to the agent, from its input until its next. */
export const Terms = z
  .object({
    instructions: Instructions.describe("After the agent's"),
    settings: ModelSettings,
    client_tools: z.array(ClientTool).max(128),
    output_schema: JsonObject,
  })
  .partial();
export type Terms = z.infer<typeof Terms>;

export const Exchange = z.object({
  terms: Terms,
  echo: JsonObject.describe('What the gateway needs to describe the request again'),
});
export type Exchange = z.infer<typeof Exchange>;

export const PastMessage = z.discriminatedUnion('role', [
  z.object({ role: z.literal('user'), content: z.array(InputBlock) }),
  z.object({ role: z.literal('assistant'), content: z.array(ReplyBlock) }),
  z.object({ role: z.literal('tool'), call_id: CallId, content: z.array(ResultBlock) }),
]);
export type PastMessage = z.infer<typeof PastMessage>;

export const HistoryAdded = z
  .object({ input_id: idOf('inp'), message: PastMessage })
  .describe('A message that came with an input, and enters the conversation before it');
