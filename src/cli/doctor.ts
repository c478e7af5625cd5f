import { existsSync } from 'node:fs';
import { Redis } from 'ioredis';
import pg from 'pg';
import type { ModelClient } from '../core/ports/model.js';
import { Bucket } from '../infra/blobs/s3.js';
import { PROBE_MS, probeModel } from '../infra/models/probe.js';
import { findBinaries } from '../infra/postgres/own-server/binaries.js';
import type { WorkspacePool } from '../infra/sandbox/pool.js';
import { Sealer } from '../lib/crypto.js';
import { messageOf, SetupError } from '../lib/errors.js';
import { createLog, type Log } from '../lib/log.js';
import { DataFolder } from './data-folder.js';
import { requireSessionMode, withDatabase } from './database.js';
import { checkRunner, checkRunners } from './doctor-runners.js';
import { loadModels } from './models.js';
import { readRunnerSettings } from './runner-settings.js';
import { KEYS_IN_USE } from './secret-key.js';
import { readSettings, type Settings } from './settings.js';
import { openOwnWorkspaces, openWorkspaces } from './workspaces.js';

/** What was found, and for something that works but not as it should, the cure. A failure is thrown. */
export type Finding = string | { warning: string };

async function check(name: string, look: () => Promise<Finding>): Promise<void> {
  const [mark, words] = await look().then(
    (found) => (typeof found === 'string' ? ['ok', found] : ['warn', found.warning]),
    (error: unknown) => ['FAIL', messageOf(error)],
  );
  if (mark === 'FAIL') process.exitCode = 1;
  console.log(`${mark?.padEnd(5)} ${name}: ${words?.replaceAll('\n', ' ')}`);
}

/** With a runner's two settings it checks what a runner needs, and otherwise what a server does. */
export async function doctor(): Promise<void> {
  const { REPRISE_URL: url, REPRISE_RUNNER_KEY: key, DATABASE_URL: database } = process.env;
  await (url && key && !database ? checkAsRunner() : checkAsServer());
  process.exit();
}

async function checkAsRunner(): Promise<void> {
  const settings = readRunnerSettings(process.env);
  const { REPRISE_SANDBOX: wanted, REPRISE_SANDBOX_ROOT: root } = settings;
  await check('server', () => checkRunner(settings));
  await checkSandbox((log, say) =>
    openWorkspaces({ wanted, root, say, mayEmulate: false }, new DataFolder(settings.dataDir), log),
  );
}

async function checkAsServer(): Promise<void> {
  const settings = readSettings(process.env, 'all');
  const folder = new DataFolder(settings.dataDir);
  const isNew = !settings.DATABASE_URL && !existsSync(folder.path('postgres'));
  await check('database', async () => {
    return isNew
      ? `the first start makes one, with ${findBinaries(folder.cache)}`
      : withDatabase(settings, (url) => checkDatabase(url, settings, folder));
  });
  await check('queue', async () => (settings.REDIS_URL ? checkRedis(settings.REDIS_URL) : 'in PostgreSQL'));
  const { s3 } = settings;
  if (s3) await check('blobs', () => new Bucket(s3).check().then(() => `${s3.url} takes writes`));
  await checkSandbox((log, say) => openOwnWorkspaces(settings, folder, log, say));
  if (settings.REPRISE_SANDBOX === 'runner')
    await check('runners', async () => (isNew ? checkRunners(undefined) : withDatabase(settings, checkRunners)));
  await check('models', async () => {
    const said: string[] = [];
    const models = await loadModels(settings, folder, (message) => said.push(message));
    for (const [name, model] of models.samples()) {
      await check(`provider ${name}`, async () =>
        model ? checkModel(model) : { warning: 'it lists no models, so none was tried. List one to have it checked.' },
      );
    }
    const { embedder, reranker } = models;
    if (embedder)
      await check('embeddings', () =>
        embedder
          .embed(['a'], AbortSignal.timeout(PROBE_MS))
          .then(({ vectors }) => `${embedder.id} gives ${vectors[0]?.length} dimensions`),
      );
    if (reranker) await check('reranking', () => reranker.rerank('a', ['a', 'b']).then(() => `${reranker.id} answers`));
    if (models.defaultId === 'demo')
      said.push(
        'there is only the demo. Set OPENAI_API_KEY, OPENAI_BASE_URL or ANTHROPIC_API_KEY, or write a models.json.',
      );
    return said.length > 0 ? { warning: said.join(' ') } : `the default is ${models.defaultId}`;
  });
}

