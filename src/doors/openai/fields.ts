// What the two kinds of request have in common.

import { z } from 'zod';
import { isObject } from '../../lib/json.js';
import { ModelSettings } from '../../protocol/agents.js';
import { JsonObject, Metadata } from '../../protocol/common.js';
import { ClientTool, Url } from '../../protocol/connections.js';
import { FilePath } from '../../protocol/files.js';
import { NewUserName } from '../../protocol/sessions.js';
import type { Part } from '../../sessions/index.js';
import { withoutSampling } from './sampling.js';

export const MAX_MESSAGES = 5000;
export const Ignored = z.unknown().optional();
export const Unsupported = z.never('is not supported').optional();

/** A parameter that is taken only at the value at which it does nothing. */
export function only(...idle: unknown[]): z.ZodOptional<z.ZodUnknown> {
  const words = idle.map((value) => JSON.stringify(value));
  const isIdle = (value: unknown): boolean => words.includes(JSON.stringify(value));
  return z
    .unknown()
    .refine(isIdle, `is supported only as ${words.join(' or ')}`)
    .optional();
}

/** Clients write null for what they leave out. A field that is not known may matter, and so is refused. */
export function fields<T extends z.ZodRawShape>(shape: T): z.ZodPreprocess<z.ZodObject<T, z.core.$strict>> {
  return z.preprocess((value) => (isObject(value) ? withoutNulls(value) : value), z.strictObject(shape));
}

/** The fields of a whole request, and in `dropped` the sampling fields that were taken out of it. */
export function requestFields<T extends z.ZodRawShape>(
  shape: T,
): z.ZodPreprocess<z.ZodObject<T & { dropped: z.ZodArray<z.ZodString> }, z.core.$strict>> {
  return z.preprocess(
    (value) => (isObject(value) ? withoutSampling(withoutNulls(value), shape) : value),
    z.strictObject({ ...shape, dropped: z.array(z.string()) }),
  );
}

function withoutNulls(value: object): Record<string, unknown> {
  return Object.fromEntries(Object.entries(value).filter(([, field]) => field !== null));
}

export const COMMON = {
  model: z.string().max(300),
  stream: z.boolean().optional(),
  temperature: ModelSettings.shape.temperature,
  metadata: Metadata.optional(),
  user: NewUserName.optional(),
  safety_identifier: NewUserName.optional(),
  parallel_tool_calls: z.boolean().optional(),
  tool_choice: z.enum(['auto', 'none'], 'is supported only as "auto" or "none"').optional(),
  // Front ends send 1 when nobody chose a value, and that must not replace the agent's.
  top_p: ModelSettings.shape.top_p.transform((value) => (value === 1 ? undefined : value)).optional(),
  best_of: only(1),
  top_logprobs: only(0),
  moderation: Unsupported,
  store: z.boolean().optional(),
  service_tier: Ignored,
  prompt_cache_key: Ignored,
  prompt_cache_options: Ignored,
  prompt_cache_retention: Ignored,
};

export const IsFunction = z.literal('function', "only function tools are supported: others are the agent's own");

export const FunctionTool = z.object({
  name: ClientTool.shape.name,
  description: ClientTool.shape.description.nullable(),
  parameters: JsonObject.nullish(),
});
export type FunctionTool = z.infer<typeof FunctionTool>;

/** The schema that a format without one stands for. */
export const SCHEMA_OF_FORMAT = { text: undefined, json_object: { type: 'object' } } as const;
export const PlainFormat = z.object({ type: z.enum(['text', 'json_object']) });

const DATA_URL = /^data:[^,]*;base64,/i;

export const Image = z.string().transform((url, context): Part => {
  // Its type is taken from its bytes.
  if (DATA_URL.test(url)) return { type: 'image', media_type: 'image/png', data: url.replace(DATA_URL, '') };
  if (!Url.safeParse(url).success) context.addIssue('must be a base64 data URL, or an https URL');
  return { type: 'image_url', url };
});

export const FILE = {
  file_id: Unsupported.nullable(),
  file_url: Unsupported.nullable(),
  filename: FilePath,
  file_data: z.string(),
};

export function fileOf({ filename, file_data }: { filename: string; file_data: string }): Part {
  return { type: 'file', path: filename, data: file_data.replace(DATA_URL, '') };
}

/** Content is a string, or a list of parts. */
export function contentOf<T extends z.ZodType<Part>>(part: T): z.ZodType<Part[]> {
  return z.union([z.string().transform((text): Part[] => [{ type: 'text', text }]), z.array(part).max(100)]);
}

export function textIn(parts: Part[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n');
}
