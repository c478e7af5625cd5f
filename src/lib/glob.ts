import { posix } from 'node:path';
import picomatch from 'picomatch';

/** A path as the workspace knows it, however it was spelled. */
function inWorkspace(path: string): string {
  return posix.resolve('/workspace', path).replace(/^\/workspace(\/|$)/, '') || '.';
}

/** As in .gitignore, a glob without a slash is for a name at any depth. A stranger's glob needs `inTime` around it. */
export function fitsPath(glob: string, path: string): boolean {
  const subject = inWorkspace(path);
  const pattern = glob.endsWith('/') ? `${glob}**` : glob;
  const options = { dot: true, flags: 's' };
  return pattern.includes('/')
    ? picomatch.isMatch(subject, inWorkspace(pattern), options)
    : pattern === '*' || picomatch.isMatch(posix.basename(subject) || '.', pattern, options);
}
