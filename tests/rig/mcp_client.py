"""The official MCP client, behind a stand-in for a load balancer."""

import itertools
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client

from tests.rig.deployment import secret


class Person:
    """Fills in forms with the given results, in turn. Text accepts with that text."""

    def __init__(self, *results):
        self.results, self.forms = list(results), []

    async def __call__(self, _context, form):
        self.forms.append(form)
        result = self.results.pop(0)
        if isinstance(result, str):
            return types.ElicitResult(action="accept", content={"text": result})
        return types.ElicitResult(**result)


class McpUser:
    def __init__(self, client, ports):
        self.client, self.ports, self.progress = client, ports, []

    async def call(self, **arguments):
        async def note(progress, _total, message):
            self.progress.append((progress, message))

        self.result = await self.client.call_tool("vm_agent", arguments, progress_callback=note)
        (content,) = self.result.content
        return content.text

    async def use(self, tool, /, **arguments):
        """The text of any tool's result."""
        self.result = await self.client.call_tool(tool, arguments)
        return self.result.content[0].text


@asynccontextmanager
async def connect(*urls, key="alice", query="", person=None, mode="auto", headers=None):
    """Each request goes to the next of the replicas at `urls`."""
    turns, ports = itertools.cycle(urls), []

    async def balance(request):
        ports.append(httpx2.URL(next(turns)).port)
        request.url = request.url.copy_with(port=ports[-1])

    headers = {"Authorization": f"Bearer {secret(key)}"} | (headers or {})
    hooks = {"request": [balance]}
    async with httpx2.AsyncClient(headers=headers, event_hooks=hooks, timeout=90, verify=False) as http:
        transport = streamable_http_client(f"{urls[0]}/mcp{query}", http_client=http)
        async with Client(transport, elicitation_callback=person, mode=mode) as client:
            yield McpUser(client, ports)
