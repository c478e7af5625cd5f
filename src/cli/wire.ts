import type { AddressInfo } from 'node:net';
import { combine } from '../core/ports/capability.js';
import { GATEWAYS } from '../doors/index.js';
import { buildApp } from '../http/app.js';
import type { Health } from '../http/health.js';
import { listen } from '../http/listen.js';
import { Bucket } from '../infra/blobs/s3.js';
import { Documents } from '../infra/documents/documents.js';
import { Egress } from '../infra/egress/egress.js';
import { SandboxProxy } from '../infra/egress/proxy.js';
import { UpstreamProxy } from '../infra/egress/upstream-proxy.js';
import { addressesOf } from '../infra/links/addresses.js';
import { Links } from '../infra/links/links.js';
import { DELETED, Hints } from '../infra/queue/hints.js';
import { Jobs } from '../infra/queue/jobs.js';
import { redisAt } from '../infra/queue/redis.js';
import { Scripts } from '../infra/scripts/scripts.js';
import { isOutage, messageOf, SetupError } from '../lib/errors.js';
import { newId } from '../lib/ids.js';
import { createLog, type Log, occasionally } from '../lib/log.js';
import { Metrics } from '../lib/metrics.js';
import { within } from '../lib/time.js';
import { openTracing } from '../lib/tracing.js';
import type { Commit } from '../log/append.js';
import { Feed } from '../log/feed.js';
import { Store } from '../log/store.js';
import { startMaintenance } from '../platform/maintenance.js';
import type { RuntimePorts } from '../platform/runtime-ports.js';
import type { Services } from '../platform/services.js';
import { TaskRunner } from '../platform/task-runner.js';
import { PAUSES, VISITS, type Visit } from '../platform/visits.js';
import { DeltaClock } from '../runtime/delta-clock.js';
import { HandOffs, takeHandOffs } from '../runtime/hand-off.js';
import type { WorkerParts } from '../runtime/session-context.js';
import { Worker } from '../runtime/worker.js';
import { RunnerPlacer, settleDefaultRunner } from '../tenancy/index.js';
import { DataFolder } from './data-folder.js';
import { migrateWhenUp, requireSessionMode, startOwnDatabase } from './database.js';
import { succeedEarlierWorkers } from './earlier-workers.js';
import { capabilitiesOf, ERASERS, FEATURES, portsOf } from './features.js';
import { loadModels } from './models.js';
import { openSealer } from './secret-key.js';
import { previewUrlOf, type Settings } from './settings.js';
import { hasOwnWorkspaces, makeRoomForStart, openOwnWorkspaces } from './workspaces.js';

const CLOSE_PATIENCE_MS = 3000;

/** The job that tells a worker that a task is due. Any other job is a session's id. */
const TASKS_JOB = 'tasks';

/** One running process. */
export interface Service {
  url: string;
  folder: DataFolder;
  store: Store;
  services: Services;
  ports: RuntimePorts;
  worker?: Worker;
  health: Health;
  log: Log;
  stop(): Promise<void>;
}

/** The one place where the parts are put together. They stop in the reverse of the order in which they start. */
export async function startService(settings: Settings, say: (message: string) => void): Promise<Service> {
  const stops: (() => unknown)[] = [];
  const log = createLog(settings.REPRISE_LOG_LEVEL);
  const stop = async (): Promise<void> => {
    for (const step of stops.splice(0).reverse())
      await Promise.resolve()
        .then(step)
        .catch((error) => log.warn({ err: error }, 'a part did not stop cleanly'));
  };
  try {
    return { ...(await assemble(settings, say, log, (step) => stops.push(step))), log, stop };
  } catch (error) {
    await stop();
    throw isOutage(error)
      ? new SetupError(
          `The ${settings.s3 ? 'database or the bucket' : 'database'} went away during the start (${messageOf(error)}). Start again.`,
        )
      : error;
  }
}

