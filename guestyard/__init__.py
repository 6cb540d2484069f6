"""Guestyard's Python client and the types that it returns."""

from guestyard.agents import Agent
from guestyard.client import AsyncClient
from guestyard.errors import ApiError, GuestyardError, UnreachableError
from guestyard.files import JobFiles, ProjectList
from guestyard.guests import PoolStatus
from guestyard.jobs import Event, InputFile, Job, JobPage, Question, Reason, State
from guestyard.local.packing import SourceLimits
from guestyard.local.unpacking import Unpacked
from guestyard.sync_client import Client
from guestyard.transcript import Transcript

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
