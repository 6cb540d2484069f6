"""Guestyard's Python client and the types that it returns."""

from guestyard.client.async_client import AsyncClient
from guestyard.client.local.packing import SourceLimits
from guestyard.client.local.unpacking import Unpacked
from guestyard.client.sync_client import Client
from guestyard.types.agents import Agent
from guestyard.types.errors import ApiError, GuestyardError, UnreachableError
from guestyard.types.files import JobFiles, ProjectList
from guestyard.types.guests import PoolStatus
from guestyard.types.jobs import Event, Job, JobPage, Question, Reason, State
from guestyard.types.spec import InputFile
from guestyard.types.transcript import Transcript

__all__ = [
    "Agent",
    "ApiError",
    "AsyncClient",
    "Client",
    "Event",
    "GuestyardError",
    "InputFile",
    "Job",
    "JobFiles",
    "JobPage",
    "PoolStatus",
    "ProjectList",
    "Question",
    "Reason",
    "SourceLimits",
    "State",
    "Transcript",
    "Unpacked",
    "UnreachableError",
]
