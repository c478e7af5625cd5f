// Compiles src/ into a clean dist/ and bundles console/ into dist/console, each unless it was made from these sources.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';

process.chdir(`${import.meta.dirname}/..`);

function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`);
  return paths.filter((path) => statSync(path).isFile()).sort();
}

function build(folder, sources, command) {
  const hash = createHash('sha256');
  for (const file of sources) hash.update(file).update(readFileSync(file));
  const [stamp, stampFile] = [hash.digest('hex'), `${folder}/.stamp`];
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return;
  rmSync(folder, { recursive: true, force: true });
  // Under any other NODE_ENV, Vite would bundle React's slow development build.
  execFileSync(process.execPath, command, { stdio: 'inherit', env: { ...process.env, NODE_ENV: 'production' } });
  writeFileSync(stampFile, stamp);
}

const server = filesIn('src').filter((path) => path.endsWith('.ts'));
build('dist', ['tsconfig.json', 'package.json', ...server], ['node_modules/typescript/bin/tsc']);
// A change to the client, which the console bundles, has just removed dist/console with the rest.
build('dist/console', filesIn('console'), ['node_modules/vite/bin/vite.js', 'build', 'console']);
