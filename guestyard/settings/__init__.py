"""Every setting, with its default. `guestyard.settings.loading` loads them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SecretStr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from guestyard.settings.blobs import BlobSettings
from guestyard.settings.connections import ConnectionSettings
from guestyard.settings.fields import (
    Count,
    LocalPath,
    Name,
    Port,
    Positive,
    Scope,
    Seconds,
    Section,
    WebOrigin,
    check_url,
    comma_list,
    header_safe,
)
from guestyard.settings.files import FileSettings
from guestyard.settings.gitea import GiteaName, GiteaSettings
from guestyard.settings.instances import InstanceSettings
from guestyard.settings.models import ModelSettings as ModelSettings
from guestyard.settings.proxmox import ProxmoxSettings
from guestyard.settings.qemu import QemuSettings
from guestyard.settings.redis_url import check_redis_url, uses_tls
from guestyard.settings.sandbox import SandboxSettings
from guestyard.settings.webhooks import WebhookSecret, WebhookUrl
from guestyard.types.errors import SetupError as SetupError
from guestyard.types.network import NetworkRule
from guestyard.types.requests import ConfirmMode, matching

_PROVIDERS: dict[str, type[InstanceSettings]] = {
    "sandbox": SandboxSettings,
    "qemu": QemuSettings,
    "proxmox": ProxmoxSettings,
}


def _by_provider(value: object, info: ValidationInfo) -> object:
    # Not a tagged union, whose errors would put the tag in the setting's name.
    if not isinstance(value, Mapping):
        return value
    if (kind := _PROVIDERS.get(str(value.get("provider")))) is None:
        raise ValueError(f"provider must be one of: {', '.join(_PROVIDERS)}")
    return kind.model_validate(value, context=info.context)


AnyInstance = Annotated[InstanceSettings, BeforeValidator(_by_provider)]


class ApiSettings(Section):
    host: str = "127.0.0.1"
    port: Port = 8400
    metrics_port: Annotated[Port, Field(ge=1)] | None = None
    mcp_origins: Annotated[list[WebOrigin], BeforeValidator(comma_list)] = []


class WorkerSettings(Section):
    max_jobs: Positive = 50
    metrics_host: str = "127.0.0.1"
    metrics_port: Port = 9400
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 10


class LimitSettings(Section):
    job_seconds: Seconds = 14400
    job_steps: Positive = 200
    job_calls: Positive = 10_000
    start_seconds: Seconds = 900
    stop_seconds: Seconds = 60
    question_seconds: Seconds = 3600
    follow_up_seconds: Seconds = 24 * 3600
    keep_seconds: Seconds = 900
    idle_seconds: Seconds = 900
    hold_seconds: Seconds = 86400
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
    review: Literal["off", "auto", "required"] = "auto"
    review_model: Name | None = None
    revisions: Count = 2
    command_seconds: Seconds = 600
    stock_steps: Positive = 25
    helper_seconds: Seconds = 1200
    helper_steps: Positive = 20
    helpers_per_job: Count = 5
    helpers: Positive = 10


class KeySettings(Section):
    # Any of them is accepted, so that an old and a new one can overlap.
    secret: Annotated[list[SecretStr], Field(min_length=1)]
    scopes: Annotated[list[Scope], BeforeValidator(comma_list)] = ["jobs:run"]
    gateway: bool = False
    confirm: ConfirmMode = "never"
    webhook_url: WebhookUrl | None = None
    webhook_secret: WebhookSecret | None = None
    gitea_user: GiteaName | None = None
    gitea_by_email: bool = False

    @field_validator("secret", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        """A variable gives a list as JSON."""
        with suppress(ValidationError):
            if isinstance(given, str):
                return TypeAdapter(list[str]).validate_json(given)
        return given if isinstance(given, list) else [given]

    @field_validator("secret")
    @classmethod
    def _usable(cls, given: list[SecretStr]) -> list[SecretStr]:
        secrets = list(map(header_safe, given))
        if min(map(len, secrets)) < 16:
            raise ValueError("must be at least 16 characters")
        return secrets

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.webhook_url is None) != (self.webhook_secret is None):
            raise ValueError("set both webhook_url and webhook_secret, or neither")
        if self.gitea_user and self.gateway:
            raise ValueError("gitea_user would reach every user's projects; a gateway sets gitea_by_email")
        if self.gitea_by_email and not self.gateway:
            raise ValueError("gitea_by_email is for a gateway key; any other sets gitea_user")
        return self


class Settings(Section):
    redis_url: SecretStr | None = None
    redis_ca_file: LocalPath | None = None
    namespace: Annotated[
        str, matching(r"[A-Za-z0-9._:-]{1,64}", "must be up to 64 letters, digits, '.', '_', ':' or '-'")
    ] = "guestyard"
    data_dir: LocalPath = Field(Path("data"), validate_default=True)
    public_url: str | None = None
    link_secret: Annotated[SecretStr, Field(min_length=16)] | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    api: ApiSettings = ApiSettings()
    worker: WorkerSettings = WorkerSettings()
    limits: LimitSettings = LimitSettings()
    connections: ConnectionSettings = ConnectionSettings()
    retention: RetentionSettings = RetentionSettings()
    confirm: ConfirmSettings = ConfirmSettings()
    tool: ToolSettings = ToolSettings()
    agent: AgentSettings = AgentSettings()
    blobs: BlobSettings = BlobSettings()
    files: FileSettings = FileSettings()
    gitea: GiteaSettings | None = None
    models: dict[Name, ModelSettings] = {}
    instances: Annotated[dict[Name, AnyInstance], Field(min_length=1)] = {"local": SandboxSettings()}
    keys: dict[Name, KeySettings] = {}

    def network_refusal(self, image: str, rule: NetworkRule | None) -> str | None:
        """Why a job cannot have this rule. It may run at any instance with its image, so all must agree."""
        having = (each for each in self.instances.values() if image in each.images)
        return next(filter(None, (each.network_refusal(image, rule) for each in having)), None)

    @field_validator("redis_url")
    @classmethod
    def _redis_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None:
            check_redis_url(url.get_secret_value())
        return url

    @field_validator("redis_ca_file")
    @classmethod
    def _only_with_tls(cls, path: Path | None, info: ValidationInfo) -> Path | None:
        if path and (url := info.data.get("redis_url")) and not uses_tls(url.get_secret_value()):
            raise ValueError("is for TLS, so redis_url must start with rediss:// or rediss+sentinel://")
        return path

    @field_validator("public_url")
    @classmethod
    def _public_url(cls, url: str | None) -> str | None:
        if url is not None:
            check_url(url.strip(), "http", "https")
            if set(url) & set("@?#"):
                raise ValueError("must hold no login, query or fragment, because every link starts with it")
        return url and url.strip().rstrip("/")

    @field_validator("models")
    @classmethod
    def _named_models_exist(
        cls, models: dict[str, ModelSettings], info: ValidationInfo
    ) -> dict[str, ModelSettings]:
        named = {f"{name}.fallback": model.fallback for name, model in models.items()}
        named["agent.review_model"] = info.data.get("agent", AgentSettings()).review_model
        for setting, name in named.items():
            if name and name not in models:
                raise ValueError(f"{setting} names {name}, and there is no [models.{name}]")
        return models

    @field_validator("keys")
    @classmethod
    def _secrets_differ(cls, keys: dict[str, KeySettings]) -> dict[str, KeySettings]:
        seen: dict[SecretStr, str] = {}
        for name, key in keys.items():
            for secret in key.secret:
                if seen.setdefault(secret, name) != name:
                    raise ValueError(f"{seen[secret]} and {name} have the same secret")
        return keys
