// Each request repeats the whole conversation. A message is translated and encoded once, and kept as long as it lives.

import type { ViewMessage } from '../../core/view.js';
import { exactJson } from '../../lib/exact-json.js';
import type { Sending } from './adapter.js';

const translations = new WeakMap<ViewMessage, { format: string; wire: unknown }>();
const encodings = new WeakMap<object, Uint8Array>();
const encoder = new TextEncoder();
const [COMMA, END] = [encoder.encode(','), encoder.encode(']}')];

/**
 * What `translate` made of this message the last time, which must not be changed. `format` names all else that it depends
 * on. How an image is shown depends on the rest of the request, so a message with one is translated anew.
 */
export function translated<T>(message: ViewMessage, format: string, translate: () => T): T {
  const known = translations.get(message);
  if (known?.format === format) return known.wire as T;
  const wire = translate();
  if (!message.content.some(({ type }) => type === 'image')) translations.set(message, { format, wire });
  return wire;
}

/** The SDK's options with the body as bytes, so that it does not encode it. `field` is the list with the conversation. */
export function withEncoded<T extends object>(sending: Sending, body: T, field: keyof T & string): Sending {
  const { [field]: items, ...rest } = body;
  if (!Array.isArray(items)) return sending;
  // Without the `]}` of an empty list.
  const parts: Uint8Array[] = [Buffer.from(JSON.stringify({ ...rest, [field]: [] }).slice(0, -2))];
  for (const item of items) {
    if (parts.length > 1) parts.push(COMMA);
    const bytes = encodings.get(item) ?? encoder.encode(exactJson(item));
    if (Object(item) === item) encodings.set(item, bytes);
    parts.push(bytes);
  }
  return { ...sending, body: Buffer.concat([...parts, END]), headers: { 'content-type': 'application/json' } };
}
