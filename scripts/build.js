// Compiles src/ into a clean dist/ and bundles console/ into dist/console, each unless it was made from these sources.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';

process.chdir(`${import.meta.dirname}/..`);

function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`);
  return paths.filter((path) => statSync(path).isFile()).sort();
}

async function build(folder, sources, command, finish) {
  const hash = createHash('sha256');
  for (const file of sources) hash.update(file).update(readFileSync(file));
  const [stamp, stampFile] = [hash.digest('hex'), `${folder}/.stamp`];
  if (existsSync(stampFile) && readFileSync(stampFile, 'utf8') === stamp) return;
  rmSync(folder, { recursive: true, force: true });
  // Under any other NODE_ENV, Vite would bundle React's slow development build.
  execFileSync(process.execPath, command, { stdio: 'inherit', env: { ...process.env, NODE_ENV: 'production' } });
  await finish?.();
  writeFileSync(stampFile, stamp);
}

const server = filesIn('src').filter((path) => path.endsWith('.ts'));
const sources = ['tsconfig.json', 'package.json', 'scripts/share-shapes.js', ...server];
await build('dist', sources, ['node_modules/typescript/bin/tsc'], async () => {
  const { withSharedShapes } = await import('./share-shapes.js');
  for (const file of filesIn('dist').filter((path) => path.endsWith('.js')))
    writeFileSync(file, withSharedShapes(readFileSync(file, 'utf8')));
});
// A change to the client, which the console bundles, has just removed dist/console with the rest.
await build('dist/console', filesIn('console'), ['node_modules/vite/bin/vite.js', 'build', 'console']);
