"""The tools and the opening prompts that fit a job, its guest and its model."""

from dataclasses import dataclass

from guestyard.settings import AgentSettings, ModelSettings
from guestyard.settings.fields import OperatingSystem
from guestyard.settings.instances import ImageSettings
from guestyard.types.jobs import Job
from guestyard.types.transcript import GUIDED, Entry, Prompt
from guestyard_vmpool.guest import Guest
from guestyard_worker.agent.asking import AskUser
from guestyard_worker.agent.commit import Commit, about_files
from guestyard_worker.agent.guidance.first_look import first_look
from guestyard_worker.agent.helpers import Delegate
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.result import about_result
from guestyard_worker.agent.surroundings import about_checks, look_around, surroundings
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.steps.budget import Budget
from guestyard_worker.tools.registry import SHELLS, guest_tools
from guestyard_worker.tools.tool import Tool

# Each system's name, and how a command starts a windowed program and a server there without waiting.
_SYSTEMS: dict[OperatingSystem, dict[str, str]] = {
    "linux": {"system": "Linux", "launch": "a trailing &", "background": "./server >/tmp/server.log 2>&1 &"},
    "windows": {
        "system": "Windows",
        "launch": "Start-Process",
        "background": "Start-Process PROGRAM -ArgumentList ARGUMENTS -WindowStyle Hidden",
    },
}


@dataclass(frozen=True)
class Briefing:
    job: Job
    image: ImageSettings
    model: ModelSettings
    is_guided: bool = False

    @property
    def is_blind(self) -> bool:
        """There is a desktop, and a model that cannot see it."""
        return self.image.desktop and not self.model.vision

    def tools(self, settings: AgentSettings) -> list[type[Tool]]:
        tools = guest_tools(self.image.os, screen=self.image.desktop and self.model.vision)
        tools.append(Commit)
        if not self.job.unattended:
            tools.append(AskUser)
        if settings.helpers_per_job and not self.is_guided:
            tools.append(Delegate)
        return tools

    async def opening(self, guest: Guest, budget: Budget, images: list[str]) -> list[Entry]:
        size, overview = self.model.context_tokens, await look_around(guest, budget, closely=self.is_guided)
        more = [about_files(self.job), about_checks(self.job.checks, guest.masks, size)]
        return [
            Prompt(role="system", text=self._system_prompt(), mark=GUIDED if self.is_guided else None),
            *self._history(),
            *surroundings(guest, overview, budget, size, more),
            Prompt(role="user", text=self.job.task or "", images=images),
            *(first_look(self.job, overview.entries) if overview and self.is_guided else []),
        ]

    def _system_prompt(self) -> str:
        """It names no place for scratch work, since a small model would put its results there too."""
        names = ["system"]
        if self.image.desktop:
            names.append("unseen_desktop" if self.is_blind else "desktop")
        if self.job.plan:
            names.append("plan")
        facts = _SYSTEMS[self.image.os] | {"guidance": SHELLS[self.image.os].readers.guidance()}
        parts = [prompt_text(name).format(**facts) for name in names]
        return "\n\n".join(filter(None, [*parts, self.job.instructions, about_result(self.job)]))

    def _history(self) -> list[Prompt]:
        """The newest messages that fit a quarter of the context, from one of the user's on."""
        room, messages = self.model.context_tokens // 4, list(self.job.history)
        room -= sum(count_tokens(message.text) for message in messages)
        while messages and (room < 0 or messages[0].role != "user"):
            room += count_tokens(messages.pop(0).text)
        return [Prompt(role=message.role, topic="history", text=message.text) for message in messages]
