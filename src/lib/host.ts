import { accessSync, constants, existsSync, readFileSync, statSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { codeOf } from './errors.js';

/** The folder of package.json, from src/ and from dist/ alike. */
export const PACKAGE_ROOT: string = resolve(import.meta.dirname, '../..');

export const VERSION: string = JSON.parse(readFileSync(join(PACKAGE_ROOT, 'package.json'), 'utf8')).version;

/** A hash of the sources that dist/ was built from. */
const stamp = join(PACKAGE_ROOT, 'dist/.stamp');
export const BUILD: string = existsSync(stamp) ? readFileSync(stamp, 'utf8') : `${VERSION} ${Date.now()}`;

export const IS_ROOT: boolean = process.getuid?.() === 0;

export function findProgram(name: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Whether a user without rights of its own can get into this folder. It cannot below a 0700 home. */
export function isOpenToOthers(folder: string): boolean {
  const parent = dirname(folder);
  return (statSync(folder).mode & 0o001) !== 0 && (parent === folder || isOpenToOthers(parent));
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}
