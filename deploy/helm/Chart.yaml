apiVersion: v2
name: guestyard
description: Hand an AI agent a disposable machine on Proxmox, and get one short report back.
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
