"""Guestyard's Python client and the types that it returns."""

from guestyard.client.async_client import AsyncClient
from guestyard.client.guest import AsyncGuest, Ran
from guestyard.client.local.packing import SourceLimits
from guestyard.client.local.unpacking import Unpacked
from guestyard.client.sync_client import Client
from guestyard.client.sync_guest import Guest
from guestyard.types.agents import Agent
from guestyard.types.calls import CallResult
from guestyard.types.errors import (
    ApiError,
    CallError,
    GuestFileError,
    GuestFileTooLargeError,
    GuestyardError,
    JobFailedError,
    UnreachableError,
)
from guestyard.types.files import JobFiles, ProjectList
from guestyard.types.guests import PoolStatus
from guestyard.types.jobs import Event, Job, JobPage, Question, Reason, State
from guestyard.types.owners import Forgotten, UsageReport
from guestyard.types.spec import InputFile
from guestyard.types.transcript import Transcript

__all__ = [
    "Agent",
    "ApiError",
    "AsyncClient",
    "AsyncGuest",
    "CallError",
    "CallResult",
    "Client",
    "Event",
    "Forgotten",
    "Guest",
    "GuestFileError",
    "GuestFileTooLargeError",
    "GuestyardError",
    "InputFile",
    "Job",
    "JobFailedError",
    "JobFiles",
    "JobPage",
    "PoolStatus",
    "ProjectList",
    "Question",
    "Ran",
    "Reason",
    "SourceLimits",
    "State",
    "Transcript",
    "Unpacked",
    "UnreachableError",
    "UsageReport",
]
