import { z } from 'zod';
import { JsonObject, Name, PageQuery, partOf, Time } from './common.js';
import { CallId, LargeNumbers } from './content.js';

export const ActionKind = z.enum(['approval', 'client_tool', 'authorization', 'question']);
export type ActionKind = z.infer<typeof ActionKind>;

/** What a run waits for. */
export const PendingAction = z.object({
  call_id: CallId,
  kind: ActionKind.describe('What it waits for: a decision, a result from your client, a sign-in or an answer'),
  name: z.string().describe('The name of the tool or the MCP server'),
  arguments: JsonObject.describe('For a question: `question`, and perhaps `options` and the `schema` of a form'),
  large_numbers: LargeNumbers,
  expires_at: Time.describe('When it times out, if nobody has answered'),
  idempotent: z.literal(true).optional().describe('A client tool that may be run again if its claim lapses'),
  background: z.literal(true).optional().describe('An approval during which the conversation goes on'),
  url: z.string().optional().describe('For an authorization: where the user signs in to the MCP server `name`'),
  during: CallId.optional().describe('For a question of the MCP server `name`: the call that waits for the answer'),
  subagent: z.string().optional().describe("The session that asks, if it is a subagent's"),
});
export type PendingAction = z.infer<typeof PendingAction>;

export const ActionQuery = PageQuery.extend({
  user: z.string().min(1).max(256).optional().describe("Only those of this end user's sessions"),
  agent: Name.optional().describe('Its id or name'),
  user_contains: partOf("the end user's name"),
  agent_contains: partOf("the agent's name"),
  kind: ActionKind.optional().describe('The kind of action'),
});
export type ActionQuery = z.output<typeof ActionQuery>;

export const Action = PendingAction.extend({
  session_id: z.string().describe('The id of its session'),
  run_id: z.string().describe('The id of its run'),
  user: z.string().nullable().describe("Its session's end user"),
  agent: z
    .object({
      id: z.string().nullable().describe('Null for an inline agent'),
      name: z.string().nullable().describe("The agent's name"),
      version: z.int().nullable().describe('Null for an inline agent'),
    })
    .describe("Its session's agent"),
  created_at: Time.describe('When it was created'),
}).meta({
  id: 'Action',
});
export type Action = z.infer<typeof Action>;

const by = z.string().max(256).describe('The person who answered, for the record');

export const Answer = z
  .strictObject({
    decision: z.enum(['allow', 'deny']).describe('For an approval. An authorization or a question can be denied'),
    reason: z.string().max(4000).describe('The model is told it'),
    arguments: JsonObject.describe("To run in place of the model's. They are checked again"),
    remember: z.boolean().describe('Decide the same for this tool and these arguments in this session'),
    output: z.unknown().describe("A client tool's result, or the answer to a question: text, or any JSON"),
    is_error: z.boolean().describe('The `output` is an error'),
    by,
  })
  .partial()
  .refine(
    ({ decision, reason, arguments: edited, remember, output, is_error }) =>
      decision
        ? output === undefined && is_error === undefined
        : output !== undefined && (reason ?? edited ?? remember) === undefined,
    'Send either decision (with reason, arguments and remember), or output (with is_error)',
  );
export type Answer = z.infer<typeof Answer>;

export const ClaimRequest = z
  .strictObject({
    claim_id: z
      .string()
      .regex(/^[\w-]{8,128}$/, 'must be 8 to 128 letters, digits, "_" or "-"')
      .describe('Random, and of your choice. Sending it again renews the claim'),
    ttl_s: z.number().min(1).max(3600).describe('Default 30'),
  })
  .partial();
export type ClaimRequest = z.infer<typeof ClaimRequest>;

export const Claim = z
  .object({
    claim_id: z.string().describe('Send it again to renew the claim'),
    expires_at: Time.describe('When it lapses, unless it is renewed'),
  })
  .meta({ id: 'Claim' });
export type Claim = z.infer<typeof Claim>;

export const Resolution = z.object({
  call_id: CallId,
  kind: ActionKind.describe('The kind of action'),
  decision: z
    .enum(['allow', 'deny', 'output', 'cancelled', 'lapsed'])
    .describe('How it ended. `output`: with a result. `lapsed`: the client that claimed it went silent'),
  actor: z.string().describe('The id of the key that answered, "timeout", or "system" when the run ended first'),
  actor_name: z.string().optional().describe("That key's name, or the address of the person who was signed in"),
  by: by.optional(),
  reason: z.string().optional().describe('What the model is told with a denial'),
  arguments: JsonObject.optional().describe("What the approver put in place of the model's"),
  remember: z.boolean().optional().describe('The same holds for this tool and these arguments in this session'),
  output: z.string().optional().describe("A client tool's result, or the answer to a question"),
  is_error: z.boolean().optional().describe('The `output` is an error'),
});
export type Resolution = z.infer<typeof Resolution>;
