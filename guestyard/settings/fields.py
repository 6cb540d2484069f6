"""The types and the base class that all settings are built from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from guestyard.common.text_files import read_saved
from guestyard.types.errors import SetupError
from guestyard.types.requests import AGENT_NAME, matching

SECRETS = (
    "redis_url",
    "secret",
    "api_key",
    "token_secret",
    "secret_access_key",
    "link_secret",
    "token",
    "webhook_url",
    "webhook_secret",
)
# The tables whose entries the operator names. An entry may have the same name as any setting.
NAMED_TABLES = ("models", "instances", "images", "keys")


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def comma_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def check_url(url: str, *schemes: str) -> None:
    # The URL may hold a password, so no message repeats it.
    problem = ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise problem from None
    if parts.scheme not in schemes or not (parts.path if parts.scheme == "unix" else parts.hostname):
        raise problem


def header_safe(secret: SecretStr) -> SecretStr:
    value = secret.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise ValueError("must be printable ASCII, because it travels in an HTTP header")
    return SecretStr(value)


Name = Annotated[
    str,
    matching(r"[a-z0-9][a-z0-9._-]{0,39}", "a name is up to 40 lower-case letters, digits, '.', '_' or '-'"),
]
Seconds = Annotated[float, Field(gt=0, le=10**9), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_not_boolean)]
Positive = Annotated[Count, Field(ge=1)]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_not_boolean)]
Token = Annotated[SecretStr, AfterValidator(header_safe)]
Scope = Annotated[
    str,
    matching(
        rf"jobs:run|agents:write|agents:run:{AGENT_NAME}|admin",
        "a scope is jobs:run, agents:run:NAME, agents:write or admin",
    ),
]
WebOrigin = Annotated[
    str,
    matching(
        r"[A-Za-z][A-Za-z0-9+.-]*://[A-Za-z0-9._:\[\]-]+",
        "an origin is a scheme, a host and any port, with no path, as in https://chat.example.org",
    ),
]
OperatingSystem = Literal["linux", "windows"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _read_secret_files(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping):
            return data
        return with_secret_files(data, (name for name in SECRETS if name in cls.model_fields), info)


def with_secret_files(table: Mapping[str, Any], names: Iterable[str], info: ValidationInfo) -> dict[str, Any]:
    """The table, with the text of each NAME_file as NAME. A list of files gives a list of texts."""

    def read(path: object) -> str:
        return read_saved(resolve_path(str(path), info)).strip()

    data = dict(table)
    for name in names:
        if f"{name}_file" not in data:
            continue
        if name in data:
            raise ValueError(f"set {name} or {name}_file, not both")
        try:
            paths = data.pop(f"{name}_file")
            data[name] = [read(each) for each in paths] if isinstance(paths, list) else read(paths)
        except SetupError as error:
            raise ValueError(f"{name}_file: {error}") from None
    return data


def _absolute(path: str | Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(path).expanduser()).absolute()


def resolve_path(path: str | Path, info: ValidationInfo) -> Path:
    return _absolute(path, info).resolve()


LocalPath = Annotated[Path, AfterValidator(resolve_path)]
# Its links are followed at each read, because Kubernetes replaces their targets when it updates a volume.
LocalFile = Annotated[Path, AfterValidator(_absolute)]
