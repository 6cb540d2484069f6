"""Runs the service's roles until a signal comes."""

import asyncio
import os
import resource
import secrets
import shlex
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from pydantic import SecretStr

from guestyard.common.logs import configure_logs
from guestyard.settings import KeySettings, Settings
from guestyard.types.errors import SetupError
from guestyard_cli import settings_file
from guestyard_cli.display.terminal import notice, output, plain
from guestyard_cli.embedded.erasing import erasing_deleted_secrets
from guestyard_cli.embedded.private_redis import private_redis
from guestyard_cli.embedded.stores import open_store
from guestyard_cli.signals import on_signals


def allow_many_sockets() -> None:
    """Each watching client and each call to a model holds one, and the usual soft limit is 1,024 files."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS reports no hard limit, and then refuses that.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@asynccontextmanager
async def _until_signal(settings: Settings) -> AsyncIterator[AsyncExitStack]:
    """What the block puts on the stack keeps running after it, until SIGTERM or Ctrl-C."""
    configure_logs(settings.log_level)
    allow_many_sockets()
    stop = asyncio.Event()
    with on_signals(stop, signal.SIGINT, signal.SIGTERM):
        async with AsyncExitStack() as stack:
            yield stack
            await stop.wait()


def _redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise SetupError("redis_url is not set. Set it, or use `guestyard up`, which starts its own Redis.")
    return settings.redis_url.get_secret_value()


async def run_api(settings: Settings) -> None:
    from guestyard_api.service import serve_api

    async with _until_signal(settings) as stack:
        store = await stack.enter_async_context(open_store(settings, _redis_url(settings)))
        await stack.enter_async_context(serve_api(settings, store))


async def run_worker(settings: Settings, forget_host: bool) -> None:
    from guestyard_worker.service import WorkerService

    async with _until_signal(settings) as stack:
        store = await stack.enter_async_context(open_store(settings, _redis_url(settings)))
        await stack.enter_async_context(WorkerService(settings, store).running(forget_host=forget_host))


def _generated_key(path: Path) -> KeySettings:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            if not file.read().strip():
                file.write(secrets.token_urlsafe(24))
        return KeySettings(secret=[SecretStr(path.read_text())], scopes=["jobs:run", "admin"])
    except (OSError, ValueError) as error:
        raise SetupError(f"data_dir: cannot keep a key in {path}: {error}") from None


def _for_one_process(settings: Settings, key_file: Path) -> Settings:
    changes: dict[str, object] = {}
    if not settings.keys:
        changes["keys"] = {"local": _generated_key(key_file)}
    if "metrics_port" not in settings.worker.model_fields_set:
        changes["worker"] = settings.worker.model_copy(update={"metrics_port": 0})
    return settings.model_copy(update=changes)


def _print_ways_in(url: str, settings: Settings, key_file: Path | None, config: Path | None) -> None:
    """`key_file` has the key if `up` made it. Only a terminal gets a key, since other output goes to logs."""
    signs_in = {"jobs:run", "admin"}.intersection
    name = next(
        (name for name, key in settings.keys.items() if signs_in(key.scopes) and not key.gateway), None
    )
    is_from_init = config is not None and settings_file.is_from_init(config)
    lines = ["Guestyard is up.", f"The console is at {url}"]
    if name and output.file.isatty() and (key_file or is_from_init):
        lines.append(f"Sign in with the key {settings.keys[name].secret[0].get_secret_value()}")
    elif name:
        lines.append(f"Sign in with the key in {key_file or f'the setting keys.{name}.secret'}")
    key = f'"$(cat {shlex.quote(str(key_file))})"' if key_file else "THE_KEY"
    lines += ["To send it jobs from another terminal:", f"  export GUESTYARD_URL={url} GUESTYARD_KEY={key}"]
    output.print(plain("\n".join(lines)))


async def run_all(given: Settings, config: Path | None) -> None:
    from guestyard_api.service import listen, serve_api
    from guestyard_worker.service import WorkerService

    key_file = given.data_dir / "key"
    settings = _for_one_process(given, key_file)
    async with _until_signal(settings) as stack:
        if settings.redis_url:
            redis_url = _redis_url(settings)
        else:
            redis_url = await stack.enter_async_context(
                private_redis(settings.data_dir / "redis", durable=True)
            )
        store = await stack.enter_async_context(open_store(settings, redis_url))
        if not settings.redis_url:
            await stack.enter_async_context(erasing_deleted_secrets(store))
        # Before the worker writes its settings over those of a deployment that has this port.
        listener = stack.enter_context(listen(settings.api))
        # A job's guest stays, for the next start to continue in.
        worker = WorkerService(settings, store).running(destroy=None if settings.redis_url else "spare")
        await stack.enter_async_context(worker)
        url = await stack.enter_async_context(serve_api(settings, store, listener))
        _print_ways_in(url, settings, None if given.keys else key_file, config)
        if not settings.models:
            notice("No model is set, so only scripts can run. Pass --model-url and --model for tasks.")
