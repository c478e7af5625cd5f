import { z } from 'zod';
import { Count, Moment, PageQuery, Usage } from './common.js';

export const UsageGroup = z.enum(['day', 'model', 'agent', 'user', 'tenant']);
export type UsageGroup = z.infer<typeof UsageGroup>;

const GROUPS = UsageGroup.options.join('|');

export const UsageQuery = PageQuery.extend({
  from: Moment.optional(),
  to: Moment.optional().describe('Not included'),
  group_by: z
    .string()
    .regex(
      new RegExp(`^(${GROUPS})(,(${GROUPS})){0,4}$`),
      `must be one or more of ${UsageGroup.options.join(', ')}, with commas between`,
    )
    .optional()
    .describe('Without it, there is one total'),
});
export type UsageQuery = z.output<typeof UsageQuery>;

const group = z.string().nullable().optional();
export const UsageRow = z
  .object({ day: group, model: group, agent: group, user: group, tenant: group, ...Usage.shape, tool_ms: Count })
  .meta({ id: 'UsageRow' });
export type UsageRow = z.infer<typeof UsageRow>;
