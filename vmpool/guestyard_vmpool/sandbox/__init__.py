"""The `sandbox` provider: guests made with bubblewrap, on the worker's own kernel.

Each guest has a folder on the host, which the guest cannot see:

    lock      held by the guest's warden for as long as anything of the guest runs
    orders    a FIFO to the warden: pause, resume or stop
    socket    the file server inside the guest
    log       why the guest did not start
"""
