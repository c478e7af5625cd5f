import { z } from 'zod';
import { JsonObject, Metadata, Name, Time } from '../../protocol/common.js';
import { HttpTool, Script, Url } from '../../protocol/connections.js';
import { Input } from '../../protocol/runs.js';
import { AgentName, NewUserName, Title, UserName } from '../../protocol/sessions.js';

const Person = z.string().min(1).max(200);

export const Scheme = z.enum(['github', 'slack', 'standard_webhooks']);
export type Scheme = z.infer<typeof Scheme>;

export const Destination = z.strictObject({
  url: Url.optional().describe("Every request goes beneath it. Default: the preset's API"),
  headers: HttpTool.shape.headers.describe('They may name secrets, as in `Bearer {{secrets.TOKEN}}`'),
  source: Script.optional().describe(
    'A JavaScript module. Its default export returns `{path, method, body}`, a list of them, or nothing',
  ),
});
export type Destination = z.infer<typeof Destination>;

const Fields = z.strictObject({
  name: Name.describe('Unique in the tenant'),
  agent: AgentName.describe('Each new thread gets a session of this agent'),
  preset: z.enum(['slack', 'github']).optional().describe("Reads that service's events, and answers in its threads"),
  verify: z
    .strictObject({
      type: Scheme.optional().describe("How the sender signs. Default: the preset's way"),
      secret: z
        .string()
        .regex(/^\{\{ ?secrets\.[A-Za-z_][\w.-]* ?\}\}$/, 'must be {{secrets.NAME}}. Save it with PUT /v1/secrets/NAME')
        .describe('The secret that it signs with, as `{{secrets.NAME}}`'),
    })
    .describe('A request without this signature is a 401'),
  source: Script.optional().describe(
    'A JavaScript module. Its default export gets `{body, headers, message}`, and returns a message or nothing',
  ),
  senders: z
    .array(Person)
    .max(1000)
    .optional()
    .describe(
      'Whom a preset heeds besides members. Without a preset, the only `sender`s that are heeded. `*` is anyone',
    ),
  reply: Destination.optional().describe("Where a thread is answered, when one of its session's runs ends or waits"),
  approvers: z.array(Person).max(20).optional().describe("Each gets a link to each approval. For Slack, members' ids"),
  notify: Destination.extend({
    preset: z.literal('slack').optional().describe('Sends each approver a direct message'),
  })
    .optional()
    .describe('How links reach `approvers`. Default, with the Slack preset: direct messages through `reply`'),
  paused: z.boolean().optional().describe('Requests are acknowledged and passed over'),
});
export type TriggerFields = z.infer<typeof Fields>;

export const CreateTrigger = Fields;

const Given = z.object({
  id: z.string().describe('Set by Reprise'),
  url: z.string().describe('Set by Reprise: where the sender posts. It takes no key'),
  created_at: Time.describe('Set by Reprise'),
});

/** What a GET gave can be sent back. */
export const ReplaceTrigger = Fields.partial({ name: true }).extend(Given.partial().shape);

export const Trigger = z.object({ ...Fields.shape, ...Given.shape }).meta({ id: 'Trigger' });
export type Trigger = z.infer<typeof Trigger>;

const Key = z.union([z.string().min(1).max(1000), z.number()], 'must be a text or a number');

/** What a script or a preset makes of a request that is for the agent. */
export const Message = z.strictObject({
  input: Input,
  thread: Key.nullish(),
  id: Key.nullish(),
  sender: UserName.nullish(),
  user: NewUserName.nullish(),
  title: Title.nullish(),
  metadata: Metadata.nullish(),
  context: z
    .unknown()
    .refine((value) => JSON.stringify(value ?? null).length <= 65_536, 'must be under 64 KiB')
    .optional(),
  intro: z.string().nullish(),
  /** Those whose words `intro` has. Erasing one of them erases the session. */
  quoted: z.array(UserName).max(1000).nullish(),
  only_in_thread: z.boolean().nullish(),
});
export type Message = z.infer<typeof Message>;

export const Declined = z.union([z.strictObject({ pass: z.string() }), z.strictObject({ refuse: z.string() })]);
export type Reading = Message | z.infer<typeof Declined>;

export const ReceivedRequest = z.object({
  headers: z.record(z.string(), z.string()).describe('In lower case, without signatures and credentials'),
  body: z.unknown().describe('Its JSON, the fields of its form, or else its text'),
});
export type ReceivedRequest = z.infer<typeof ReceivedRequest>;

/** What a reply's script may ask to be sent. */
export const Post = z.strictObject({
  path: z.string().max(4096).optional(),
  method: z.enum(['POST', 'PUT', 'PATCH']).optional(),
  body: z.unknown(),
});
export type Post = z.infer<typeof Post>;

export const TriggerDelivery = z
  .object({
    id: z.string().describe('Its run has it in `metadata.delivery_id`'),
    status: z
      .enum(['pending', 'started', 'answered', 'passed', 'refused', 'failed'])
      .describe('It `started` a run, `answered` a question, was `passed` over or `refused`, or `failed` to do either'),
    reason: z.string().nullable().describe('Why it has started nothing'),
    times: z.int().describe('How often it came. Requests that were turned away share one entry for each reason'),
    request: ReceivedRequest.nullable().describe('Null if it was turned away, or has been erased'),
    message: JsonObject.nullable().describe('What the script or the preset made of it'),
    session_id: z.string().nullable().describe('That it went to'),
    run_id: z.string().nullable().describe('That it started or answered'),
    created_at: Time.describe('When it came'),
  })
  .meta({ id: 'TriggerDelivery' });
export type TriggerDelivery = z.infer<typeof TriggerDelivery>;

export const TriggerReply = z
  .object({
    id: z.string().describe('Its requests have it at the start of `webhook-id`'),
    status: z.enum(['pending', 'sent', 'failed']).describe('A `failed` one has been given up'),
    session_id: z.string().nullable().describe('Null if it tells a thread that no run could be started'),
    approver: z.string().nullable().describe('Whom it brings a link. Null if it is for the thread'),
    attempts: z.int().describe('How often it has failed'),
    error: z.string().nullable().describe('What went wrong the last time'),
    next_attempt_at: Time.nullable().describe('While it is pending'),
    created_at: Time.describe('When it became due'),
  })
  .meta({ id: 'OutgoingReply' });
export type TriggerReply = z.infer<typeof TriggerReply>;
