"""A node's guests on a bridge, and workers one hop away, all in network namespaces with no route out.

workers 10.9.0.1 ── 10.9.0.2 node 10.77.0.1 ── guests, from 10.77.0.2 up
"""

import itertools

from tests.rig.namespaces import Namespace
from tests.rig.proxmox.bubble import Bubble

SUBNET, GATEWAY, NODE = "10.77.0.0/20", "10.77.0.1", "10.9.0.2"


def _ip(namespace, *commands):
    namespace.run("ip", "-batch", "-", input="\n".join(commands))


class GuestNetwork:
    """Give it to a stand-in as its `machines`."""

    check = staticmethod(Bubble.check)

    def __init__(self):
        self.workers = Namespace()
        self.node = Namespace(beside=self.workers)
        self._guests = []
        self._numbers = itertools.count(2)
        self.workers.connect(self.node, "10.9.0.1/30", f"{NODE}/30")
        _ip(self.node, "link add gyard up type bridge", f"address add {GATEWAY}/20 dev gyard")
        _ip(self.workers, f"route add {SUBNET} via {NODE}")
        self.forward(True)

    def __call__(self, folder):
        self._guests.append(namespace := Namespace(beside=self.workers))
        port, device = self.node.connect(namespace)
        _ip(self.node, f"link set {port} master gyard")
        return WiredBubble(folder, self, namespace, device)

    def new_address(self):
        return f"10.77.0.{next(self._numbers)}"

    def forward(self, is_on):
        """When it is off, the workers' packets vanish, as at a firewall."""
        self.node.run("sh", "-c", f"echo {int(is_on)} > /proc/sys/net/ipv4/ip_forward")

    def forget_neighbours(self):
        _ip(self.node, "neighbour flush dev gyard")

    def close(self):
        for namespace in (*self._guests, self.node, self.workers):
            namespace.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class WiredBubble(Bubble):
    def __init__(self, folder, network, namespace, device):
        super().__init__(folder)
        self.namespace, self._device, self._network = namespace, device, network
        self.under, self.options = (
            namespace.under,
            ["--share-net", "--ro-bind", folder / "dns", "/etc/resolv.conf"],
        )
        (folder / "dns").write_text(f"nameserver {GATEWAY}\noptions timeout:1 attempts:1\n")
        self.readdress(network.new_address())

    def readdress(self, address):
        """As by a new lease. With None, it has no address."""
        self.address = address
        added = [f"address add {address}/20 dev {self._device}", f"route add default via {GATEWAY}"]
        _ip(self.namespace, f"address flush dev {self._device}", *(added if address else ()))
        self._network.forget_neighbours()
