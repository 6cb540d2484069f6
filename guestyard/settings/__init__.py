"""Every setting, with its default. `guestyard.settings.loading` loads them."""

import re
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

PROVIDERS: dict[str, type[InstanceSettings]] = {
    "sandbox": SandboxSettings,
    "qemu": QemuSettings,
    "proxmox": ProxmoxSettings,
}


def _by_provider(value: object, info: ValidationInfo) -> object:
    # Not a tagged union, whose errors would put the tag in the setting's name.
    if not isinstance(value, Mapping):
        return value
    if (kind := PROVIDERS.get(str(value.get("provider")))) is None:
        raise ValueError(f"provider must be one of: {', '.join(PROVIDERS)}")
    return kind.model_validate(value, context=info.context)


AnyInstance = Annotated[InstanceSettings, BeforeValidator(_by_provider)]


class ApiSettings(Section):
    """The API process, which also serves the console."""

    host: str = "127.0.0.1"
    """The address to listen on. The API speaks plain HTTP, so put a TLS proxy in front of any address but
    loopback."""
    port: Port = 8400
    """The port to listen on."""
    metrics_port: Annotated[Port, Field(ge=1)] | None = None
    """Serve `/metrics` on this port of `api.host` instead of on `api.port`. See
    docs/reference/operations.md."""
    mcp_origins: Annotated[list[WebOrigin], BeforeValidator(comma_list)] = []
    """More origins from which a browser may call `/mcp` and `/mcp/guest`. `public_url` and loopback are
    always allowed. See docs/reference/mcp.md."""


class WorkerSettings(Section):
    """Each worker process."""

    max_jobs: Positive = 50
    """How many jobs one worker runs at once."""
    metrics_host: str = "127.0.0.1"
    """The address on which a worker serves its health check and metrics. See docs/reference/operations.md."""
    metrics_port: Port = 9400
    """The port for those. 0 turns them off, and `guestyard up` leaves them off unless this is set."""
    lease_seconds: Annotated[Seconds, Field(ge=1)] = 10
    """How long a worker may be silent before another worker takes over its jobs."""


class LimitSettings(Section):
    """Limits on each job, on the queue and on the number of guests."""

    job_seconds: Seconds = 14400
    """The longest time that a job may spend in the state `running`. A job may ask for less."""
    job_steps: Positive = 200
    """The most steps that a job may take. A job may ask for fewer."""
    job_calls: Positive = 10_000
    """The most calls, such as commands and file transfers, that clients may make in one job's guest."""
    start_seconds: Seconds = 900
    """How long a worker may take to get a guest ready, counted from when it begins. This is also the longest
    that a job waits for a worker that is able to run it."""
    stop_seconds: Seconds = 60
    """How long a worker may take to confirm that a guest is off."""
    question_seconds: Seconds = 3600
    """How long the agent waits for the answer to a question."""
    follow_up_seconds: Seconds = 24 * 3600
    """How long a failing webhook or Gitea release is retried."""
    keep_seconds: Seconds = 900
    """How long a kept job lasts while nobody uses it. See docs/reference/keeping.md."""
    idle_seconds: Seconds = 900
    """How long a manual job lasts while nobody uses it."""
    hold_seconds: Seconds = 86400
    """How long a held job waits for an admin to release it."""
    queued_per_owner: Positive = 1000
    """The most jobs that one owner may have in the states `confirming` and `queued`."""
    queued: Positive = 100_000
    """The most jobs that all owners together may have in the states `confirming` and `queued`."""
    guests: Count | None = None
    """The most guests in the whole deployment. Default: no limit."""
    guests_per_owner: Positive | None = None
    """The most guests that one owner may have at once. Default: no limit."""


class RetentionSettings(Section):
    """How much of a job's record is kept, and for how long."""

    job_seconds: Seconds = 7 * 24 * 3600
    """How long a finished job is kept."""
    output_bytes: Positive = 2 * 2**20
    """How much live output (`output` events) is kept for one job. The oldest is dropped first."""


class ConfirmSettings(Section):
    """Jobs that ask for confirmation before they get a guest. See docs/reference/http.md."""

    pickup_seconds: Seconds = 20
    """How long an `if_watched` job waits for a client to pick up its confirmation. Then it runs."""
    answer_seconds: Seconds = 900
    """How long a person has to answer a confirmation that is `required`, or that a client has picked up."""


