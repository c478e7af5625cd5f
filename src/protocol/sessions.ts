import { z } from 'zod';
import { AgentDefinition, AgentRef } from './agents.js';
import {
  asSegment,
  Flag,
  JsonObject,
  Metadata,
  Moment,
  PageQuery,
  Seq,
  Time,
  Usage,
  withMetadataFilters,
} from './common.js';
import { Repositories } from './connections.js';
import { FilePath } from './files.js';
import { ReplayOf } from './graders.js';
import { RunStatus, StopReason } from './runs.js';
import { TimeZone } from './time-zone.js';

const SessionStatus = z.enum(['idle', 'running', 'waiting']);
export const Title = z.string().max(1000);
export const UserName = z.string().min(1).max(256).describe('The end user whom the session is for');
/** For a request that stores the name. What is stored already may have any `UserName`. */
export const NewUserName = asSegment(UserName).describe('The end user whom the session is for');

export const Session = z
  .object({
    id: z.string().describe('It starts with ses_'),
    status: SessionStatus.describe('`waiting`: for an approval, a client tool or an answer'),
    last_seq: Seq.describe('The seq of its newest event'),
    agent: AgentRef.describe('Its agent'),
    parent_id: z.string().nullable().describe("For a subagent's session: the one that started it"),
    forked_from: z.string().nullable().describe('The id of the session that this one was forked or exported from'),
    replay_of: ReplayOf.nullable().describe('For a replay: its original'),
    title: z.string().nullable().describe('A name for people to read'),
    user: z.string().nullable().describe('The end user whom it is for'),
    metadata: JsonObject.describe('Yours. Sessions are found by it'),
    usage: Usage,
    preview: z.string().nullable().describe('The first 200 characters of its first input'),
    last_run: z
      .object({
        id: z.string().describe("The run's id"),
        status: RunStatus,
        stop_reason: StopReason.nullable().describe('Why it ended. Null until then'),
      })
      .nullable()
      .describe('Its newest run, passing over those that were taken out of the queue'),
    expires_at: Time.nullable().describe('It is deleted at this time, or as soon after as it is idle'),
    timezone: z.string().nullable().describe("Null: the tenant's, or UTC"),
    created_at: Time.describe('When it was created'),
    updated_at: Time.describe('When it was last changed, or one of its runs changed its status'),
  })
  .meta({ id: 'Session' });
export type Session = z.infer<typeof Session>;

export const AgentName = z.string().regex(/^[\w.-]{1,64}$/, "must be an agent's id or name");

const AgentVersion = z.string().regex(/^[\w.-]{1,64}(@\d{1,9})?$/, "must be an agent's id or name, or NAME@VERSION");

const InlineAgent = AgentDefinition.extend({
  extends: AgentVersion.optional().describe('A saved agent, which gives each field that is left out here'),
});

export const AgentChoice = z
  .union([AgentVersion, InlineAgent], "must be an agent's id or name, or an inline agent")
  .describe("An agent's id or name, which may end in @VERSION, or an inline agent");
export type AgentChoice = z.infer<typeof AgentChoice>;

const Expiry = Moment.nullable().describe('It is deleted at this time, or as soon after as it is idle');

const SessionZone = TimeZone.nullable().describe("In which the model is told the time. Default: the tenant's, or UTC");

export const OwnSandbox = AgentDefinition.shape.sandbox
  .unwrap()
  .describe("Each field here is in the place of the agent's, whichever agent the session, a fork or a replay has");

export const CreateSession = z
  .strictObject({
    agent: AgentChoice,
    title: Title.nullable().describe('A name for people to read'),
    user: NewUserName.nullable(),
    metadata: Metadata.describe('Yours. Sessions are found by it'),
    expires_at: Expiry,
    timezone: SessionZone,
    sandbox: OwnSandbox,
    files: z.record(FilePath, z.string()).describe('The first files of the workspace: text by path'),
    repositories: Repositories.describe("Cloned with their history, before the agent's `sandbox.setup`"),
  })
  .partial();
export type CreateSession = z.infer<typeof CreateSession>;

export const UpdateSession = z
  .strictObject({
    agent: AgentChoice,
    title: Title.nullable().describe('A name for people to read'),
    user: NewUserName.nullable(),
    metadata: Metadata.nullable().describe('Yours. Sessions are found by it'),
    expires_at: Expiry,
    timezone: SessionZone,
    sandbox: OwnSandbox,
  })
  .partial();
export type UpdateSession = z.infer<typeof UpdateSession>;

const SessionFilters = PageQuery.extend({
  user: UserName.optional(),
  status: SessionStatus.optional().describe('Only those in this state'),
  last_status: RunStatus.optional().describe('Of its newest run'),
  agent: AgentName.optional().describe('Only those of this agent, by its id or name'),
  parent_id: z
    .string()
    .regex(/^\w{1,64}$/)
    .optional()
    .describe('Only the subagents of this session'),
  root: Flag.optional().describe("`true` leaves out subagents' sessions"),
  replays: Flag.optional().describe('`true` lists replays too'),
  query: z.string().max(256).optional().describe('A part of its id, title, preview or user, in any case'),
  order: z.enum(['created', 'updated']).optional().describe('Newest first by this time. Default: created'),
  from: Moment.optional().describe('By the time that `order` names'),
  to: Moment.optional().describe('Not included'),
});

export const SessionQuery = withMetadataFilters(SessionFilters);
export type SessionQuery = z.output<typeof SessionQuery>;

export const ForkSession = z
  .strictObject({ at: Seq.describe('Default: the end'), agent: AgentChoice, expires_at: Expiry })
  .partial();
export type ForkSession = z.infer<typeof ForkSession>;

export const RewindSession = z.strictObject({
  to: Seq.describe('The event to which the conversation and the files go back'),
});

export const ModelContext = z
  .object({
    model: z.string().nullable().describe('The model that was asked'),
    system: z.string().describe('The system prompt'),
    tools: z.array(JsonObject).describe('The tools that it was offered'),
    messages: z.array(JsonObject).describe('The conversation, as it was shown'),
  })
  .meta({ id: 'Context' });
