import type { FastifyError, FastifyReply, FastifyRequest } from 'fastify';
import { codeOf } from '../lib/errors.js';
import { ApiError, STATUS_OF } from '../protocol/errors.js';
import { isOutage } from '../store/database.js';

/** The one place where anything that is thrown becomes the contract's error. */
export function sendError(error: unknown, request: FastifyRequest, reply: FastifyReply): void {
  const { code, message, param } = apiErrorOf(error);
  if (code === 'internal') request.log.error({ err: error, route: request.routeOptions.url }, 'a request failed');
  if (code === 'unavailable') reply.header('retry-after', 1);
  if (code === 'unauthorized') reply.header('www-authenticate', 'Bearer');
  reply.removeHeader('content-length').removeHeader('content-disposition');
  reply
    .code(STATUS_OF[code])
    .type('application/json')
    .send(JSON.stringify({ error: { code, message, param, request_id: request.id } }));
}

function apiErrorOf(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  const { code, statusCode = 500, message } = error as FastifyError;
  if (code === 'FST_ERR_CTP_BODY_TOO_LARGE') return new ApiError('too_large', 'The body is over the limit of 20 MiB.');
  if (statusCode < 500) return new ApiError('invalid_request', message);
  if (isOutage(error))
    return new ApiError('unavailable', 'The database or the blob store is not answering. Try again in a moment.');
  if (codeOf(error) === '23503')
    return new ApiError('conflict', 'The tenant is being deleted or was written to meanwhile. Try again.');
  return new ApiError('internal', 'The server failed. Its log has the cause, under this request_id.');
}
