"""The relay and a guest agent that says what the test tells it to."""

import asyncio
import base64
import json

import pytest

from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.providers.qemu import peers
from guestyard_vmpool.providers.qemu.channel import VmChannel
from guestyard_vmpool.providers.qemu.relay import Relay

CONTENT = {"return": {"buf-b64": base64.b64encode(b"0123456789").decode()}}


class ScriptedAgent:
    """Answers each file-read with the next of `reads`: noise to send first, and a reply or None."""

    def __init__(self):
        self.reads = []
        self.asked = []

    async def serve(self, reader, writer):
        while line := await reader.readline():
            request = json.loads(line.lstrip(b"\xff"))
            self.asked.append(request["execute"])
            noise, reply = (
                self.reads.pop(0) if request["execute"] == "guest-file-read" else (b"", {"return": 1})
            )
            writer.write(noise)
            if reply is not None:
                writer.write(json.dumps(reply | {"id": request["id"]}).encode() + b"\n")
        writer.close()


@pytest.fixture
async def relayed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripted = ScriptedAgent()
    async with await asyncio.start_unix_server(scripted.serve, "agent"):
        agent = await peers.Agent.open(tmp_path / "agent")
        async with await asyncio.start_unix_server(Relay(None, agent).serve, "socket"):
            yield scripted, VmChannel(tmp_path)
        agent.close()


async def test_noise_late_replies_and_endless_lines_are_skipped_and_a_read_is_capped(relayed):
    agent, channel = relayed
    noise = b'\x00\xfe\n{"return": {"buf-b64": ""}, "id": "old"}\n' + b"[" * 5 * 2**20 + b"\n"
    agent.reads = [(noise, CONTENT)]

    assert await channel.read("/file", 4) == b"0123"


@pytest.mark.parametrize(
    "reply", [{"return": []}, {"return": {}}, {"return": {"buf-b64": "a"}}, {"error": "\ud800" * 9000}, {}]
)
async def test_a_senseless_reply_fails_one_call_and_the_file_is_closed(relayed, reply):
    agent, channel = relayed
    agent.reads = [(b"", reply), (b"", CONTENT)]

    with pytest.raises(ChannelError) as caught:
        await channel.read("/file", 4)
    assert len(str(caught.value)) < 300
    assert await channel.read("/file", 4) == b"0123"
    assert agent.asked.count("guest-file-close") == 2


async def test_after_silence_the_agent_is_pinged_before_it_is_asked_anything(relayed, monkeypatch):
    agent, channel = relayed
    agent.reads = [(b"", None), (b"", CONTENT)]

    with monkeypatch.context() as patch:
        patch.setattr(peers, "CALL_SECONDS", 2)
        with pytest.raises(ChannelError, match="no answer"):
            await channel.read("/file", 4)
    before = len(agent.asked)
    assert await channel.read("/file", 4) == b"0123"
    assert agent.asked[before] == "guest-ping"
