"""A strict stand-in for Proxmox VE 8 and 9, over HTTPS, with real guest agents behind it.

with StandIn() as pve:
    yard = deploy(instances={"pve": pve.instance()})
"""

from tests.rig.proxmox.real_vm import ColdVm, RealVm
from tests.rig.proxmox.stand_in import TEMPLATE, StandIn

__all__ = ["TEMPLATE", "ColdVm", "RealVm", "StandIn"]
