"""The tools and the opening prompts that fit a job, its guest and its model."""

from dataclasses import dataclass

from guestyard.jobs import Job
from guestyard.settings import AgentSettings, ModelSettings
from guestyard.settings.fields import OperatingSystem
from guestyard.settings.instances import ImageSettings
from guestyard.transcript import Prompt
from guestyard_worker.agent.basic_tools import AskUser, EditFile, ReadFile, Shell, WindowsShell, WriteFile
from guestyard_worker.agent.helpers import Delegate
from guestyard_worker.agent.prompts import prompt_text
from guestyard_worker.agent.screen_tools import SCREEN_TOOLS
from guestyard_worker.agent.tool import Tool
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.saves.commit_tool import Commit, about_files


@dataclass(frozen=True)
class _System:
    name: str
    shell: type[Shell]
    launch: str


_SYSTEMS: dict[OperatingSystem, _System] = {
    "linux": _System("Linux", Shell, "a trailing &"),
    "windows": _System("Windows", WindowsShell, "Start-Process"),
}


@dataclass(frozen=True)
class Briefing:
    job: Job
    image: ImageSettings
    model: ModelSettings | None

    @property
    def is_blind(self) -> bool:
        """There is a desktop, and a model that cannot see it."""
        return self.image.desktop and self.model is not None and not self.model.vision

    def tools(self, settings: AgentSettings) -> dict[str, type[Tool]]:
        tools: list[type[Tool]] = [_SYSTEMS[self.image.os].shell, ReadFile, WriteFile, EditFile]
        if self.image.desktop and not self.is_blind:
            tools += SCREEN_TOOLS
        if self.model:
            tools.append(Commit)
        if self.model and not self.job.unattended:
            tools.append(AskUser)
        if self.model and settings.helpers_per_job:
            tools.append(Delegate)
        return {tool.name: tool for tool in tools if self.job.tools is None or tool.name in self.job.tools}

    def opening(self, images: list[str]) -> list[Prompt]:
        task = Prompt(role="user", text=self.job.task or "", images=images)
        return [Prompt(role="system", text=self._system_prompt()), *self._history(), task]

    def _system_prompt(self) -> str:
        system, names = _SYSTEMS[self.image.os], ["system"]
        if self.image.desktop:
            names.append("unseen_desktop" if self.is_blind else "desktop")
        if self.job.plan:
            names.append("plan")
        facts = {"system": system.name, "launch": system.launch, "guidance": system.shell.readers.guidance()}
        parts = [prompt_text(name).format(**facts) for name in names]
        return "\n\n".join(filter(None, [*parts, about_files(self.job), self.job.instructions]))

    def _history(self) -> list[Prompt]:
        """The newest turns that fit a quarter of the context, from one of the user's on."""
        room, turns = self.model.context_tokens // 4 if self.model else 0, list(self.job.history)
        room -= sum(count_tokens(turn.text) for turn in turns)
        while turns and (room < 0 or turns[0].role != "user"):
            room += count_tokens(turns.pop(0).text)
        return [Prompt(role=turn.role, topic="history", text=turn.text) for turn in turns]
