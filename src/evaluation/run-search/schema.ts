import { z } from 'zod';
import { AgentRef } from '../../protocol/agents.js';
import {
  Count,
  Flag,
  idOf,
  Moment,
  PageQuery,
  partOf,
  Seq,
  SeqParam,
  withMetadataFilters,
} from '../../protocol/common.js';
import { FileChange } from '../../protocol/files.js';
import { ScoreName } from '../../protocol/graders.js';
import { Run, RunStatus, StopReason } from '../../protocol/runs.js';
import { UserName } from '../../protocol/sessions.js';

const Word = z.string().min(1).max(300);
const Share = z.coerce.number('must be a number from 0 to 1').min(0).max(1);

export const Period = z.strictObject({
  from: Moment.optional().describe('Only runs from this day or time on'),
  to: Moment.optional().describe('Not included'),
  replays: Flag.optional().describe('`true` takes in replays too'),
});
export type Period = z.output<typeof Period>;

export const RunQuery = withMetadataFilters(
  PageQuery.extend({
    ...Period.shape,
    query: z
      .string()
      .max(1000)
      .optional()
      .describe('Words, or their beginnings, that are all in its input or answer. In double quotes, only whole words'),
    agent: Word.optional().describe("An agent's id or name, which may end in @VERSION"),
    version: SeqParam.optional().describe('Only those of this version of the agent'),
    user: UserName.optional(),
    status: RunStatus.optional(),
    stop_reason: StopReason.optional(),
    model: Word.optional().describe('The last that it used'),
    tool: Word.optional().describe('It called this tool'),
    replay_of: idOf('run').optional().describe("A run's id: only its replays, and the trials of cases made from it"),
    score: ScoreName.optional().describe('It has a score of this name'),
    user_contains: partOf("the end user's name"),
    tool_contains: partOf('the name of a tool that it called'),
    score_contains: partOf('the name of one of its scores'),
    min_score: Share.optional().describe('With `score`: its least value'),
    max_score: Share.optional().describe('With `score`: its greatest value'),
  }),
);
export type RunQuery = z.output<typeof RunQuery>;

export const FoundRun = Run.extend({
  user: z.string().nullable().describe("Its session's end user"),
  agent: AgentRef.describe("Its session's agent"),
  input_text: z.string().describe("Up to its first 2,000 characters. Of a trigger's run, the message alone"),
  comment: z
    .string()
    .nullable()
    .describe(
      'The latest that came with the score that was searched by, or else with `feedback`. Up to 500 characters',
    ),
  replays: Count.describe('How often it has been replayed, with the trials of cases made from it'),
}).meta({ id: 'FoundRun' });
export type FoundRun = z.infer<typeof FoundRun>;

export const VersionStats = z
  .object({
    version: z.int().describe('A version of the agent'),
    weight: z.number().nullable().describe("In the agent's rollout"),
    runs: Count.describe('How many runs are counted'),
    statuses: z.record(z.string(), Count).describe('How many of them have each status'),
    scores: z
      .record(
        z.string(),
        z.object({ mean: z.number().describe('From 0 to 1'), runs: Count.describe('How many runs are counted') }),
      )
      .describe('By name'),
    cost_usd: z.number().describe('Of those runs together'),
    mean_duration_ms: z.number().nullable().describe('From start to end, of those that have ended'),
  })
  .meta({ id: 'VersionStats' });
export type VersionStats = z.infer<typeof VersionStats>;

export const ComparisonQuery = z.strictObject({
  against: z
    .string()
    .regex(/^\w{1,64}\/\w{1,64}$/, 'must be SESSION/RUN')
    .optional()
    .describe(
      "The other run, as SESSION/RUN. Default: a replay's original, or else the files that this run began with",
    ),
});

export const FileComparison = z
  .object({
    files: z
      .array(FileChange)
      .describe("From the other run's last files to this one's: 1,000 paths, ignored ones last"),
    files_truncated: z.boolean().describe('More differs than `files` lists'),
    at: Seq.describe("The event as of which to read this run's files"),
    against_at: Seq.describe("The same, in the other run's session"),
  })
  .meta({ id: 'FileComparison' });
export type FileComparison = z.infer<typeof FileComparison>;
