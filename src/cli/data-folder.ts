import {
  accessSync,
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  writeSync,
} from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { randomSecret, sha256 } from '../lib/crypto.js';
import { codeOf, messageOf, SetupError } from '../lib/errors.js';
import { IS_ROOT, isOpenToOthers } from '../lib/host.js';

export function dataDirOf(env: Record<string, string | undefined>): string {
  const [given, home] = [env.REPRISE_DATA_DIR?.trim(), env.HOME || homedir()];
  if (given) return resolve(given);
  if (process.platform === 'darwin') return resolve(home, 'Library/Application Support/reprise');
  return resolve(env.XDG_DATA_HOME || env.LOCALAPPDATA || join(home, '.local/share'), 'reprise');
}

/** What Reprise keeps on this machine. */
export class DataFolder {
  constructor(readonly root: string) {
    try {
      // Under root, the database and the sandboxes run as other users, who must be able to pass through.
      mkdirSync(root, { recursive: true, mode: IS_ROOT ? 0o711 : 0o700 });
      accessSync(root, constants.W_OK);
    } catch (error) {
      throw new SetupError(
        `The data folder ${root} cannot be written (${messageOf(error)}). Set REPRISE_DATA_DIR to one that can.`,
      );
    }
  }

  path(name: string): string {
    return join(this.root, name);
  }

  /** For what can be made again. If other users cannot get into the data folder, root keeps it in /var/cache. */
  get cache(): string {
    const isReachable = !IS_ROOT || isOpenToOthers(this.root);
    const cache = isReachable ? this.path('cache') : join('/var/cache/reprise', sha256(this.root).slice(0, 12));
    mkdirSync(cache, { recursive: true, mode: 0o711 });
    return cache;
  }

  /** A secret that is generated once and kept in a file of that name. It is whole on disk before it is used. */
  secret(name: string, prefix = ''): string {
    const file = this.path(name);
    if (!existsSync(file)) {
      const draft = `${file}.${process.pid}`;
      const fd = openSync(draft, 'w', 0o600);
      writeSync(fd, `${randomSecret(prefix)}\n`);
      fsyncSync(fd);
      closeSync(fd);
      try {
        linkSync(draft, file);
      } catch (error) {
        if (codeOf(error) !== 'EEXIST') throw error;
      } finally {
        rmSync(draft);
      }
    }
    const secret = readFileSync(file, 'utf8').trim();
    if (secret.length < 32)
      throw new SetupError(
        `${file} is damaged: it should hold a key of 32 characters or more. Restore it from a backup.`,
      );
    return secret;
  }
}
