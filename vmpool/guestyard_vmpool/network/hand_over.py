"""QEMU runs this for each connection that a VM makes to its proxy, with the connection as standard input.

It passes the connection to the proxy and ends. Its output would go to the guest, so it prints nothing.
"""

# The `socket` module would double the time that this takes.
import _socket
import os
import sys

if __name__ == "__main__":
    try:
        proxy = _socket.socket(_socket.AF_UNIX)
        proxy.settimeout(30)
        proxy.connect(sys.argv[1])
        proxy.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, bytes(4))])
    finally:
        os._exit(0)