class ToolSettings(Section):
    """The tool that a chat model calls to start a job. See docs/reference/chat-tool.md."""

    wait_seconds: Seconds = 7000
    """How long one call of the tool waits for its job. This limits the call, and not the job."""
    abandon_seconds: Seconds = 60
    """How long a job goes on after its caller has gone away."""


class AgentSettings(Section):
    """The agent that carries out tasks. See docs/reference/agent.md."""

    review: Literal["off", "auto", "required"] = "auto"
    """Which reports a model reviews before the job ends. See docs/reference/agent.md."""
    review_model: Name | None = None
    """The model that reviews reports, by its name under `models`. Default: the job's own model."""
    revisions: Count = 2
    """How many times work that fails a check or a review goes back to the agent."""
    command_seconds: Seconds = 600
    """The timeout of a command for which the agent gives none."""
    stock_steps: Positive = 25
    """After this many steps, and at each multiple, the agent is asked to take stock of its progress."""
    helper_seconds: Seconds = 1200
    """The time limit of one helper, which is a second agent that is given part of a task."""
    helper_steps: Positive = 20
    """The step limit of one helper."""
    helpers_per_job: Count = 5
    """The most helpers that one job may start. 0 takes the `delegate` tool away."""
    helpers: Positive = 10
    """The most helpers that run at once in the whole deployment."""


class KeySettings(Section):
    """An API key. Clients send its secret as a bearer token."""

    secret: Annotated[list[SecretStr], Field(min_length=1)]
    """The key itself: at least 16 characters of printable ASCII. Give a list to let an old and a new secret
    work at the same time. See docs/reference/operations.md."""
    scopes: Annotated[list[Scope], BeforeValidator(comma_list)] = ["jobs:run"]
    """What the key may do. `jobs:run` runs jobs, and `admin` also reaches every owner's jobs. `agents:write`
    saves agents, and `agents:run:NAME` runs the saved agent of that name."""
    gateway: bool = False
    """Whether the key acts for many users, as a chat server does. It then names a user in each request. See
    docs/reference/http.md."""
    confirm: ConfirmMode = "never"
    """The least confirmation that this key's jobs get, whatever a request asks for. See
    docs/reference/http.md."""
    webhook_url: WebhookUrl | None = None
    """The URL to call when one of this key's jobs asks a question or ends. See docs/reference/webhooks.md."""
    webhook_secret: WebhookSecret | None = None
    """The secret that signs those calls. Set it together with `webhook_url`."""
    gitea_user: GiteaName | None = None
    """The Gitea user who can open the repositories of this key's projects. See docs/reference/gitea.md."""
    gitea_by_email: bool = False
    """For a gateway key: let each user open their repositories through the Gitea account that has their email
    address."""

    @field_validator("secret", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        """A variable gives a list as JSON."""
        if isinstance(given, str):
            with suppress(ValidationError):
                return TypeAdapter(list[str]).validate_json(given)
            # Taken as one secret, it would shut out the callers of both.
            if re.fullmatch(r"\[.{16,},.{16,}\]", given.strip()):
                raise ValueError('looks like a list, but is not JSON; write it as ["NEW", "OLD"]')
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
    """These go at the top of the file, before any table."""

    redis_url: SecretStr | None = None
    """The address of one Redis server or of Sentinel, with or without TLS. `guestyard api` and `guestyard
    worker` need it. Without it, `guestyard up` starts a Redis of its own. See docs/reference/redis.md."""
    redis_ca_file: LocalPath | None = None
    """Certificate authorities to trust for Redis over TLS, in addition to the system's."""
    namespace: Annotated[
        str, matching(r"[A-Za-z0-9._:-]{1,64}", "must be up to 64 letters, digits, '.', '_', ':' or '-'")
    ] = "guestyard"
    """The prefix of this deployment's keys in Redis."""
    data_dir: LocalPath = Field(Path("data"), validate_default=True)
    """The folder for local guests and images, for blobs, for temporary files while a job is saved, and for
    what `guestyard up` keeps."""
    public_url: str | None = None
    """The address at which people reach the API. Links start with it. Default: the address that the caller
    used."""
    link_secret: Annotated[SecretStr, Field(min_length=16)] | None = None
    """The secret that signs links. It has at least 16 characters, and must be the same for every API process
    and worker. Default: a random one, kept in Redis."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe kind of message that is logged."""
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