async function assemble(
  settings: Settings,
  say: (message: string) => void,
  log: Log,
  onStop: Services['onStop'],
): Promise<Omit<Service, 'log' | 'stop'>> {
  const { role, REPRISE_LEASE_MS: leaseMs, REDIS_URL: redisUrl } = settings;
  const folder = new DataFolder(settings.dataDir);
  if (hasOwnWorkspaces(settings)) await makeRoomForStart(folder);
  const models = await loadModels(settings, folder, say);
  const metrics = new Metrics();
  const tracing = await openTracing(settings.env);
  if (tracing) onStop(() => within(CLOSE_PATIENCE_MS, tracing.close()));
  const bucket = settings.s3 && new Bucket(settings.s3);
  await bucket?.check();

  const own = settings.DATABASE_URL ? undefined : await startOwnDatabase(folder, log);
  if (own) onStop(() => own.stop());
  const databaseUrl = own?.url ?? settings.DATABASE_URL ?? '';
  await migrateWhenUp(databaseUrl);
  if (!own) await requireSessionMode(databaseUrl);

  let worker: Worker | undefined;
  let tellOtherRole: ((commit: Commit) => void) | undefined;
  const tellReaders = (commit: Pick<Commit, 'session' | 'lastSeq'>): void => {
    if (commit.lastSeq === DELETED) for (const part of [feed, worker]) part?.forget(commit.session);
    else {
      feed.onCommit(commit);
      worker?.onCommit(commit);
    }
  };
  const announce = (commit: Pick<Commit, 'session' | 'lastSeq'>): void => {
    tellReaders(commit);
    hints.send(commit.session, commit.lastSeq);
  };

  const store = new Store({
    url: databaseUrl,
    leaseMs,
    bucket,
    stored: FEATURES.flatMap((feature) => feature.stored ?? []),
    onCommit(commit) {
      tellOtherRole?.(commit);
      announce(commit);
    },
    onWork: (session) => wake(session),
    onAppended: (seconds) => metrics.append.observe(seconds),
    onNewServer() {
      for (const part of [feed, worker]) part?.clearCache();
    },
  });
  metrics.gauge('queue_depth', 'Sessions that have work and no worker, in the whole installation', () =>
    store.leases.backlog(),
  );
  onStop(() => within(CLOSE_PATIENCE_MS, store.close()));
  const feed = new Feed(store, occasionally(log, 'streams cannot read the log'));
  onStop(() => feed.stop());

  onStop(store.watch(occasionally(log, 'dropped all connections to the database')).stop);
  const sealer = await openSealer(store, settings, folder);
  const queue = {
    databaseUrl,
    connections: store.connections,
    redis: redisUrl ? await redisAt(redisUrl) : undefined,
    name: await store.installation.settle('name', newId('reprise')),
  };
  const self = store.connections.process;
  const links = new Links({ self, isWorker: role !== 'api', isApi: role !== 'worker', sealer, log });
  onStop(() => links.close());
  const handOffs = new HandOffs(links, feed, store);
  if (role === 'api') tellOtherRole = (commit) => handOffs.onCommit(commit);
  const hints = new Hints(
    queue,
    {
      onHint: (session, lastSeq) => tellReaders({ session, lastSeq }),
      onApiNode: (node, addresses) => links.hear(node, addresses),
    },
    occasionally(log, 'other processes cannot be told of commits'),
  );
  onStop(() => hints.close());
  const jobs = await Jobs.open({ ...queue, leaseMs, onError: occasionally(log, 'the queue is not answering') });
  onStop(() => jobs.close());

  // The queue is for reaching other processes. This one's own worker gets what it can take without delay.
  const wake = (session: string): void => {
    if (!worker?.takeNow(session)) jobs.wake(session);
  };
  const scripts = new Scripts();
  onStop(() => scripts.close());
  const workspaces = await openOwnWorkspaces(settings, folder, log, say);
  if (workspaces) onStop(() => workspaces.close());
  if (settings.REPRISE_RUNNER_KEY) await settleDefaultRunner(store.db, settings.REPRISE_RUNNER_KEY);
  if (role !== 'api') onStop(await succeedEarlierWorkers(folder, store));
  const egress = new Egress(settings.REPRISE_ALLOW_PRIVATE, new UpstreamProxy(settings.env));
  const { REPRISE_OIDC_ISSUER: issuer, REPRISE_OIDC_CLIENT_ID: clientId = '' } = settings;
  const services: Services = {
    publicUrl: settings.REPRISE_PUBLIC_URL ?? '',
    oidc: issuer
      ? { issuer, clientId, clientSecret: settings.REPRISE_OIDC_CLIENT_SECRET, scopes: settings.REPRISE_OIDC_SCOPES }
      : undefined,
    store,
    feed,
    models,
    sealer,
    scripts,
    log,
    metrics,
    egress,
    proxy: new SandboxProxy(egress),
    links,
    documents: new Documents(),
    features: FEATURES,
    erasers: ERASERS,
    capabilities: combine(() => []),
    spool: folder.path('spool'),
    deltaDays: settings.REPRISE_DELTA_DAYS,
    appendWork: (tenant, write) => (worker ?? handOffs).appendWork(tenant, write),
    wake,
    wakeTasks: () => (worker ? runner.wake() : jobs.wake(TASKS_JOB)),
    deleted: (session) => announce({ session, lastSeq: DELETED }),
    onStop,
  };
  const placer = role === 'api' ? undefined : new RunnerPlacer(services, workspaces);
  onStop(() => placer?.close());
  services.placer = placer;
  services.capabilities = capabilitiesOf(services);
  const ports = portsOf(services);
  for (const feature of FEATURES) await feature.start?.(services);

  const runner = new TaskRunner(
    services,
    FEATURES.flatMap((feature) => feature.tasks ?? []).filter((task) => placer || !task.needsSandbox),
  );
  onStop(() => within(CLOSE_PATIENCE_MS, runner.stop()));
  for (const routine of startMaintenance(services)) onStop(() => routine.stop());

  let stopping = false;
  const health: Health = async () => {
    const database = await store.ping();
    const disk = workspaces?.disk.isFull ? 'full' : 'ok';
    const { driver, limits } = workspaces?.kind ?? { driver: placer ? 'runner' : 'none', limits: 'none' };
    const sandbox = { driver, limits };
    return { ready: database === 'ok' && disk === 'ok' && !stopping, database, disk, queue: jobs.status, sandbox };
  };
  const api = role === 'worker' ? undefined : { services, gateways: GATEWAYS, tracing };
  const adminKey = settings.REPRISE_ADMIN_KEY ?? folder.secret('admin-key', 'ra_');
  const app = await buildApp({ log, health, metrics, adminKey, api });
  const { url, close } = await listen(app, settings.HOST, settings.PORT);
  onStop(close);
  if (api) {
    const { REPRISE_NODE_ADDRESS: address } = settings;
    services.publicUrl ||= url;
    services.previewUrl = previewUrlOf(settings, url);
    hints.announceApiNode(self, address ? [address] : addressesOf(app.server.address() as AddressInfo));
  }

  if (placer) {
    metrics.gauge('sandboxes', 'Sandboxes that are warm or in use', () => workspaces?.size ?? 0);
    const { capabilities, proxy } = services;
    const parts: WorkerParts = {
      egress,
      async onRunEnd(scope, ending) {
        const all = await Promise.all(FEATURES.map((feature) => feature.onRunEnd?.(services, scope, ending)));
        return all.filter((write) => write !== undefined);
      },
      clock: new DeltaClock(),
      store,
      metrics,
      tracing,
      ports,
      placer,
      log,
      capabilities,
      proxy,
    };
    const started = new Worker(parts, {
      concurrency: settings.REPRISE_CONCURRENCY,
      wake,
      isAlone: () => hints.isAlone,
    });
    worker = started;
    tellOtherRole = takeHandOffs(links, started);
    services.links.serve(VISITS, (stream, visit) => started.reception.receive(stream, visit as Visit));
    services.links.serve(PAUSES, (stream, session) => started.reception.pause(stream, session as string));
    jobs.work(async (job) => (job === TASKS_JOB ? runner.wake() : started.offer(job)));
    onStop(() => Promise.all([started.stop(), jobs.stopWorking()]));
  }
  onStop(async () => {
    stopping = true;
  });
  return { url, folder, store, services, ports, worker, health };
}
