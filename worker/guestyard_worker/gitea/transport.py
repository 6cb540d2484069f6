"""Git between a repository on this worker and Gitea. Cancelling a call kills its processes."""

import asyncio
import base64
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from guestyard.common.http import LOOPBACK_HOSTS
from guestyard.saves.exports import BRANCH
from guestyard.saves.git import Git
from guestyard.settings.gitea import GiteaSettings
from guestyard_worker.gitea.api import GiteaError
from guestyard_worker.gitea.remote import Remote

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


def _environment(settings: GiteaSettings) -> dict[str, str]:
    # In the environment, because every user of this machine can read a command line.
    login = base64.b64encode(f"guestyard:{settings.token.get_secret_value()}".encode()).decode()
    config = {
        "http.extraHeader": f"Authorization: Basic {login}",
        "http.followRedirects": "false",
        # This also ends a git whose worker was killed.
        "http.lowSpeedLimit": "1",
        "http.lowSpeedTime": "120",
        "fetch.fsckObjects": "true",
    }
    if authorities := settings.ca_file or os.environ.get("SSL_CERT_FILE"):
        config["http.sslCAInfo"] = str(authorities)
    variables = {name.lower(): value for name, value in os.environ.items() if name.lower() in _PROXIES}
    direct = [variables.get("no_proxy", ""), *(host.strip("[]") for host in LOOPBACK_HOSTS)]
    variables |= {"no_proxy": ",".join(filter(None, direct)), "GIT_CONFIG_COUNT": str(len(config))}
    for number, (name, value) in enumerate(config.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


class Transport:
    def __init__(self, git: Git, remote: Remote) -> None:
        self._git = git
        self._remote = remote

    async def push(self, commit: str, ref: str) -> bool:
        """Never by force. False if Gitea keeps the branch as it is."""
        output = await self.run(
            "push", "--porcelain", self._remote.git_url, f"{commit}:{ref}", unless="\n!\t"
        )
        return "\n!\t" not in output

    async def main(self) -> str | None:
        """The commit at the tip of Gitea's main branch, if it has one."""
        return (await self.run("ls-remote", self._remote.git_url, BRANCH))[:40] or None

    async def fetch_main(self) -> str | None:
        """Like `main`, and brings that commit here."""
        if not await self.main():
            return None
        await self.run("fetch", "--quiet", "--no-tags", self._remote.git_url, BRANCH)
        return await self.run("rev-parse", "FETCH_HEAD")

    async def includes(self, commit: str, earlier: str) -> bool:
        return not await self.run("rev-list", "--max-count=1", f"{commit}..{earlier}")

    async def run(self, *arguments: str, unless: str | None = None) -> str:
        """Its output. A failure raises, `unless` that text is in the output."""
        async with self.start(*arguments) as process:
            output, complaint = (each.decode(errors="replace") for each in await process.communicate())
        if process.returncode and not (unless and unless in output):
            why = self._remote.api.quote(complaint[-1000:] or output[-1000:])
            raise GiteaError(f"git {arguments[0]} failed: {why}.")
        return output.strip()

    @asynccontextmanager
    async def start(self, *arguments: str) -> AsyncIterator[Process]:
        process = await asyncio.create_subprocess_exec(
            *self._git.command(*arguments),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            env=self._git.environment | _environment(self._remote.api.settings),
            cwd=self._git.folder,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.communicate()
