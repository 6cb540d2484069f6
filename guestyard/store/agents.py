"""Where saved agents are kept."""

import json
from dataclasses import dataclass, field

from guestyard.store.backend import Backend, Reply
from guestyard.store.needs import needs_of_agent
from guestyard.types.agents import Agent, AgentDefinition
from guestyard.types.errors import NotFoundError

MAX_AGENTS_PER_AUTHOR = 100


class AgentNotFoundError(NotFoundError):
    def __init__(self) -> None:
        super().__init__("No saved agent has this name.")


@dataclass(frozen=True)
class StoredAgent:
    agent: Agent
    # What a version must know to run it.
    needs: str
    secrets: dict[str, str] = field(repr=False)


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
            definition=definition.model_dump_json(exclude={"secret_names"}),
            needs=needs_of_agent(definition),
            lends=lends,
            most=MAX_AGENTS_PER_AUTHOR,
            secrets=None if definition.secrets is None else json.dumps(definition.secrets, sort_keys=True),
        )
        return _agent(reply["agent"])

    async def get(self, name: str) -> Agent:
        return (await self.stored(name)).agent

    async def stored(self, name: str) -> StoredAgent:
        if found := await self._run("get", name=name):
            record = found["agent"]
            return StoredAgent(_agent(record), record.get("needs", ""), _secrets(record))
        raise AgentNotFoundError

    async def all(self, author: str | None) -> list[Agent]:
        """One author's, or everyone's, by name."""
        found = (await self._run("list", author=author))["agents"]
        return sorted(map(_agent, found), key=lambda agent: agent.name)

    async def delete(self, name: str, writer: str, *, is_admin: bool, keep_name: bool) -> None:
        """With `keep_name`, no other author can take the name until an admin deletes it."""
        if not await self._run("delete", name=name, writer=writer, is_admin=is_admin, keep_name=keep_name):
            raise AgentNotFoundError

    async def disown(self, name: str, author: str) -> None:
        """If the name is reserved for this author, keep it reserved for nobody."""
        await self._run("disown", name=name, author=author)

    async def _run(self, action: str, **arguments: object) -> Reply:
        return await self._backend.run("agent", action=action, **arguments)


def _secrets(record: dict[str, str]) -> dict[str, str]:
    return dict(json.loads(record.get("secrets", "{}")))


def _agent(record: dict[str, str]) -> Agent:
    return Agent(
        **json.loads(record["definition"]),
        secret_names=sorted(_secrets(record)),
        name=record["name"],
        author=record["author"],
        version=int(record["version"]),
        updated_at=int(record["updated_at"]) / 1000,
    )
