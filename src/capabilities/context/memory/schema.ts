import { z } from 'zod';
import { PageQuery, partOf, Time } from '../../../protocol/common.js';
import { AgentName, NewUserName, UserName } from '../../../protocol/sessions.js';

export const MemoryText = z.string().max(4000).regex(/\S/, 'must not be blank');

export const CreateMemory = z
  .strictObject({
    text: MemoryText.describe('What is remembered'),
    user: NewUserName.optional(),
    agent: AgentName.optional().describe('In place of `user`: the agent whose memory it is'),
  })
  .refine(({ user, agent }) => (user === undefined) !== (agent === undefined), 'Send either user or agent');
export type CreateMemory = z.infer<typeof CreateMemory>;

export const MemoryQuery = PageQuery.extend({
  query: z.string().max(4000).optional().describe('With it, the best come first. It needs user, agent or both'),
  user: UserName.optional(),
  agent: AgentName.optional().describe("Only this agent's"),
  user_contains: partOf("the end user's name"),
}).refine(({ query, user_contains }) => !(query && user_contains), {
  path: ['user_contains'],
  message: 'a search needs the whole name, in user',
});
export type MemoryQuery = z.output<typeof MemoryQuery>;

export const Memory = z
  .object({
    id: z.string().describe("The memory's own id"),
    kind: z.enum(['fact', 'past_run']).describe('`past_run`: the record of a completed run'),
    text: z.string().describe('What is remembered'),
    user: z.string().nullable().describe('The end user whose it is'),
    agent: z.string().nullable().describe('The agent whose it is'),
    audience: z
      .enum(['everyone', 'anonymous', 'session'])
      .describe("Which of its owner's sessions read it: all, those without a user, or only the one that wrote it"),
    session_id: z.string().nullable().describe('The session without a user that wrote it'),
    created_at: Time.describe('When it was created'),
  })
  .meta({ id: 'Memory' });
export type Memory = z.infer<typeof Memory>;

/** Whose memories. An agent is named by its id or, if it is inline, by its name. */
export interface Owners {
  user?: string;
  agent?: string;
  /** Unset, both kinds are meant. */
  kind?: Memory['kind'];
  /** For a session: which of the agent's memories it reads. Unset, all are meant. */
  audiences?: string[];
  /** For a session without a user that writes: its id, or that of the outermost session above it. */
  writer?: string;
}
