"""The tools and the system prompt that fit a job's guest and model."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self

from guestyard.jobs import Job
from guestyard.settings import ModelSettings
from guestyard.settings.fields import OperatingSystem
from guestyard.settings.instances import ImageSettings
from guestyard_worker.agent.basic_tools import AskUser, EditFile, ReadFile, Shell, WindowsShell, WriteFile
from guestyard_worker.agent.screen_tools import SCREEN_TOOLS
from guestyard_worker.agent.tool import Tool


@dataclass(frozen=True)
class _System:
    name: str
    shell: type[Shell]
    launch: str


_SYSTEMS: dict[OperatingSystem, _System] = {
    "linux": _System("Linux", Shell, "a trailing &"),
    "windows": _System("Windows", WindowsShell, "Start-Process"),
}


@cache
def _prompt(name: str) -> str:
    return (files(__package__) / "prompts" / f"{name}.txt").read_text("utf-8").strip()


@dataclass(frozen=True)
class Briefing:
    image: ImageSettings
    tools: dict[str, type[Tool]]
    # There is a desktop, and a model that cannot see it.
    is_blind: bool

    @classmethod
    def of(cls, job: Job, image: ImageSettings, model: ModelSettings | None) -> Self:
        is_blind = image.desktop and model is not None and not model.vision
        tools: list[type[Tool]] = [_SYSTEMS[image.os].shell, ReadFile, WriteFile, EditFile]
        if image.desktop and not is_blind:
            tools += SCREEN_TOOLS
        if model and not job.unattended:
            tools.append(AskUser)
        return cls(image, {tool.name: tool for tool in tools}, is_blind)

    def system_prompt(self) -> str:
        system, parts = _SYSTEMS[self.image.os], [_prompt("system")]
        if self.image.desktop:
            parts.append(_prompt("unseen_desktop" if self.is_blind else "desktop"))
        return "\n\n".join(parts).format(system=system.name, launch=system.launch)
