"""The worker's side of a guest's proxy: it writes the rule, and reads the hosts."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from guestyard.types.network import NetworkRule, NetworkUse, hosts_pattern, rule_in_words
from guestyard.types.text import one_line
from guestyard_vmpool.network.files import HOSTS, PROXY, RULE


def policy_of(rule: NetworkRule, private_hosts: list[str]) -> dict[str, str]:
    """The fields of the proxy's `Policy`."""
    allowed = ".+" if rule == "internet" else hosts_pattern(rule if isinstance(rule, list) else [])
    advice = one_line(f"This guest can reach {rule_in_words(rule)}.", 500)
    return {"allowed": allowed, "private": hosts_pattern(private_hosts), "advice": advice}


def fix_rule(folder: Path, rule: NetworkRule, private_hosts: list[str]) -> NetworkRule:
    """Returns the rule that the guest has. The first to be given stays, whatever a later worker says."""
    if not (folder / PROXY).exists():
        return "none"
    if not (folder / RULE).exists():
        with tempfile.NamedTemporaryFile("w", dir=folder) as draft, suppress(FileExistsError):
            json.dump({"rule": rule, "policy": policy_of(rule, private_hosts)}, draft)
            draft.flush()
            os.link(draft.name, folder / RULE)
    fixed: NetworkRule = json.loads((folder / RULE).read_bytes())["rule"]
    return fixed


def read_use(folder: Path) -> NetworkUse:
    try:
        return NetworkUse.model_validate_json((folder / HOSTS).read_bytes())
    except FileNotFoundError:
        return NetworkUse()
