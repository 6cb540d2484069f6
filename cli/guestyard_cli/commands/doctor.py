"""Gathers every check of a set-up, each under the name of the setting that it is about."""

import shutil
from collections.abc import AsyncIterator
from contextlib import aclosing

from guestyard.settings import Settings
from guestyard.store import Store
from guestyard.store.agreement import rules_in_force
from guestyard.types.errors import GuestyardError, SetupError
from guestyard.types.findings import Finding
from guestyard_cli.embedded.private_redis import find_server
from guestyard_cli.embedded.stores import TooFewRightsError, inspected, throwaway_store
from guestyard_vmpool.pool.pool import Pool
from guestyard_vmpool.pool.trial import FileTrial, alone, try_guest
from guestyard_worker.agent.diagnosis import diagnose_model
from guestyard_worker.gitea.diagnosis import diagnose_gitea

Findings = AsyncIterator[tuple[str, Finding]]


async def _agreement(store: Store) -> list[Finding]:
    if not (found := await rules_in_force(store.backend)):
        return []
    rules, others = found
    differing = ", ".join(store.backend.rules.differences(rules))
    detail = f"These differ from those in force in: {differing}." if differing else "These are in force."
    if not others:
        return [Finding("settings", detail)]
    fix = "Finish the rolling change or the roll-back. Each such process has logged settings_not_in_force."
    return [
        Finding("settings", f"{detail} Processes with other settings than those in force: {others}.", fix)
    ]


async def _redis(settings: Settings) -> list[Finding]:
    if settings.redis_url is None:
        fix = None if find_server() else "Run `apt-get install redis-server`, or set redis_url."
        return [Finding("server", "redis_url is not set, so `guestyard up` starts its own.", fix=fix)]
    try:
        async with inspected(settings, settings.redis_url.get_secret_value()) as (redis, findings):
            return findings + await _agreement(Store(redis, settings))
    except TooFewRightsError as error:
        return [error.finding]
    except SetupError as error:
        return [Finding("server", str(error), fix="Start Redis 7 or later there, or correct redis_url.")]


def _git() -> Finding:
    if shutil.which("git"):
        return Finding("git", "It is installed, so a worker here can keep jobs' files.")
    return Finding("git", "A worker here could keep no job's files.", fix="Run `apt-get install git`.")


async def _instances(settings: Settings) -> Findings:
    # Apart from the deployment, so that a check changes none of its rules.
    async with throwaway_store(settings) as store:
        for name, provider in Pool(settings, store).providers.items():
            try:
                findings = await provider.diagnose()
            except GuestyardError as error:
                findings = [Finding("instance", str(error), fix="Mend that, and try again.")]
            finally:
                await provider.close()
            for finding in findings:
                yield f"instances.{name}", finding


async def _live(settings: Settings, files: FileTrial) -> Findings:
    for name, instance in settings.instances.items():
        for image in instance.images:
            single = alone(settings, name, image)
            async with (
                throwaway_store(single) as store,
                aclosing(try_guest(single, store, files)) as findings,
            ):
                async for finding in findings:
                    yield f"instances.{name}.images.{image}", finding


async def examine(settings: Settings, live: FileTrial | None) -> Findings:
    """With `live`, a guest of each image is tried too."""
    for finding in await _redis(settings):
        yield "redis", finding
    yield "files", _git()
    for name, model in settings.models.items():
        for finding in await diagnose_model(model):
            yield f"models.{name}", finding
    if not settings.models:
        yield "models", Finding("model", "None is set, so only scripts can run.")
    if settings.gitea:
        async for finding in diagnose_gitea(settings.gitea, settings.keys):
            yield "gitea", finding
    for checks in [_instances(settings), *([_live(settings, live)] if live else [])]:
        async for subject, finding in checks:
            yield subject, finding
