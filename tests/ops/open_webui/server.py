"""A real Open WebUI that reaches only loopback, with a scripted chat model."""

import os
from pathlib import Path

import httpx

from tests.rig.basics import ROOT, free_port
from tests.rig.chat import session_id
from tests.rig.deployment import Process
from tests.rig.model_server import ModelServer, call, say

TOOL_FILE = ROOT / "ops/open_webui_tool.py"
EVERYONE = [{"principal_type": "user", "principal_id": "*", "permission": "read"}]
_OFF = [
    "ANONYMIZED_TELEMETRY",
    "ENABLE_OLLAMA_API",
    "ENABLE_VERSION_UPDATE_CHECK",
    "ENABLE_COMMUNITY_SHARING",
    "ENABLE_EVALUATION_ARENA_MODELS",
    *(
        f"ENABLE_{what}_GENERATION"
        for what in ("TITLE", "TAGS", "FOLLOW_UP", "AUTOCOMPLETE", "RETRIEVAL_QUERY")
    ),
]


class ChatModel(ModelServer):
    """Hands the user's last line to the tool, as an answer if the agent has asked, and repeats the result."""

    def __init__(self):
        super().__init__()
        self.pages["/v1/models"] = {"data": [{"id": "scripted", "object": "model"}]}

    def reply_to(self, request):
        self.requests.append(request)
        results = [_text(message) for message in request["messages"] if message["role"] == "tool"]
        if request["messages"][-1]["role"] == "tool":
            return say(f"The tool said: {results[-1]}")
        names = [name for name in self.offered(request) if name.endswith("vm_agent")]
        if not names:
            return say("I have no such tool.")
        words = _text(request["messages"][-1]).strip().splitlines()[-1]
        if results:
            return call(names[0], session_id=session_id(results[-1].replace('\\"', '"')), answer=words)
        return call(names[0], task=words, os="ubuntu")

    @staticmethod
    def offered(request):
        return {tool["function"]["name"]: tool["function"] for tool in request.get("tools", [])}


def _text(message):
    content = message["content"]
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


class OpenWebUI:
    def __init__(self, folder):
        self.model, self.token = ChatModel(), None
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        environment = dict.fromkeys(_OFF, "false") | {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "DATA_DIR": str(folder),
            "WEBUI_SECRET_KEY": "only-for-this-test-0123456789abcdef",
            "OFFLINE_MODE": "true",
            "OPENAI_API_BASE_URL": self.model.url,
            "RAG_EMBEDDING_ENGINE": "openai",
            "RAG_OPENAI_API_BASE_URL": self.model.url,
            "BYPASS_EMBEDDING_AND_RETRIEVAL": "true",
            "BYPASS_MODEL_ACCESS_CONTROL": "true",
            "ENABLE_FORWARD_USER_INFO_HEADERS": "true",
        }
        program = Path(os.environ["OPEN_WEBUI"]).resolve() / "bin/open-webui"
        command = [program, "serve", "--host", "127.0.0.1", "--port", str(port)]
        self.process = Process(command, folder / "open-webui.log", env=environment, cwd=folder)

    def is_up(self):
        assert self.process.popen.poll() is None, self.process.log.read_text()
        try:
            return httpx.get(f"{self.url}/health", verify=False).is_success
        except httpx.TransportError:
            return False

    async def post(self, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        async with httpx.AsyncClient(headers=headers, timeout=60, verify=False) as http:
            response = await http.post(f"{self.url}/api/v1{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    async def set_up(self):
        """As an admin, who pastes the Tool file in for everyone. Gives the token of an ordinary user."""
        login = {"password": "only-for-this-test"}
        self.token = (await self.post("/auths/signup", name="Admin", email="admin@example.org", **login))[
            "token"
        ]
        await self.post(
            "/tools/create",
            id="guestyard",
            name="Guestyard",
            content=TOOL_FILE.read_text(),
            meta={"description": "Guestyard"},
            access_grants=EVERYONE,
        )
        return (await self.post("/auths/add", name="User", email="user@example.org", role="user", **login))[
            "token"
        ]

    async def connect(self, url, key):
        """All three ways. Gives the id by which a chat picks each."""
        await self.post("/tools/id/guestyard/valves/update", url=url, key=key)
        shared = {"auth_type": "bearer", "key": key, "config": {"enable": True, "access_grants": EVERYONE}}
        servers = [
            {
                "type": "openapi",
                "url": url,
                "path": "tools/openapi.json",
                "info": {"id": "plain", "name": "Plain"},
            },
            {"type": "mcp", "url": f"{url}/mcp?wait=7000", "path": "", "info": {"id": "yard", "name": "MCP"}},
        ]
        await self.post("/configs/tool_servers", TOOL_SERVER_CONNECTIONS=[shared | each for each in servers])
        return {"file": "guestyard", "plain": "server:plain", "mcp": "server:mcp:yard"}

    def close(self):
        self.process.kill()
        self.model.close()
