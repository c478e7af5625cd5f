import { z } from 'zod';
import { idOf, JsonObject, Seq } from './common.js';
import { BlobId, FilePath } from './files.js';

export const ImageType = z.enum(['image/png', 'image/jpeg', 'image/gif', 'image/webp']);
export type ImageType = z.infer<typeof ImageType>;

export const TextBlock = z.object({
  type: z.literal('text').describe('Text'),
  text: z.string().describe('The text itself'),
  notice: z.literal(true).optional().describe("Our own words to the model, and no part of the tool's output"),
  pin: z.string().optional().describe('The latest text with this name survives compaction'),
});
export type TextBlock = z.infer<typeof TextBlock>;

export const ImageBlock = z.object({
  type: z.literal('image').describe('An image'),
  blob_id: BlobId,
  media_type: ImageType.describe("The image's format"),
});
export type ImageBlock = z.infer<typeof ImageBlock>;

export const FileBlock = z.object({
  type: z.literal('file').describe('A file, which goes into the workspace'),
  path: FilePath.describe('Where it is in the workspace'),
  blob_id: BlobId,
  parts: z.array(BlobId).max(1000).optional().describe('For an upload: the blobs in which it is stored'),
});
export type FileBlock = z.infer<typeof FileBlock>;

/** The blobs that hold a block's bytes, in order. */
export function blobsOf({ blob_id, parts }: { blob_id: string; parts?: string[] }): string[] {
  return parts ?? [blob_id];
}
const ThinkingBlock = z.object({
  type: z.literal('thinking').describe("The model's reasoning"),
  text: z.string().describe('The reasoning, as far as the provider shows it'),
});

export const CallId = idOf('call').describe('The id of the call');

export const RunByClient = z
  .literal(true)
  .optional()
  .describe('The client runs it, so every token sees its arguments and result');

export const LargeNumbers = z
  .array(z.string())
  .optional()
  .describe('JSON Pointers to the strings in `arguments` that stand for numbers above 2^53, which parsing would round');

export const ToolCall = z.object({
  type: z.literal('tool_call').describe('A call that the model asks for'),
  call_id: CallId,
  name: z.string().describe('The tool'),
  arguments: JsonObject.nullable().describe("Null where the model's text was cut off or no JSON object"),
  large_numbers: LargeNumbers,
  client: RunByClient,
});
export type ToolCall = z.infer<typeof ToolCall>;

export const InputBlock = z.discriminatedUnion('type', [TextBlock, ImageBlock, FileBlock]);
export type InputBlock = z.infer<typeof InputBlock>;

export const ReplyBlock = z.discriminatedUnion('type', [TextBlock, ThinkingBlock, ToolCall]);
export type ReplyBlock = z.infer<typeof ReplyBlock>;

export const ResultBlock = z.discriminatedUnion('type', [TextBlock, ImageBlock]);
export type ResultBlock = z.infer<typeof ResultBlock>;

export const Outcome = z
  .enum(['ok', 'error', 'denied', 'cancelled', 'interrupted'])
  .describe('How it ended. `interrupted`: a crash cut it off, and it may have acted');
export type Outcome = z.infer<typeof Outcome>;

export const Message = z
  .discriminatedUnion('role', [
    z.object({
      seq: Seq.describe('The event that added it'),
      role: z.literal('user').describe('The user wrote it'),
      content: z.array(InputBlock).describe('Its blocks, in order'),
    }),
    z.object({
      seq: Seq.describe('The event that added it'),
      role: z.literal('assistant').describe('The model wrote it'),
      content: z.array(ReplyBlock).describe('Its blocks, in order'),
    }),
    z.object({
      seq: Seq.describe('The event that added it'),
      role: z.literal('tool').describe('It is the result of a call'),
      call_id: CallId,
      outcome: Outcome,
      content: z.array(ResultBlock).describe('Its blocks, in order'),
    }),
  ])
  .meta({ id: 'Message' });
export type Message = z.infer<typeof Message>;

export function text(value: string): TextBlock {
  return { type: 'text', text: value };
}

export function notice(value: string, pin?: string): TextBlock {
  return { type: 'text', text: `\n${value}`, notice: true, ...(pin && { pin }) };
}

/** The same images and files, with another text. */
export function withText(content: InputBlock[], value: string): InputBlock[] {
  return [text(value), ...content.filter((block) => block.type !== 'text')];
}

export function textOf(content: readonly { type: string; text?: string }[]): string {
  return content.map((block) => (block.type === 'text' ? block.text : '')).join('');
}
