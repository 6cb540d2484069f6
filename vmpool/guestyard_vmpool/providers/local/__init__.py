"""The lifetime of a guest on the worker's own host, which outlives its worker and obeys any other.

Each guest has a folder on the host, which the guest cannot see:

    lock      held by the guest's warden for as long as anything of the guest runs
    orders    a FIFO to the warden: pause, resume or stop
    socket    takes one request for each connection, so that a frozen worker holds nobody up
    log       why the guest did not start
"""
