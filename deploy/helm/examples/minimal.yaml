# A small working deployment. docs/how-to/deploy-on-kubernetes.md has the Secret and the ConfigMap.
image:
  repository: registry.example.org/guestyard

settings:
  instances:
    pve:
      provider: proxmox
      url: https://pve.example.org:8006
      token_id: guestyard@pve!worker
      token_secret: {secretName: guestyard, key: proxmox-token}
      ca_file: {configMapName: proxmox-ca, key: ca.pem}
      max_guests: 20
      images:
        ubuntu: {template: 9000}
  keys:
    admin:
      secret: {secretName: guestyard, key: admin-key}
      scopes: [admin, "jobs:run"]

blobs:
  existingClaim: guestyard-blobs
