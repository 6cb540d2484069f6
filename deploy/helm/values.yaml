image:
  # Build deploy/Dockerfile, and push it where the cluster can pull it.
  repository: guestyard
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Guestyard's settings, as in guestyard.toml. No worker runs until there is a Proxmox instance: see examples/.
# With no key there is one, `admin`, from admin-key in the Secret `guestyard`.
# A secret is {secretName: NAME, key: KEY}, of an existing Secret. So is a CA's file, or {configMapName: NAME, key: KEY}.
settings:
  instances: {}
  keys: {}

api:
  replicas: 2
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 1Gi}
  env: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  # Not used with KEDA.
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  env: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

serviceAccount:
  annotations: {}

service:
  type: ClusterIP
  port: 8400
  annotations: {}

redis:
  # For a Redis of your own, turn this off and set settings.redis_url.
  enabled: true
  image: redis:7.2-alpine
  # It goes into a URL, so use only letters and digits.
  password: {secretName: guestyard, key: redis-password}
  storage: 2Gi
  storageClass: ""
  # Below the memory limit, so that a full Redis refuses writes and is not killed.
  # Finished jobs fill it: see Sizing in docs/reference/scaling.md.
  maxmemory: 512mb
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Without S3 (settings.blobs.url), projects, uploads and screenshots go on a ReadWriteMany claim.
blobs:
  # If empty, the chart makes one.
  existingClaim: ""
  storage: 20Gi
  storageClass: ""

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Laid over those for ingress-nginx. Another controller needs its own time-outs, buffering and body size.
  annotations: {}

networkPolicy:
  enabled: true
  # Lists of NetworkPolicy peers. An empty one admits everybody.
  apiFrom: []
  # While this is empty, the API's metrics follow apiFrom.
  metricsFrom: []
  # Who may reach the chart's Redis while KEDA is on, beside Guestyard.
  kedaFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: keda}
  # NetworkPolicy egress rules. With any, only these, DNS and the chart's Redis are allowed.
  egress: []

keda:
  enabled: false
  minReplicas: 1
  maxReplicas: 4
  scaleDownSeconds: 600
  # For a Redis of your own. KEDA cannot read redis_url.
  redis:
    # host:port of the primary, or of each Sentinel.
    addresses: []
    sentinelMaster: ""
    database: 0
    tls: false
    # KEDA's parameters, such as username, password, sentinelPassword and ca, each {secretName: NAME, key: KEY}.
    auth: {}

serviceMonitor:
  enabled: false
  # The alerts need a minute or less.
  interval: 30s
  labels: {}

prometheusRule:
  enabled: false
  labels: {}
