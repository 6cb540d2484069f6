"""The `qemu` provider: real VMs on the worker's host, restored from an image's saved RAM.

Beside what `guestyard_vmpool.providers.local` keeps there, a guest's folder has:

    disk.qcow2    the guest's changes to the image's disk
    agent         QEMU's socket to the guest agent, held by the relay
    monitor       QEMU's QMP socket, held by the relay
    links/        QEMU's sockets to the virtio ports that carry links
    screen        QEMU's VNC socket, on a desktop image
"""
