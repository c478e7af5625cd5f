import type { FastifyRequest } from 'fastify';
import { sameSecret } from '../lib/crypto.js';
import type { Platform } from '../platform/platform.js';
import { ApiError } from '../protocol/errors.js';

type Hook = (request: FastifyRequest) => Promise<void>;

/** Both run before the body is read. */
export function guards({ tenants }: Platform, adminKey: string): { admin: Hook; tenant: Hook } {
  return {
    async admin(request) {
      const secret = bearerOf(request);
      if (sameSecret(secret, adminKey)) return;
      throw (await tenants.findKey(secret))
        ? new ApiError('forbidden', 'This route takes the admin key.')
        : unknownKey();
    },
    async tenant(request) {
      const secret = bearerOf(request);
      const key = await tenants.findKey(secret);
      if (!key)
        throw sameSecret(secret, adminKey)
          ? new ApiError('forbidden', "This route takes a tenant's key, not the admin key.")
          : unknownKey();
      request.caller = { tenant: key.tenant_id, actor: key.id };
    },
  };
}

function bearerOf(request: FastifyRequest): string {
  const secret = /^Bearer +(\S.*)$/i.exec(request.headers.authorization ?? '')?.[1];
  if (!secret) throw new ApiError('unauthorized', 'A key is needed. Send it as "Authorization: Bearer KEY".');
  return secret;
}

function unknownKey(): ApiError {
  return new ApiError('unauthorized', 'The key is unknown or has been revoked.');
}
