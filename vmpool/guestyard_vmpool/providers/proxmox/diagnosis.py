"""Checks a cluster's set-up in depth, and names each fix. It changes nothing."""

import re
from collections.abc import AsyncIterator, Iterable

from guestyard.settings.proxmox import ProxmoxImage
from guestyard.types.errors import GuestyardError
from guestyard_vmpool.providers.interface import Finding
from guestyard_vmpool.providers.proxmox.api import Api
from guestyard_vmpool.providers.proxmox.cluster import Cluster, privileges, read_cluster
from guestyard_vmpool.providers.proxmox.devices import mapping_paths, only_for_root
from guestyard_vmpool.providers.proxmox.faults import CallError, plain
from guestyard_vmpool.providers.proxmox.firewall import firewall_findings, link_finding
from guestyard_vmpool.providers.proxmox.placement import Placement
from guestyard_vmpool.providers.proxmox.templates import (
    Template,
    finding,
    local_isos,
    out_of_sight,
    read_template,
    template_findings,
)

POOL_PRIVILEGES = ("VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Console")


async def diagnose(api: Api) -> list[Finding]:
    # By name, since images share storages, bridges and the datacenter's switch.
    findings: dict[str, Finding] = {}
    try:
        async for each in _findings(api):
            if each.fix or each.name not in findings:
                findings[each.name] = each
    except GuestyardError as error:
        findings["connection"] = Finding("connection", "Proxmox could not be asked.", fix=str(error))
    return list(findings.values())


async def _findings(api: Api) -> AsyncIterator[Finding]:
    settings = api.settings
    version = plain((await api.get("version"))["version"])
    numbers = tuple(map(int, re.findall(r"\d+", version)))
    major = numbers[0]
    yield Finding("connection", f"{settings.url} is trusted, and accepts the token.")
    yield finding(
        "version",
        major >= 8,
        good=f"Proxmox VE {version}.",
        bad=f"Proxmox VE {version} is too old.",
        fix="Upgrade to Proxmox VE 8 or 9.",
    )
    agent = "VM.GuestAgent.Unrestricted" if major >= 9 else "VM.Monitor"
    for each in await _granted(api, f"/pool/{settings.pool}", (*POOL_PRIVILEGES, agent)):
        yield each
    cluster = await read_cluster(api)
    for node in settings.nodes:
        yield _node_finding(cluster, node)
    for name, image in settings.images.items():
        async for each in _image_findings(api, cluster, name, image, numbers):
            yield each


def _node_finding(cluster: Cluster, node: str) -> Finding:
    return finding(
        f"node {node}",
        cluster.nodes.get(node),
        good="It is online.",
        bad=f"The node {node} is {'offline' if node in cluster.nodes else 'not in this cluster'}.",
        fix=f"Start it, or correct nodes. The cluster has {', '.join(sorted(cluster.nodes))}.",
    )


async def _image_findings(
    api: Api, cluster: Cluster, name: str, image: ProxmoxImage, version: tuple[int, ...]
) -> AsyncIterator[Finding]:
    for vmid in image.template:
        if vmid not in cluster.vms:
            yield out_of_sight(vmid, api.settings.pool)
        elif not cluster.nodes.get(cluster.vms[vmid].node):
            yield _node_finding(cluster, cluster.vms[vmid].node)
        else:
            template = await read_template(api, cluster.vms[vmid])
            devices = await _device_findings(api, template, version)
            for each in devices + await _template_findings(api, template, image):
                yield each
    listed = [cluster.vms[vmid] for vmid in image.template if vmid in cluster.vms]
    for node in filter(cluster.nodes.get, api.settings.nodes if listed else ()):
        try:
            place = await Placement(api).place_on(node, cluster, listed, image)
        except CallError as error:
            yield Finding(f"image {name} on {node}", "Its storage could not be read.", str(error))
            continue
        yield finding(
            f"image {name} on {node}",
            place,
            good="It can be cloned there.",
            bad=f"The image {name} has no template on {node}, and none on shared storage with no local "
            "ISO attached.",
            fix="Make one there and add its VMID to the image's template list, or detach the ISO.",
        )


async def _template_findings(api: Api, template: Template, image: ProxmoxImage) -> list[Finding]:
    findings = template_findings(template, image)
    findings += await _granted(api, f"/vms/{template.vmid}", ["VM.Clone"])
    for storage in sorted({*template.storages, *filter(None, [image.storage])}):
        findings += await _granted(api, f"/storage/{storage}", ["Datastore.AllocateSpace"])
    for nic in template.nics.values():
        if "bridge" in nic:
            findings.append(await _bridge_finding(api, nic["bridge"], nic.get("tag")))
    if image.require_firewall:
        findings += await _granted(api, "/", ["Sys.Audit"]) + await firewall_findings(api, template)
    else:
        detail = "Not checked, because require_firewall is false. Its guests may reach your network."
        findings.append(Finding(f"template {template.vmid} firewall", detail))
    may_read_rules = image.require_firewall and "Sys.Audit" in await privileges(api, "/")
    return [*findings, await link_finding(api, template, may_read_rules=may_read_rules)]


async def _device_findings(api: Api, template: Template, version: tuple[int, ...]) -> list[Finding]:
    vmid, findings = template.vmid, []
    for path in mapping_paths(template, version):
        findings += await _granted(api, path, ["Mapping.Use"])
    if devices := ",".join(only_for_root(template)):
        detail = f"Template {vmid} has devices of the node itself ({devices}), so only root may clone it."
        fix = f"Run `qm set {vmid} --delete {devices}`, or attach them through a resource mapping."
        findings.append(Finding(f"template {vmid} devices", detail, fix))
    if drives := ",".join(await local_isos(api, template)):
        detail = (
            f"Template {vmid} has a local ISO in {drives}, so it can be cloned only on {template.node}. "
            f"`qm set {vmid} --delete {drives}` detaches it."
        )
        findings.append(Finding(f"template {vmid} ISO", detail))
    return findings


async def _bridge_finding(api: Api, bridge: str, tag: str | None) -> Finding:
    # The token may not ask which zone a bridge is in, so try each one in which it has any right.
    paths = await api.get("access/permissions")
    zones = {path.split("/")[3] for path in paths if path.startswith("/sdn/zones/")} - {"localnetwork"}
    tried = [
        (await _granted(api, "/".join(filter(None, ("/sdn/zones", zone, bridge, tag))), ["SDN.Use"]))[0]
        for zone in ("localnetwork", *sorted(zones))
    ]
    return next((each for each in tried if not each.fix), tried[0])


async def _granted(api: Api, path: str, needed: Iterable[str]) -> list[Finding]:
    held = await privileges(api, path)
    token = api.settings.token_id
    return [
        finding(
            f"privilege {privilege} on {path}",
            privilege in held,
            good="Granted.",
            bad=f"The token lacks {privilege} on {path}.",
            fix=f"Grant a role with {privilege} to both the user and the token: `pveum acl modify {path} "
            f"--roles ROLE --users {token.rpartition('!')[0]} --tokens '{token}'`.",
        )
        for privilege in needed
    ]
