import { announce } from './local-server.js';
import { type Role, readSettings } from './settings.js';
import { askedToStop } from './signals.js';
import { welcome } from './welcome.js';
import { startService } from './wire.js';

/** Longer than a worker waits for its steps. */
const STOP_PATIENCE_MS = 40_000;

export async function serve(role: Role): Promise<void> {
  const settings = readSettings(process.env, role);
  // Files that are handed to the sandboxes' user must get the modes that they are made with.
  process.umask(0o022);
  const asked = askedToStop();
  const service = await startService(settings, console.log);
  let withdraw: (() => void) | undefined;
  try {
    const greeting = await welcome(service, settings);
    if (role === 'all') withdraw = announce(service.folder, service.url);
    console.log(greeting);
    await asked;
    console.log('Stopping. Steps in progress get up to 25 s to finish; Ctrl-C again stops at once.');
  } finally {
    setTimeout(() => process.exit(1), STOP_PATIENCE_MS).unref();
    await service.stop();
    withdraw?.();
  }
  process.exit(0);
}
