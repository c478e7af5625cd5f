// What the chart renders. `npm run test:cluster` installs it.
// biome-ignore-all lint/suspicious/noExplicitAny: manifests are read as loose JSON
import { execFileSync } from 'node:child_process';
import { expect } from 'vitest';
import { parseAllDocuments, stringify } from 'yaml';
import { testWith } from '../support/world.js';

const helmTest = testWith('helm');

function render(values: object = {}, release = 'reprise') {
  const input = stringify({ image: { repository: 'registry.example.com/reprise', tag: 'one' }, ...values });
  const printed = execFileSync('helm', ['template', release, 'charts/reprise', '-f', '-'], { input, stdio: 'pipe' });
  const all: any[] = parseAllDocuments(`${printed}`).map((document) => document.toJS());
  const get = (kind: string, end: string) => all.find((each) => each.kind === kind && each.metadata.name.endsWith(end));
  const pod = (component: string) => get('Deployment', component).spec.template;
  const container = (component: string) => pod(component).spec.containers[0];
  const env = (component: string) => {
    const pairs = container(component).env.map((each: any) => [each.name, each.value ?? each.valueFrom.secretKeyRef]);
    expect(new Map(pairs).size).toBe(pairs.length);
    return Object.fromEntries(pairs);
  };
  return { all, get, pod, container, env };
}

helmTest("a runner is given no secret but its key, and only it has a sandbox's rights", () => {
  const { pod, container, env } = render({
    secretRefs: { DATABASE_URL: { name: 'db', key: 'uri' } },
    env: { AWS_REGION: 'eu-west-1' },
    models: { providers: {} },
    runner: { sandbox: 'gvisor', runtimeClassName: 'kata' },
  });
  expect(env('runner')).toEqual({
    HOST: '0.0.0.0',
    PORT: '7420',
    REPRISE_DATA_DIR: '/data',
    REPRISE_SANDBOX: 'gvisor',
    REPRISE_URL: 'http://reprise:7420',
    REPRISE_RUNNER_KEY: { name: 'reprise', key: 'REPRISE_RUNNER_KEY' },
  });
  expect([container('runner').envFrom, pod('runner').spec.volumes.length]).toEqual([undefined, 2]);
  expect(pod('runner').spec).toMatchObject({ hostUsers: false, runtimeClassName: 'kata' });
  expect(container('runner').securityContext).toMatchObject({ procMount: 'Unmasked', capabilities: { drop: ['ALL'] } });
  for (const server of ['api', 'worker']) {
    expect(env(server)).toMatchObject({ DATABASE_URL: { name: 'db', key: 'uri' }, REPRISE_SANDBOX: 'runner' });
    expect(JSON.stringify(pod(server))).not.toMatch(/Unconfined|Unmasked|privileged|kata/);
  }
});

helmTest('values arrive as they were written', () => {
  const models = '{\n  // Ours.\n  "providers": { "a": { "api_key": "$KEY" } }\n}\n';
  const { env, container, get, pod } = render({
    image: { repository: 'registry.example.com:5000/reprise', tag: 20270101 },
    env: { REPRISE_LEASE_MS: 3_000_000, FLAG: false, TEXT: 'a: "b" $(HOST)\nc', REPRISE_DELTA_DAYS: 7 },
    defaults: { env: { HOST: '::' } },
    worker: { env: { REPRISE_DELTA_DAYS: 0 }, replicas: 0 },
    models,
  });
  // Kubernetes reads $$ as $.
  expect(env('worker')).toMatchObject({ REPRISE_LEASE_MS: '3000000', FLAG: 'false', TEXT: 'a: "b" $$(HOST)\nc' });
  expect([env('worker').REPRISE_DELTA_DAYS, env('api').REPRISE_DELTA_DAYS]).toEqual(['0', '7']);
  expect([env('worker').HOST, env('runner').HOST]).toEqual(['::', '::']);
  expect([get('Deployment', 'worker').spec.replicas, get('Deployment', 'api').spec.replicas]).toEqual([0, 2]);
  expect(container('api').image).toBe('registry.example.com:5000/reprise:20270101');
  expect(get('ConfigMap', 'models').data['models.json']).toBe(models);
  expect(pod('worker').metadata.annotations).not.toEqual(render({ models: {} }).pod('worker').metadata.annotations);
});

