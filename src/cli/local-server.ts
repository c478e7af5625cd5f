import { spawn } from 'node:child_process';
import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SetupError } from '../lib/errors.js';
import { isAlive, PACKAGE_ROOT } from '../lib/host.js';
import { parseObject } from '../lib/json.js';
import { sleep } from '../lib/time.js';
import { DataFolder, dataDirOf } from './data-folder.js';

const NOTE = 'server.json';
const PATIENCE_MS = 90_000;

export interface LocalServer {
  url: string;
  pid: number;
}

/** Tells the commands on this machine where this process listens, until the result is called. */
export function announce(folder: DataFolder, url: string): () => void {
  writeFileSync(folder.path(NOTE), JSON.stringify({ url, pid: process.pid }), { mode: 0o600 });
  return () => rmSync(folder.path(NOTE), { force: true });
}

export function readLocal(name: string): string | undefined {
  try {
    return readFileSync(join(dataDirOf(process.env), name), 'utf8').trim();
  } catch {
    return undefined;
  }
}

/** A note outlives a kill -9, so both its process and its port must still be there. */
export async function findLocalServer(): Promise<LocalServer | undefined> {
  const { url, pid } = parseObject(readLocal(NOTE) ?? '') ?? {};
  if (typeof url !== 'string' || typeof pid !== 'number' || !isAlive(pid)) return undefined;
  const answer = await fetch(`${url}/healthz`, { signal: AbortSignal.timeout(10_000) }).catch(() => undefined);
  return answer?.ok ? { url, pid } : undefined;
}

/** It outlives this command, so that the next one starts at once and a run goes on when its terminal closes. */
export async function startLocalServer(say: (message: string) => void): Promise<LocalServer> {
  const logFile = new DataFolder(dataDirOf(process.env)).path('server.log');
  const log = openSync(logFile, 'w', 0o600);
  const args = [join(PACKAGE_ROOT, 'bin/reprise.js'), 'serve'];
  const env = { ...process.env, npm_lifecycle_event: undefined };
  const child = spawn(process.execPath, args, { env, detached: true, stdio: ['ignore', log, log] });
  child.unref();
  closeSync(log);
  say('No server is running, so one is being started. `reprise stop` ends it.');
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(100)) {
    const hasEnded = child.exitCode !== null || child.signalCode !== null;
    const server = await findLocalServer();
    if (server) return server;
    // Another command may be starting one at this moment, which will do as well.
    if (hasEnded && !/The database in .* is in use/.test(readFileSync(logFile, 'utf8'))) break;
  }
  throw new SetupError(`The server did not start. ${logFile} says:\n${readFileSync(logFile, 'utf8').slice(-2000)}`);
}

export async function stopLocalServer(): Promise<void> {
  const server = await findLocalServer();
  if (!server) return console.log('No server is running here.');
  process.kill(server.pid, 'SIGTERM');
  for (const deadline = Date.now() + PATIENCE_MS; readLocal(NOTE) && isAlive(server.pid); await sleep(50))
    if (Date.now() > deadline) throw new SetupError(`The server (process ${server.pid}) has not stopped.`);
  console.log(`Stopped the server at ${server.url}.`);
}
