// Each request repeats the tools and the whole conversation. Each is translated and encoded once, and kept as long as it lives.

import type { ViewMessage, ViewTool } from '../../core/view.js';
import { exactJson } from '../../lib/exact-json.js';
import { oncePerObject } from '../../lib/memo.js';
import type { Sending } from './adapter.js';

const translations = new WeakMap<ViewMessage | ViewTool, { format: string; wire: unknown }>();
const encoder = new TextEncoder();
const encode = (item: unknown): Uint8Array => encoder.encode(exactJson(item));
const encodeOnce = oncePerObject<object, Uint8Array>(encode);
const [COMMA, LIST_END, BODY_END] = [encoder.encode(','), encoder.encode(']'), encoder.encode('}')];

/**
 * What `translate` made of this message or tool the last time, which must not be changed. `format` names all else that it
 * depends on. How an image is shown depends on the rest of the request, so a message with one is translated anew.
 */
export function translated<T>(source: ViewMessage | ViewTool, format: string, translate: () => T): T {
  const known = translations.get(source);
  if (known?.format === format) return known.wire as T;
  const wire = translate();
  const hasImage = 'role' in source && source.content.some(({ type }) => type === 'image');
  if (!hasImage) translations.set(source, { format, wire });
  return wire;
}

/** The SDK's options with the body as bytes, so that it does not encode it. `field` is the list with the conversation. */
export function withEncoded<T extends { tools?: unknown }>(
  sending: Sending,
  body: T,
  field: keyof T & string,
): Sending {
  const lists = (['tools', field] as const).flatMap((name) => {
    const items = body[name];
    return Array.isArray(items) ? [{ name, items }] : [];
  });
  const rest = { ...body };
  for (const { name } of lists) Object.assign(rest, { [name]: undefined });
  // Without its `}`.
  const head = JSON.stringify(rest).slice(0, -1);
  const parts: Uint8Array[] = [Buffer.from(head)];
  for (const { name, items } of lists) {
    parts.push(Buffer.from(`${head === '{' && parts.length === 1 ? '' : ','}"${name}":[`));
    for (const [i, item] of items.entries()) {
      if (i > 0) parts.push(COMMA);
      // An `extra_body` may put anything into a list.
      parts.push(Object(item) === item ? encodeOnce(item) : encode(item));
    }
    parts.push(LIST_END);
  }
  return { ...sending, body: Buffer.concat([...parts, BODY_END]), headers: { 'content-type': 'application/json' } };
}
