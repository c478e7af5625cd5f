// npm run bench [-- NAME...]. Each benchmark gets a new database on a PostgreSQL with its default durability.
import { newDatabase, startPostgres } from '../test/support/servers.js';
import { longSessions, memories } from './context.js';
import { recovery } from './recovery.js';
import { checkpoints, sandboxes } from './workspace.js';

const BENCHMARKS: Record<string, (databaseUrl: string) => Promise<void>> = {
  sandboxes,
  checkpoints,
  recovery,
  memories,
  'long-sessions': longSessions,
};

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const postgres = await startPostgres(process.env.PGVECTOR_BIN);
try {
  for (const name of names) {
    const benchmark = BENCHMARKS[name];
    if (!benchmark) throw new Error(`There is no benchmark ${name}. There are: ${Object.keys(BENCHMARKS).join(', ')}.`);
    await benchmark(await newDatabase(postgres.url));
  }
} finally {
  await postgres.stop();
}
