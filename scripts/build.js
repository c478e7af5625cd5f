// Compiles src/ into a clean dist/, unless dist/ was already made from these sources.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

process.chdir(`${import.meta.dirname}/..`);
const sources = readdirSync('src', { recursive: true })
  .filter((name) => name.endsWith('.ts'))
  .map((name) => `src/${name}`);
const hash = createHash('sha256');
for (const file of ['tsconfig.json', 'package.json', ...sources.sort()]) hash.update(file).update(readFileSync(file));
const stamp = hash.digest('hex');

if (!existsSync('dist/.stamp') || readFileSync('dist/.stamp', 'utf8') !== stamp) {
  rmSync('dist', { recursive: true, force: true });
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc'], { stdio: 'inherit' });
  writeFileSync('dist/.stamp', stamp);
}
