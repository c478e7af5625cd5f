import { Reprise, RepriseError } from '../../client/index.js';
import { codeOf, SetupError } from '../../lib/errors.js';
import { findLocalServer, readLocal, startLocalServer } from '../local-server.js';

const KEYS = {
  tenant: { variable: 'REPRISE_API_KEY', file: 'api-key' },
  admin: { variable: 'REPRISE_ADMIN_KEY', file: 'admin-key' },
};

/** A client for REPRISE_URL, or else for the server on this machine's data folder. */
export async function connect({
  as = 'tenant',
  start,
}: {
  as?: 'tenant' | 'admin';
  start?: true;
} = {}): Promise<Reprise> {
  leaveWhenPipeCloses();
  const named = process.env.REPRISE_URL?.trim().replace(/\/+$/, '');
  const local = (await findLocalServer()) ?? (start && !named ? await startLocalServer(console.error) : undefined);
  const url = named || local?.url;
  if (!url) throw new SetupError('No server is running here. Start one with `reprise serve`, or set REPRISE_URL.');
  const { variable, file } = KEYS[as];
  // This machine's keys go to this machine's server and to no other.
  const isLocal = url.replace('//localhost:', '//127.0.0.1:') === local?.url;
  const key = process.env[variable]?.trim() || (isLocal && readLocal(file));
  if (!key) throw new RepriseError(`There is no key for ${url}. Set ${variable}.`, 'unauthorized');
  // A server that goes away later is waited for. One that was never there is not.
  if (!isLocal)
    await new Reprise({ url, key, patienceMs: 0 }).http.json('GET', as === 'admin' ? '/admin/tenants' : '/models');
  return new Reprise({ url, key });
}

/** As with `| head`. */
function leaveWhenPipeCloses(): void {
  process.stdout.on('error', (error) => {
    if (codeOf(error) !== 'EPIPE') throw error;
    process.exit(0);
  });
}
