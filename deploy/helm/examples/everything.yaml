# Every option on. Give it after minimal.yaml.
settings:
  redis_url: {secretName: guestyard, key: redis-url}
  redis_ca_file: {secretName: guestyard, key: redis-ca.pem}
  link_secret: {secretName: guestyard, key: link-secret}
  gitea:
    url: https://gitea.example.org
    token: {secretName: guestyard, key: gitea-token}
  blobs:
    url: s3://guestyard
    endpoint: https://s3.example.org
    access_key_id: guestyard
    secret_access_key: {secretName: guestyard, key: s3-secret}
  models:
    default:
      base_url: http://models.example.org:8000/v1
      name: qwen3
      api_key: {secretName: guestyard, key: model-key}
  keys:
    chat:
      secret: {secretName: guestyard, key: chat-key}
      gateway: true
      webhook_url: {secretName: guestyard, key: webhook-url}
      webhook_secret: {secretName: guestyard, key: webhook-secret}

blobs:
  existingClaim: ""

redis:
  enabled: false

worker:
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{key: guestyard, operator: Exists}]

ingress:
  enabled: true
  className: nginx
  host: guestyard.example.org
  tlsSecret: guestyard-tls

networkPolicy:
  apiFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: ingress-nginx}
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  egress:
    - to: [{ipBlock: {cidr: 192.0.2.0/24}}]

keda:
  enabled: true
  redis:
    addresses: ["sentinel-1.example.org:26379", "sentinel-2.example.org:26379", "sentinel-3.example.org:26379"]
    sentinelMaster: guestyard
    tls: true
    auth:
      password: {secretName: guestyard, key: redis-password}
      ca: {secretName: guestyard, key: redis-ca.pem}

serviceMonitor:
  enabled: true

prometheusRule:
  enabled: true
