image:
  # Build the Dockerfile, and push it to your registry. Give each build a new tag. A digest (sha256:…) will do as one.
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# A Secret of yours with DATABASE_URL, REPRISE_ADMIN_KEY, REPRISE_SECRET_KEY and REPRISE_RUNNER_KEY. API and worker pods get all
# of its keys as variables, so REDIS_URL and the providers' keys go there too. Runner pods get only REPRISE_RUNNER_KEY.
secret: reprise
# Variables that are in other Secrets, such as DATABASE_URL: {name: db-app, key: uri}. They win over `secret`.
secretRefs: {}
# Plain settings of API and worker pods, such as REPRISE_PUBLIC_URL and REPRISE_S3_URL.
env: {}
# models.json, as YAML or as its text. Name keys in it as $VARIABLE, since it is stored in a ConfigMap.
models:

# Of API and worker pods, for a cloud's role. Runner pods have an account of their own, and no token.
serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 7420
  annotations: {}

ingress:
  # There is an Ingress if this names any. Links lead to the first that is no wildcard, by https, unless `env` has REPRISE_PUBLIC_URL.
  hosts: []
  className: ""
  # The Secret with their certificate.
  tlsSecret: ""
  annotations: {}

networkPolicy:
  # Nothing reaches workers or runners, and runners reach only the API and DNS.
  enabled: true
  # NetworkPolicy peers that may reach the API, besides workers and runners. If it is empty, all may.
  apiFrom: []
  # Peers that may reach workers and runners, for /metrics.
  metricsFrom: []
  # Where runners may send DNS queries. With NodeLocal DNSCache, add its ipBlock.
  dnsTo:
    - namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: kube-system } }

# What `api`, `worker` and `runner` each have unless they set it themselves. Their maps are merged with these, but for nodeSelector,
# affinity and dataVolume, which replace them.
defaults:
  replicas: 2
  autoscaling:
    # With this, `replicas` is the least.
    enabled: false
    maxReplicas: 10
    # Of the CPU that a pod requests.
    cpuPercent: 70
    # Further metrics, as a HorizontalPodAutoscaler takes them.
    metrics: []
  # How many pods a node's drain may take at once.
  maxUnavailable: 1
  terminationGracePeriodSeconds: 50
  # The probes' timings. The first process of a release migrates the database before it listens.
  startupProbe: { periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 900 }
  livenessProbe: { periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6 }
  readinessProbe: { periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3 }
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  # The volume at /data, which is only a cache.
  dataVolume: {}
  # In a cluster that has only IPv6, set HOST to "::" here.
  env: {}
  runtimeClassName: ""
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  # The image's user is 1000, and any other but root will do. A dataVolume that only root can write needs an fsGroup.
  podSecurityContext: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  volumes: []
  volumeMounts: []

api: {}

worker: {}

runner:
  # bubblewrap or gvisor.
  sandbox: bubblewrap
  # How a runner may make its sandboxes' namespaces.
  # userNamespace: with no privileges. It needs Kubernetes 1.33, containerd 2 or CRI-O, and Linux 6.3.
  # privileged: for older clusters, and under a runtimeClassName that gives each pod a virtual machine.
  rights: userNamespace
  # This limit is what bounds the sum of a runner's sandboxes. It takes nothing from defaults.resources.
  resources:
    requests: { cpu: "1", memory: 2Gi }
    limits: { memory: 8Gi }
