"""Guestyard's Python client and the types that it returns."""

from guestyard.agents import Agent
from guestyard.client import AsyncClient
from guestyard.errors import ApiError, GuestyardError, UnreachableError
from guestyard.files import JobFiles
from guestyard.guests import PoolStatus
from guestyard.jobs import Event, InputFile, Job, JobPage, Question, Reason, State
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
    "Question",
    "Reason",
    "State",
    "Transcript",
    "UnreachableError",
]
