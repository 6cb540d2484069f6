"""Where saved agents are kept."""

import json

from guestyard.store.backend import Backend, Reply
from guestyard.store.needs import needs_of_agent
from guestyard.types.agents import Agent, AgentDefinition
from guestyard.types.errors import NotFoundError

MAX_AGENTS_PER_AUTHOR = 100


class AgentNotFoundError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("No saved agent has this name.")


class AgentStore:
    """`is_admin` lets a writer change another author's agent. The author stays."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def save(self, name: str, definition: AgentDefinition, writer: str, *, is_admin: bool) -> Agent:
        lends = f"{definition.project or ''}/" if definition.run_as_author else None
        reply = await self._run(
            "save",
            name=name,
            writer=writer,
            is_admin=is_admin,
            definition=definition.model_dump_json(),
            needs=needs_of_agent(definition),
            lends=lends,
            most=MAX_AGENTS_PER_AUTHOR,
        )
        return _agent(reply["agent"])

    async def get(self, name: str) -> Agent:
        return (await self.with_needs(name))[0]

    async def with_needs(self, name: str) -> tuple[Agent, str]:
        """Also what a version must know to run it."""
        if found := await self._run("get", name=name):
            return _agent(found["agent"]), found["agent"].get("needs", "")
        raise AgentNotFoundError

    async def all(self, author: str | None) -> list[Agent]:
        """One author's, or everyone's, by name."""
        found = (await self._run("list", author=author))["agents"]
        return sorted(map(_agent, found), key=lambda agent: agent.name)

    async def delete(self, name: str, writer: str, *, is_admin: bool, keep_name: bool) -> None:
        """With `keep_name`, no other author can take the name until an admin deletes it."""
        if not await self._run("delete", name=name, writer=writer, is_admin=is_admin, keep_name=keep_name):
            raise AgentNotFoundError

    async def _run(self, action: str, **arguments: object) -> Reply:
        return await self._backend.run("agent", action=action, **arguments)


def _agent(record: dict[str, str]) -> Agent:
    return Agent(
        **json.loads(record["definition"]),
        name=record["name"],
        author=record["author"],
        version=int(record["version"]),
        updated_at=int(record["updated_at"]) / 1000,
    )
