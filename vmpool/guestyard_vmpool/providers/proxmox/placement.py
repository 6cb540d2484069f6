"""Chooses the node for a new guest, and the template to clone."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog

from guestyard.settings.proxmox import ProxmoxImage
from guestyard_vmpool.providers.interface import Finding, InstanceDownError, ProviderError
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.cluster import Cluster, ListedVm, read_cluster
from guestyard_vmpool.providers.proxmox.faults import PassingError
from guestyard_vmpool.providers.proxmox.firewall import firewall_findings
from guestyard_vmpool.providers.proxmox.templates import (
    Template,
    is_shared,
    local_isos,
    out_of_sight,
    read_template,
    template_findings,
)

log = structlog.get_logger()


@dataclass(frozen=True)
class Place:
    node: str
    template: Template
    # The storages that the clone writes to, a node's own ones under that node's name.
    storages: list[str]


class Placement:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._arriving: Counter[str] = Counter()

    async def choose(self, name: str, image: ProxmoxImage) -> Place:
        """The node with the fewest guests, of those that answer. Refuses an image that is unfit.

        A backup locks a template, which cannot then be cloned. If there is no other, this waits for it.
        """
        started, seconds = time.monotonic(), self._api.settings.task_seconds
        place = await self._best(name, image)
        if lock := place.template.config.get("lock"):
            log.warning("template_locked", vmid=place.template.vmid, lock=lock)
        while lock := place.template.config.get("lock"):
            if (waited := time.monotonic() - started) > seconds:
                raise ProviderError(
                    f"Template {place.template.vmid} has been locked ({lock}) for {seconds:g} s. Leave the "
                    f"pool {self._api.settings.pool} out of backup jobs, or raise task_seconds."
                )
            await asyncio.sleep(min(0.05 + waited / 4, 5))
            place = await self._best(name, image)
        return place

    async def _best(self, name: str, image: ProxmoxImage) -> Place:
        cluster = await read_cluster(self._api)
        listed = [cluster.vms[vmid] for vmid in image.template if vmid in cluster.vms]
        if not listed:
            raise _refusal(name, out_of_sight(image.template[0], self._api.settings.pool))
        silence: PassingError | None = None
        locked: Place | None = None
        for node in self._by_load(cluster, self._api.settings.nodes or {vm.node for vm in listed}):
            try:
                with self.arriving(node):
                    place = await self.place_on(node, cluster, listed, image)
                    if place and place.template.config.get("lock"):
                        locked = place
                    elif place:
                        await self._need_fitness(name, image, place)
                        return place
            except PassingError as error:
                silence = error
        if locked:
            return locked
        if silence or not all(cluster.nodes.values()):
            raise silence or InstanceDownError(f"No node that has the image {name} is online.")
        raise ProviderError(
            f"The image {name} has no template on {', '.join(self._api.settings.nodes)}, and none on "
            "shared storage with no local ISO attached. Correct nodes, or list one template for each node."
        )

    async def place_on(
        self, node: str, cluster: Cluster, listed: list[ListedVm], image: ProxmoxImage
    ) -> Place | None:
        """From the node's own template, or else from one on shared storage."""
        for source in sorted(listed, key=lambda vm: vm.node != node):
            if not cluster.nodes.get(source.node):
                continue
            template = await read_template(self._api, source)
            targets = [image.storage] if image.storage else template.storages
            shared = {s: await is_shared(self._api, node, s) for s in {*template.storages, *targets}}
            if source.node == node or (all(shared.values()) and not await local_isos(self._api, template)):
                return Place(node, template, [s if shared[s] else f"{node}/{s}" for s in targets])
        return None

    @contextmanager
    def arriving(self, node: str) -> Iterator[None]:
        """Counts a guest that no listing shows yet."""
        self._arriving[node] += 1
        try:
            yield
        finally:
            self._arriving[node] -= 1

    def _by_load(self, cluster: Cluster, nodes: Collection[str]) -> list[str]:
        first, last = self._api.settings.vmids
        load = Counter(vm.node for vm in cluster.vms.values() if first <= vm.vmid <= last) + self._arriving
        return sorted(filter(cluster.nodes.get, nodes), key=lambda node: (load[node], random.random()))

    async def _need_fitness(self, name: str, image: ProxmoxImage, place: Place) -> None:
        template = place.template
        for finding in template_findings(template, image):
            if finding.fix:
                raise _refusal(name, finding)
        if not image.require_firewall:
            return
        for finding in await firewall_findings(self._api, template):
            if finding.fix:
                opt_out = " To let its guests reach your network, set require_firewall = false on the image."
                raise _refusal(name, finding, opt_out)


def _refusal(image: str, finding: Finding, more: str = "") -> ProviderError:
    return ProviderError(f"The image {image} is refused. {finding.detail} {finding.fix}{more}")
