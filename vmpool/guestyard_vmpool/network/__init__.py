"""A local guest's one way out: an HTTP proxy beside it, which holds it to its job's rule.

The guest has no route. Its warden holds the socket on which it asks for the proxy, and starts the proxy when
a connection waits there. These are in the guest's folder, which the guest cannot see:

    network       the job's rule, written once. Until it is there, everything is refused
    hosts         what the guest has asked for, as the proxy last wrote it
    proxy         is there if the guest has one. For a VM, the socket that takes QEMU's connections

The proxy imports nothing of `guestyard`, so that it starts quickly and stays small.
"""
