"""What a kind of job is, and what it is given."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from guestyard.blobs import Blobs
from guestyard.settings import AgentSettings
from guestyard.settings.files import FileSettings
from guestyard.store import Store
from guestyard.store.lines import LineSlots
from guestyard.types.jobs import Job, Outcome, Question
from guestyard.types.spec import JobSpec
from guestyard_vmpool.guest import Guest
from guestyard_worker.model.client import ModelClients
from guestyard_worker.saves.project_folder import ProjectFolder
from guestyard_worker.steps.budget import Budget
from guestyard_worker.steps.checks import Checks
from guestyard_worker.steps.journal import Journal
from guestyard_worker.steps.presence import Presence
from guestyard_worker.steps.screenshots import Screenshots
from guestyard_worker.steps.setup import Setup
from guestyard_worker.steps.toolbox import Toolbox
from guestyard_worker.tools.registry import guest_tools
from guestyard_worker.tools.tool import Tool


@dataclass(frozen=True)
class Services:
    """What a worker shares among its jobs."""

    settings: AgentSettings
    store: Store
    blobs: Blobs
    models: ModelClients
    files: FileSettings
    connections: LineSlots


@dataclass(frozen=True)
class Work:
    """One attempt at a running job. Its files are in its guest, and are saved when the attempt ends."""

    journal: Journal
    guest: Guest
    screenshots: Screenshots
    folder: ProjectFolder
    services: Services
    presence: Presence

    @property
    def job(self) -> Job:
        return self.journal.attempt.job

    @property
    def spec(self) -> JobSpec:
        return self.journal.attempt.spec

    def toolbox(
        self, tools: Iterable[type[Tool]] | None = None, *, ends_with_report: bool = False
    ) -> Toolbox:
        """With these tools, or else all of the guest's, less those that the job may not use."""
        image, spec = self.guest.image, self.spec
        offered = guest_tools(image.os, screen=image.desktop) if tools is None else tools
        return Toolbox(
            guest=self.guest,
            budget=Budget(self.journal, spec.limits.seconds, spec.limits.steps, ends_with_report),
            screenshots=self.screenshots,
            command_seconds=self.services.settings.command_seconds,
            tools={tool.name: tool for tool in offered if spec.tools is None or tool.name in spec.tools},
        )

    def setup(self) -> Setup:
        limits = self.spec.limits
        return Setup(self.guest, self.folder, Budget(self.journal, limits.seconds, limits.steps, False))

    def checks(self) -> Checks:
        return Checks(self.guest, self.journal, self.services.settings.command_seconds)


class Kind(Protocol):
    async def __call__(self, work: Work, /) -> Outcome | Question:
        """Go on from the transcript until the job ends or must wait. A worker may die at any `await`."""
