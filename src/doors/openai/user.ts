import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import { refuse } from '../../protocol/errors.js';
import { NewUserName } from '../../protocol/sessions.js';

const Claims = z.object({ sub: z.string() });

/**
 * The person whom a request is for. The caller holds a tenant's key, so what it says needs no proof. Open WebUI's headers
 * come before the body's `user`, which its users can set themselves; another proxy's may name only a service account.
 */
export function userOf(headers: IncomingHttpHeaders, inBody?: string): string | undefined {
  const named = (pattern: RegExp): string | undefined =>
    Object.keys(headers)
      .sort()
      .filter((name) => pattern.test(name))
      .map((name) => headers[name]?.toString())
      .find(Boolean);
  const token = named(/^x-openwebui-user-jwt$/);
  const user =
    named(/^x-openwebui-user-id$/) ??
    (token && subjectOf(token)) ??
    inBody ??
    named(/^x-(.+-)?user-?id$/) ??
    named(/^x-(.+-)?user-email$/);
  if (user !== undefined && !NewUserName.safeParse(user).success)
    refuse('user', 'the header that names the user must have 1 to 256 characters, and not be "." or ".."');
  return user;
}

function subjectOf(token: string): string {
  try {
    return Claims.parse(JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())).sub;
  } catch {
    return refuse('user', 'X-OpenWebUI-User-Jwt must be a JWT with a `sub`');
  }
}
