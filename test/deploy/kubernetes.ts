// A cluster of one node, which is the emulated machine. Its control plane is plain processes, so that runs on the host.
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { HOST, host, machine, succeeds } from './machine.js';

const [KEY, CERTIFICATE] = [join(tmpdir(), 'key.pem'), join(tmpdir(), 'certificate.pem')];
const TOKEN = crypto.randomUUID();
const DNS = '10.96.0.10';
/** By this name the API server finds the kubelet, whose port is on the host's loopback. */
const NODE = 'localhost';

const CONTAINERD = `version = 3
[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = 'docker.io/library/pause:latest'
[plugins.'io.containerd.cri.v1.runtime'.cni]
bin_dirs = ['/usr/lib/cni']
`;

const NETWORK = {
  cniVersion: '1.0.0',
  name: 'pods',
  plugins: [{ type: 'ptp', ipam: { type: 'host-local', subnet: '10.88.0.0/24', routes: [{ dst: '0.0.0.0/0' }] } }],
};

const KUBELET = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  makeIPTablesUtilChains: false,
  clusterDNS: [DNS],
  clusterDomain: 'cluster.local',
  resolvConf: '',
  runtimeRequestTimeout: '10m',
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
};

const COREDNS = {
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'dns', namespace: 'kube-system', labels: { app: 'dns' } },
  spec: {
    containers: [
      {
        name: 'dns',
        image: 'coredns',
        imagePullPolicy: 'Never',
        args: ['-conf', '/etc/coredns/Corefile'],
        volumeMounts: [{ name: 'settings', mountPath: '/etc/coredns' }],
      },
    ],
    volumes: [{ name: 'settings', hostPath: { path: '/etc/coredns' } }],
  },
};

const kubeconfig = (address: string) => ({
  clusters: [
    {
      name: 'one',
      cluster: { server: `https://${address}:6443`, 'certificate-authority-data': readFileSync(CERTIFICATE, 'base64') },
    },
  ],
  users: [{ name: 'admin', user: { token: TOKEN } }],
  contexts: [{ name: 'one', context: { cluster: 'one', user: 'admin' } }],
  'current-context': 'one',
});

async function startControlPlane() {
  await host.sh(`openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kubernetes -keyout ${KEY} -out ${CERTIFICATE} \
    -addext subjectAltName=IP:127.0.0.1,IP:${HOST},IP:10.96.0.1`);
  const config = host.write('kubeconfig', kubeconfig('127.0.0.1'));
  process.env.KUBECONFIG = config;
  host.daemon(`etcd --data-dir ${tmpdir()}/etcd`);
  await succeeds(() => host.sh('etcdctl endpoint health'), 'etcd');
  host.daemon(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address ${HOST} --allow-privileged
    --token-auth-file ${host.write('tokens', `${TOKEN},admin,admin,system:masters\n`)} --authorization-mode RBAC
    --service-cluster-ip-range 10.96.0.0/24 --kubelet-preferred-address-types Hostname
    --tls-cert-file ${CERTIFICATE} --tls-private-key-file ${KEY}
    --service-account-issuer one --service-account-key-file ${KEY} --service-account-signing-key-file ${KEY}`);
  await succeeds(() => host.sh('kubectl get --raw /readyz'), 'the API server');
  const common = `--kubeconfig ${config} --leader-elect=false --secure-port 0`;
  host.daemon(`kube-scheduler ${common}`);
  host.daemon(`kube-controller-manager ${common} --root-ca-file ${CERTIFICATE} --node-monitor-grace-period 10m
    --flex-volume-plugin-dir ${tmpdir()}/volumes`);
}

async function importImages() {
  await machine.write('/etc/cni/net.d/pods.conflist', JSON.stringify(NETWORK));
  await machine.daemon(`containerd --config ${await machine.write('/etc/containerd/config.toml', CONTAINERD)}`);
  await succeeds(() => machine.sh('ctr version'), 'containerd');
  await machine.sh('for image in /images/*; do ctr -n k8s.io images import --local $image; done');
}

async function startNode() {
  await machine.sh(`nft 'add table ip pods; add chain ip pods out { type nat hook postrouting priority srcnat; }
    add rule ip pods out oifname eth0 masquerade'`);
  const config = await machine.write('/etc/kubernetes/kubeconfig', kubeconfig(HOST));
  const common = `--kubeconfig ${config} --hostname-override ${NODE}`;
  const settings = await machine.write('/etc/kubernetes/kubelet', KUBELET);
  await machine.daemon(`kubelet ${common} --config ${settings} --node-ip 10.0.2.15`);
  await succeeds(() => host.sh(`kubectl wait --for condition=Ready node/${NODE}`), 'the node');
  // Emulated, the kubelet's own rounds would take half of the processor from the pods.
  await machine.sh('echo 500 >/sys/fs/cgroup/kubepods/cpu.weight');
  await machine.daemon(`kube-proxy ${common} --proxy-mode nftables`);

  // The enforcer of network policies looks for its credentials where a pod has them.
  await machine.write('/var/run/secrets/kubernetes.io/serviceaccount/token', TOKEN);
  await machine.write('/var/run/secrets/kubernetes.io/serviceaccount/ca.crt', readFileSync(CERTIFICATE, 'utf8'));
  await machine.daemon(`env KUBERNETES_SERVICE_HOST=${HOST} KUBERNETES_SERVICE_PORT=6443
    kube-network-policies --hostname-override ${NODE} --netfilter-bug-1766-fix=false`);
}

async function startDns() {
  await machine.write('/etc/coredns/Corefile', 'cluster.local {\n  kubernetes\n}\n');
  await host.sh(`kubectl create clusterrolebinding dns --clusterrole view --serviceaccount kube-system:default
    kubectl create -f ${host.write('dns.yaml', COREDNS)}
    kubectl -n kube-system expose pod dns --port 53 --protocol UDP --cluster-ip ${DNS}
    kubectl -n kube-system wait --for condition=Ready pod/dns --timeout 10m`);
}

/** Afterwards the host's kubectl and helm work on it, and its node has the images of build.sh. */
export async function startKubernetes() {
  await Promise.all([startControlPlane(), importImages()]);
  await startNode();
  await startDns();
}
