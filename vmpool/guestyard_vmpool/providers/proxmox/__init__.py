"""The `proxmox` provider: clones of a template on Proxmox VE 8 or 9, reached with an API token alone.

The token sees only its pool, and a clone joins the pool last. So a VM that is being made, one that has
been deleted and a stranger's all answer 403, and only the cluster's list of taken ids tells them apart.
"""