helmTest('labels and annotations are text, and an image may be named by its digest', () => {
  const [given, texts] = [
    { port: 7420, scrape: true },
    { port: '7420', scrape: 'true' },
  ];
  const evict = { 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes': 'data' };
  const { get, pod, container } = render({
    image: { repository: 'reprise', tag: 'sha256:0123' },
    api: { podLabels: given, podAnnotations: { ...given, ...evict }, nodeSelector: given },
    service: { annotations: given },
    serviceAccount: { annotations: given },
    ingress: { hosts: ['agents.example.com'], annotations: given },
  });
  expect(pod('api')).toMatchObject({
    metadata: { labels: texts, annotations: { ...texts, ...evict } },
    spec: { nodeSelector: texts },
  });
  for (const kind of ['Service', 'ServiceAccount', 'Ingress'])
    expect(get(kind, 'reprise').metadata.annotations).toEqual(texts);
  expect(container('api').image).toBe('reprise@sha256:0123');
});

helmTest("a workload's own nodes, volume and limits are not blended with the defaults", () => {
  const { pod, container } = render({
    defaults: { nodeSelector: { zone: 'b' }, dataVolume: { emptyDir: { sizeLimit: '1Gi' } } },
    api: { nodeSelector: {} },
    runner: { nodeSelector: { pool: 'a' }, dataVolume: { hostPath: { path: '/a' } }, resources: { limits: null } },
  });
  const selectors = ['api', 'worker', 'runner'].map((component) => pod(component).spec.nodeSelector);
  expect(selectors).toEqual([undefined, { zone: 'b' }, { pool: 'a' }]);
  expect(pod('runner').spec.volumes[0]).toEqual({ name: 'data', hostPath: { path: '/a' } });
  expect(container('runner').resources.limits).toBeUndefined();
});

helmTest('a rollout waits for as long as the startup probe does', () => {
  const { get, container } = render({ api: { startupProbe: { failureThreshold: 5000 } } });
  expect(container('api').startupProbe).toMatchObject({ httpGet: { path: '/healthz' }, failureThreshold: 5000 });
  expect(get('Deployment', 'api').spec.progressDeadlineSeconds).toBe(10_600);
});

helmTest('an upgrade leaves the count of pods to their autoscaler, and a workload can opt out of a default', () => {
  const { get } = render({ defaults: { autoscaling: { enabled: true } }, api: { autoscaling: { enabled: false } } });
  expect([get('Deployment', 'runner').spec.replicas, get('Deployment', 'api').spec.replicas]).toEqual([undefined, 2]);
  expect(get('HorizontalPodAutoscaler', 'runner').spec).toMatchObject({ minReplicas: 2, maxReplicas: 10 });
  expect(get('HorizontalPodAutoscaler', 'api')).toBeUndefined();
});

helmTest("the longest release's name gives valid names, and a closed API stays open to its own pods", () => {
  const { all, get } = render({ models: { a: 1 }, networkPolicy: { apiFrom: [{ podSelector: {} }] } }, 'r'.repeat(53));
  expect(all.filter(({ metadata }) => metadata.name.length > 63)).toEqual([]);
  expect(new Set(all.map(({ kind, metadata }) => kind + metadata.name)).size).toBe(all.length);
  expect(get('NetworkPolicy', 'api').spec.ingress[0].from).toHaveLength(2);
});

helmTest('a slip is refused by its name', () => {
  expect(() => render({ image: {} })).toThrow('Set image.repository');
  expect(() => render({ runner: { replica: 3 } })).toThrow(/replica/);
  expect(() => render({ runner: { sandbox: 'docker' } })).toThrow(/gvisor/);
  expect(() => render({ env: { DATABASE_URL: 'postgres://' } })).toThrow('DATABASE_URL is a secret');
});

helmTest('links lead to the first plain host of the Ingress, unless another URL is named', () => {
  const ingress = { hosts: ['*.previews.example.com', 'agents.example.com'] };
  expect(render({ ingress }).env('worker').REPRISE_PUBLIC_URL).toBe('https://agents.example.com');
  const env = { REPRISE_PUBLIC_URL: 'http://agents.internal' };
  expect(render({ ingress, env }).env('api')).toMatchObject(env);
});
