import { join } from 'node:path';
import fastifyStatic from '@fastify/static';
import { PACKAGE_ROOT } from '../lib/host.js';
import type { App } from './types.js';

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "font-src 'self'",
  "img-src 'self' blob:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
].join('; ');

/** The web console: static files that use the public API like any other client. */
export async function serveConsole(app: App): Promise<void> {
  await app.register(async (scope) => {
    await scope.register(fastifyStatic, {
      root: join(PACKAGE_ROOT, 'dist/console'),
      prefix: '/console/',
      dotfiles: 'ignore',
      cacheControl: false,
      setHeaders(reply, path) {
        reply.headers({
          'content-security-policy': POLICY,
          'x-content-type-options': 'nosniff',
          'referrer-policy': 'no-referrer',
          // An asset's name holds a hash of its content.
          'cache-control': /\/assets\/[^/]+$/.test(path) ? 'public, max-age=31536000, immutable' : 'no-cache',
        });
      },
    });
    scope.get('/console', { schema: { hide: true } }, (_, reply) => reply.sendFile('index.html'));
    scope.get('/favicon.ico', { schema: { hide: true } }, (_, reply) => reply.sendFile('icon.svg'));
  });
}
