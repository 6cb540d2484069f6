"""Structured logs: one JSON object a line on standard error."""

import logging
import sys
from contextvars import ContextVar

import structlog
from structlog.typing import EventDict, Processor

from guestyard.types.masks import Masks

# For the task that works on a job, because an error can quote its guest.
MASKS: ContextVar[Masks] = ContextVar("masks")


def _masked(_logger: object, _method: str, record: EventDict) -> EventDict:
    masks = MASKS.get(None)
    return masks.hide(record) if masks else record


def configure_logs(level: str) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _masked,
    ]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared, processor=structlog.processors.JSONRenderer()
        )
    )
    number = logging.getLevelNamesMapping()[level.upper()]
    # Below WARNING, libraries log requests whole, with their secrets. Our own records have their own logger.
    logging.basicConfig(handlers=[handler], level=max(number, logging.WARNING), force=True)
    ours = logging.getLogger("guestyard")
    ours.setLevel(number)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: ours,
        wrapper_class=structlog.make_filtering_bound_logger(number),
    )
