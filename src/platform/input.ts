import { type Blobs, putBlob } from '../core/ports/blobs.js';
import { imageTypeOf } from '../lib/images.js';
import { type InputBlock, text } from '../protocol/content.js';
import { ApiError } from '../protocol/errors.js';
import type { Input } from '../protocol/runs.js';

/** An input as the log holds it: images and files become blobs. */
export async function storeInput(
  blobs: Blobs,
  input: Input,
  paramOf = (i: number): string => `input.${i}.data`,
): Promise<InputBlock[]> {
  const content: InputBlock[] = [];
  for (const [i, part] of (typeof input === 'string' ? [text(input)] : input).entries()) {
    if (part.type === 'text') {
      content.push(part);
      continue;
    }
    const bytes = Buffer.from(part.data, 'base64');
    if (part.type === 'file') {
      content.push({ type: 'file', path: part.path, blob_id: await putBlob(blobs, bytes) });
      continue;
    }
    // By its bytes, since providers refuse an image whose label is wrong.
    const media_type = imageTypeOf(bytes);
    if (!media_type)
      throw new ApiError('invalid_request', `${paramOf(i)}: this is not a PNG, JPEG, GIF or WebP image.`, paramOf(i));
    content.push({ type: 'image', blob_id: await putBlob(blobs, bytes), media_type });
  }
  return content;
}
