"""Writes the agent's tools into the API's package, which offers them at /mcp/guest but cannot import them."""

import json
from pathlib import Path

from guestyard_worker.tools.registry import SHELLS, guest_tools

FILE = Path(__file__).parents[1] / "api/guestyard_api/guest_mcp/agent_tools.json"


def definitions() -> str:
    tools = {}
    for system in SHELLS:
        always = guest_tools(system, screen=False)
        tools[system] = [
            tool.definition()["function"] | {"only_reads": tool.risk == "read", "screen": tool not in always}
            for tool in guest_tools(system, screen=True)
        ]
    return json.dumps(tools, indent=2) + "\n"


if __name__ == "__main__":
    FILE.write_text(definitions())
