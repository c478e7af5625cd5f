// Makes a fresh clone ready to run: installs what the lock file names, then builds. Needs nothing but Node.
import { execSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';

const [major, minor] = process.versions.node.split('.').map(Number);
if (major < 20 || (major === 20 && minor < 20)) {
  console.error(`Reprise needs Node 20.20 or later, and this is ${process.version}.`);
  process.exit(1);
}

process.chdir(`${import.meta.dirname}/..`);
const installed = 'node_modules/.package-lock.json';
if (!existsSync(installed) || statSync(installed).mtimeMs < statSync('package-lock.json').mtimeMs) {
  console.log('Installing dependencies…');
  execSync('npm ci --include=dev --ignore-scripts --loglevel=error', { stdio: 'inherit' });
}
await import('./build.js');
