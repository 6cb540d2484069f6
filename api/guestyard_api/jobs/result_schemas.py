"""Refuses a schema for a result that could not be used, before a job runs for it."""

from pydantic import JsonValue

from guestyard.common.schemas import schema_problem
from guestyard.types.errors import InvalidRequestError
from guestyard_api.web.services import Services


async def check_schema(services: Services, schema: dict[str, JsonValue] | None) -> None:
    if schema is None:
        return
    async with services.schema_checks:
        if problem := await schema_problem(schema):
            raise InvalidRequestError("result_schema", f"this JSON Schema cannot be used: {problem}")
