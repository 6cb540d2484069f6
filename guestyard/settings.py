"""Every setting, with its default. `guestyard.config` loads them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from guestyard.errors import SetupError
from guestyard.requests import ConfirmMode, matching
from guestyard.text import read_saved

SECRETS = ("redis_url", "secret", "api_key")


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _comma_list(value: object) -> object:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def _check_url(url: str, *schemes: str) -> None:
    # The URL may hold a password, so no message repeats it.
    problem = ValueError(f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
    try:
        parts = urlsplit(url)
        _ = parts.port
    except ValueError:
        raise problem from None
    if parts.scheme not in schemes or not (parts.path if parts.scheme == "unix" else parts.hostname):
        raise problem


def _header_safe(secret: SecretStr) -> SecretStr:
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
Token = Annotated[SecretStr, AfterValidator(_header_safe)]
Scope = Annotated[
    str,
    matching(
        r"jobs:run|agents:write|agents:run:\S+|admin",
        "a scope is jobs:run, agents:run:NAME, agents:write or admin",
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
        data = dict(data)
        for name in SECRETS:
            if name not in cls.model_fields or f"{name}_file" not in data:
                continue
            if name in data:
                raise ValueError(f"set {name} or {name}_file, not both")
            try:
                data[name] = read_saved(_resolve(str(data.pop(f"{name}_file")), info)).strip()
            except SetupError as error:
                raise ValueError(f"{name}_file: {error}") from None
        return data


def _resolve(path: str | Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / Path(path).expanduser()).resolve()


class ApiSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 8400


class WorkerSettings(Section):
    max_jobs: Positive = 50
    metrics_host: str = "127.0.0.1"
    metrics_port: Port = 9400
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 10


class LimitSettings(Section):
    job_seconds: Seconds = 14400
    job_steps: Positive = 200
    start_seconds: Seconds = 900
    stop_seconds: Seconds = 60
    question_seconds: Seconds = 3600
    queued_per_owner: Positive = 1000
    queued: Positive = 100_000
    guests: Count | None = None
    guests_per_owner: Positive | None = None


class RetentionSettings(Section):
    job_seconds: Seconds = 7 * 24 * 3600
    output_bytes: Positive = 2 * 2**20


class ConfirmSettings(Section):
    pickup_seconds: Seconds = 20
    answer_seconds: Seconds = 900


class ToolSettings(Section):
    wait_seconds: Seconds = 7000
    abandon_seconds: Seconds = 60


class AgentSettings(Section):
    review: Literal["off", "auto"] = "auto"
    command_seconds: Seconds = 600


class ModelSettings(Section):
    base_url: str
    name: Annotated[str, Field(min_length=1)]
    api_key: Token | None = None
    context_tokens: Annotated[Positive, Field(ge=1024)] = 32768
    vision: bool = False
    temperature: Annotated[float, Field(ge=0)] | None = None
    silence_seconds: Seconds = 900
    retry_seconds: Annotated[float, Field(ge=0)] = 600

    @field_validator("base_url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        _check_url(url.strip(), "http", "https")
        return url.strip().rstrip("/").removesuffix("/chat/completions")


class ImageSettings(Section):
    os: OperatingSystem = "linux"
    warm: Count = 0
    max_guests: Count | None = None
    memory_mb: Annotated[Positive, Field(ge=64)] = 2048
    processes: Annotated[Positive, Field(ge=16)] = 256
    disk_mb: Positive = 1024


class InstanceSettings(Section):
    provider: Literal["sandbox"]
    max_guests: Count = 4
    isolation: bool = True
    images: Annotated[dict[Name, ImageSettings], Field(min_length=1)] = {"ubuntu": ImageSettings()}

    @model_validator(mode="after")
    def _images_fit(self) -> Self:
        for name, image in self.images.items():
            if image.os != "linux":
                raise ValueError(f'images.{name}.os must be "linux": a sandbox shares the host\'s kernel')
            if image.max_guests is not None and image.warm > image.max_guests:
                raise ValueError(f"images.{name}.warm is more than images.{name}.max_guests")
        if 0 < self.max_guests < sum(image.warm for image in self.images.values()):
            raise ValueError("the images' warm guests add up to more than max_guests")
        return self


class KeySettings(Section):
    secret: Token
    scopes: Annotated[list[Scope], BeforeValidator(_comma_list)] = ["jobs:run"]
    gateway: bool = False
    confirm: ConfirmMode = "never"

    @field_validator("secret")
    @classmethod
    def _long_enough(cls, secret: SecretStr) -> SecretStr:
        if len(secret) < 16:
            raise ValueError("must be at least 16 characters")
        return secret


class Settings(Section):
    redis_url: SecretStr | None = None
    namespace: Annotated[
        str, matching(r"[A-Za-z0-9._:-]{1,64}", "must be up to 64 letters, digits, '.', '_', ':' or '-'")
    ] = "guestyard"
    data_dir: Path = Field(Path("data"), validate_default=True)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    api: ApiSettings = ApiSettings()
    worker: WorkerSettings = WorkerSettings()
    limits: LimitSettings = LimitSettings()
    retention: RetentionSettings = RetentionSettings()
    confirm: ConfirmSettings = ConfirmSettings()
    tool: ToolSettings = ToolSettings()
    agent: AgentSettings = AgentSettings()
    models: dict[Name, ModelSettings] = {}
    instances: Annotated[dict[Name, InstanceSettings], Field(min_length=1)] = {
        "local": InstanceSettings(provider="sandbox")
    }
    keys: dict[Name, KeySettings] = {}

    @field_validator("redis_url")
    @classmethod
    def _redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            _check_url(url.get_secret_value(), "redis", "rediss", "unix")
        return url

    @field_validator("data_dir")
    @classmethod
    def _data_dir(cls, path: Path, info: ValidationInfo) -> Path:
        return _resolve(path, info)

    @field_validator("keys")
    @classmethod
    def _secrets_differ(cls, keys: dict[str, KeySettings]) -> dict[str, KeySettings]:
        seen: dict[SecretStr, str] = {}
        for name, key in keys.items():
            if seen.setdefault(key.secret, name) != name:
                raise ValueError(f"{seen[key.secret]} and {name} have the same secret")
        return keys
