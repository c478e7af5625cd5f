import { z } from 'zod';
import { Time } from '../../protocol/common.js';
import { Input } from '../../protocol/runs.js';
import { AgentName, NewUserName, UserName } from '../../protocol/sessions.js';

const Fields = z.strictObject({
  cron: z.string().min(1).max(200).optional().describe('Five fields, or six with seconds first'),
  at: z
    .string()
    .max(40)
    .optional()
    .describe('In place of `cron`: one time, such as 2030-01-31T09:00. Without an offset it is read in `timezone`'),
  timezone: z.string().min(1).max(100).optional().describe('An IANA name. Default UTC'),
  input: Input,
  agent: AgentName.optional().describe('Each run gets a new session of this agent'),
  session: z
    .string()
    .regex(/^\w{1,64}$/)
    .optional()
    .describe('Each run is in this session'),
  user: NewUserName.optional().describe('Of the new sessions'),
  paused: z.boolean().optional().describe('It starts no runs while this is set'),
});

export const ScheduleFields = Fields.refine(
  ({ agent, session }) => (agent === undefined) !== (session === undefined),
  'Send either agent or session',
)
  .refine(({ cron, at }) => (cron === undefined) !== (at === undefined), 'Send either cron or at')
  .refine(({ session, user }) => !(session && user), { path: ['user'], message: 'a session has its own' })
  .refine(({ input }) => JSON.stringify(input).length <= 1_000_000, { path: ['input'], message: 'must be under 1 MB' });
export type ScheduleFields = z.infer<typeof ScheduleFields>;

export const Firing = z.object({
  at: Time.describe('When it was due'),
  outcome: z.enum(['started', 'skipped', 'failed']).describe('`skipped`: its last run was still going on'),
  session_id: z.string().nullable().describe('Of the last run that it started'),
  run_id: z.string().nullable().describe('Of the last run that it started'),
  error: z.string().nullable().describe('Why no run could be started'),
});
export type Firing = z.infer<typeof Firing>;

export const Schedule = z
  .object({
    id: z.string().describe("The schedule's own id"),
    ...Fields.shape,
    user: UserName.optional().describe('Of the new sessions'),
    timezone: z.string().describe('In which `cron` or `at` is read'),
    paused: z.boolean().describe('It starts no runs while this is set'),
    next_at: Time.nullable().describe('When it is due next. Null while it is paused, and once its `at` has come'),
    last: Firing.nullable().describe('What became of the latest time that it was due'),
    created_at: Time.describe('When it was created'),
  })
  .meta({ id: 'Schedule' });
export type Schedule = z.infer<typeof Schedule>;
