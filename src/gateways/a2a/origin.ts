import type { FastifyRequest } from 'fastify';
import { ApiError } from '../../protocol/errors.js';

/** Where the client reached us. A proxy's headers need no trust, since only their sender sees what is made of them. */
export function originOf({ headers }: FastifyRequest): string {
  const first = (name: string): string | undefined => headers[name]?.toString().split(',')[0]?.trim();
  const url = `${first('x-forwarded-proto') === 'https' ? 'https' : 'http'}://${first('x-forwarded-host') || first('host') || ''}`;
  if (!URL.canParse(url)) throw new ApiError('invalid_request', 'The Host or X-Forwarded-Host header is not a host.');
  return new URL(url).origin;
}
