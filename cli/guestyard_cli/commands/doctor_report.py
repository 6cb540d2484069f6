"""What `doctor` found, as a file that can be attached to a bug report."""

import json
import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import SecretStr

from guestyard.settings import Settings

_HIDDEN = "[hidden]"
_LOGIN = re.compile(r"(?<=://)[^/\s]*(?=@)")
_PASSWORD_OPTION = re.compile(r"[?&]\w*password=([^&#]*)")


def write_report(path: Path, settings: Settings, checks: Sequence[Mapping[str, object]]) -> None:
    """Of the settings it has only the instances. It does name the operator's hosts and paths."""
    instances = {name: instance.model_dump(mode="json") for name, instance in settings.instances.items()}
    for instance in instances.values():
        for image in instance["images"].values():
            image["env"] = dict.fromkeys(image["env"], _HIDDEN)
    secrets = sorted(
        filter(None, _secrets(settings.model_dump(serialize_as_any=True))), key=len, reverse=True
    )
    report = {
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "guestyard": version("guestyard"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "instances": _without(secrets, instances),
        "checks": _without(secrets, list(checks)),
    }
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(json.dumps(report, indent=2) + "\n")


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield (secret := value.get_secret_value())
        # A server may repeat just the password of a secret URL, as it was sent.
        passwords = [login.partition(":")[2] for login in _LOGIN.findall(secret)]
        for password in passwords + _PASSWORD_OPTION.findall(secret):
            yield from (password, unquote(password))
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _secrets(each)


def _without(secrets: list[str], value: Any) -> Any:
    """A check can quote what a server said, and that can be anything."""
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, _HIDDEN)
        return _LOGIN.sub(_HIDDEN, value)
    if isinstance(value, Mapping):
        return {name: _without(secrets, each) for name, each in value.items()}
    return [_without(secrets, each) for each in value] if isinstance(value, list) else value