async function checkDatabase(url: string, settings: Settings, folder: DataFolder): Promise<Finding> {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 5000 }).on('error', () => {});
  try {
    await client.connect().catch((error: unknown) => {
      throw new SetupError(
        `it cannot be reached (${messageOf(error)}). Check the host, port, name, user and password in DATABASE_URL.`,
      );
    });
    const setting = async (name: string): Promise<string> =>
      (await client.query('select current_setting($1) as value', [name])).rows[0].value;
    const version = Number.parseInt(await setting('server_version'), 10);
    if (version < 14) throw new SetupError(`it is PostgreSQL ${version}. Upgrade it to 14 or later.`);
    if ((await setting('server_encoding')) !== 'UTF8')
      throw new SetupError("it is not in UTF-8. Create it with ENCODING 'UTF8'.");
    const stored = await client
      .query('select value from installation where name = $1', [KEYS_IN_USE])
      .catch(() => undefined);
    const keyIds: string[] = stored?.rows[0]?.value.split(' ') ?? [];
    const secretKey =
      settings.REPRISE_SECRET_KEY ?? (existsSync(folder.path('secret-key')) ? folder.secret('secret-key') : '');
    const sealer = new Sealer(secretKey, settings.REPRISE_SECRET_KEY_PREVIOUS);
    if (!keyIds.every((id) => sealer.knows(id)))
      throw new SetupError('its secrets are sealed with another key. Set REPRISE_SECRET_KEY to that one.');

    await requireSessionMode(url);
    if ((await setting('fsync')) === 'off' || (await setting('synchronous_commit')) === 'off')
      return { warning: 'a crash of PostgreSQL can lose events. Turn fsync and synchronous_commit on.' };
    return `PostgreSQL ${version}, with room for ${await setting('max_connections')} connections; a process takes up to 19`;
  } finally {
    await client.end();
  }
}

async function checkRedis(url: string): Promise<Finding> {
  let cause: unknown;
  const redis = new Redis(url, { lazyConnect: true, retryStrategy: () => null, commandTimeout: 5000 }).on(
    'error',
    (error) => {
      cause ??= error;
    },
  );
  try {
    const info = await redis.connect().then(() => redis.info());
    const policy = /maxmemory_policy:(\S+)/.exec(info)?.[1] ?? 'noeviction';
    return policy === 'noeviction'
      ? `Redis ${/redis_version:(\S+)/.exec(info)?.[1]}`
      : { warning: `Redis may evict jobs (${policy}). Set maxmemory-policy to noeviction.` };
  } catch (error) {
    throw new SetupError(
      `Redis cannot be reached (${messageOf(cause ?? error)}). Check REDIS_URL, or unset it to queue in PostgreSQL.`,
    );
  } finally {
    redis.disconnect();
  }
}

type OpenPool = (log: Log, say: (message: string) => void) => Promise<WorkspacePool | undefined>;

async function checkSandbox(open: OpenPool): Promise<void> {
  const slowPaths: string[] = [];
  await check('sandbox', () => tryPool(open, slowPaths));
  if (slowPaths.length > 0) await check('large workspaces', async () => ({ warning: slowPaths.join(' ') }));
}

const WITHOUT_CGROUPS: Record<string, string | undefined> = {
  rlimits: 'limits bind each process and not their sum',
  watchdog: 'its memory is only checked ten times a second, and its share of the processors is not limited',
};

/** What is slow with large workspaces is added to `slowPaths`. */
async function tryPool(open: OpenPool, slowPaths: string[]): Promise<Finding> {
  const said: string[] = [];
  const pool = await open(createLog('silent'), (message) => said.push(message));
  if (!pool) return 'none here: commands run on the operator\'s runner "default"';
  const { driver, limits } = pool.kind;
  slowPaths.push(...(await pool.slowPaths()));
  await pool.close();
  const lack = WITHOUT_CGROUPS[limits];
  if (lack) said.push(`${driver} runs, but ${lack}. For cgroups, run as root or in a systemd unit with Delegate=yes.`);
  return said.length > 0 ? { warning: said.join(' ') } : `${driver}, limited by ${limits}`;
}

async function checkModel(model: ModelClient): Promise<Finding> {
  const { status, message } = await probeModel(model);
  if (status === 'failed') throw new SetupError(message);
  return status === 'warning' ? { warning: message } : message;
}
