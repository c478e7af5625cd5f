import type { Blobs } from '../../core/ports/blobs.js';
import { type Egress, readUpTo } from '../../infra/egress/egress.js';
import { pathOfNameless } from '../../lib/attachments.js';
import { messageOf } from '../../lib/errors.js';
import { parseArguments } from '../../lib/exact-json.js';
import { newId } from '../../lib/ids.js';
import { withTimeout } from '../../lib/time.js';
import { type InputBlock, type ToolCall, text } from '../../protocol/content.js';
import { ApiError } from '../../protocol/errors.js';
import type { PastMessage } from '../../protocol/exchanges.js';
import { LIMITS } from '../../protocol/limits.js';
import type { Input } from '../../protocol/runs.js';
import { storeInput } from '../runs/input.js';

const FETCH_MS = 30_000;

export type Part = Exclude<Input, string>[number] | { type: 'image_url'; url: string };

/** A message as a caller gave it. Call ids are the caller's own. */
export type Said =
  | { role: 'user'; parts: Part[] }
  | { role: 'assistant'; text: string; calls: { id: string; name: string; arguments: string }[] }
  | { role: 'tool'; call: string; text: string };

/** The messages as the log holds them. A result belongs to a call among them, or to one of `open`. */
export async function storeHistory(blobs: Blobs, egress: Egress, said: Said[], open: string[]): Promise<PastMessage[]> {
  const ids = new Map(open.map((id) => [id, id]));
  const deadline = Date.now() + FETCH_MS;
  const messages: PastMessage[] = [];
  for (const message of said) {
    if (message.role === 'user') {
      const content: InputBlock[] = [];
      for (const part of message.parts) {
        const whole = part.type === 'image_url' ? await fetchImage(egress, part.url, deadline) : part;
        const named =
          whole.type === 'image' ? { ...whole, path: pathOfNameless(Buffer.from(whole.data, 'base64')) } : whole;
        content.push(...(await storeInput(blobs, [named], () => 'image_url')));
      }
      messages.push({ role: 'user', content });
    } else if (message.role === 'assistant') {
      const calls = message.calls.map(({ id, name, arguments: json }): ToolCall => {
        const call_id = newId('call');
        ids.set(id, call_id);
        return { type: 'tool_call', call_id, name, ...parseArguments(json) };
      });
      messages.push({ role: 'assistant', content: [text(message.text), ...calls] });
    } else {
      const call_id = ids.get(message.call);
      if (!call_id)
        throw new ApiError(
          'invalid_request',
          `There is a result for ${JSON.stringify(message.call)}, and no such call waits for one.`,
        );
      ids.delete(message.call);
      messages.push({ role: 'tool', call_id, content: [text(message.text)] });
    }
  }
  return messages;
}

function fetchImage(egress: Egress, url: string, deadline: number): Promise<Exclude<Input, string>[number]> {
  return withTimeout(Math.max(deadline - Date.now(), 1), new AbortController().signal, async (signal) => {
    const response = await egress.fetch(url, { signal });
    const { bytes, cut } = await readUpTo(response, LIMITS.bodyBytes);
    if (!response.ok || cut) throw new Error(response.ok ? 'it is over 20 MiB' : `HTTP ${response.status}`);
    return { type: 'image', media_type: 'image/png', data: bytes.toString('base64') } as const;
  }).catch((error: unknown) => {
    throw new ApiError('invalid_request', `image_url: it could not be fetched (${messageOf(error)}).`, 'image_url');
  });
}
