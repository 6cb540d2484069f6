"""The RFB client against QEMU's own VNC server, in a machine with no disk."""

import asyncio
import json
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

from guestyard_vmpool.providers.interface import ChannelError
from guestyard_vmpool.screen.reader import ScreenError
from guestyard_vmpool.screen.session import Session
from tests.rig.basics import need, until

pytestmark = pytest.mark.slow


@dataclass
class SocketWire:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    password: str | None

    async def receive(self):
        if data := await self.reader.read(1021):
            return data
        raise ChannelError("The socket is closed.")

    async def send(self, data):
        self.writer.write(data)


@dataclass
class Machine:
    folder: Path

    def session(self, password=None):
        @asynccontextmanager
        async def wire():
            reader, writer = await asyncio.open_unix_connection(self.folder / "vnc")
            try:
                yield SocketWire(reader, writer, password)
            finally:
                writer.close()

        return Session(wire)

    async def ask(self, command, **arguments):
        reader, writer = await asyncio.open_unix_connection(self.folder / "qmp")
        for request in ({"execute": "qmp_capabilities"}, {"execute": command, "arguments": arguments}):
            writer.write(json.dumps(request).encode())
            while "return" not in (reply := json.loads(await reader.readline())):
                assert "error" not in reply, reply
        writer.close()
        return reply["return"]

    async def is_listening(self):
        with suppress(FileNotFoundError, ConnectionError):
            return (await self.ask("query-vnc"))["enabled"]
        return False

    async def own_picture(self):
        await self.ask("screendump", filename=str(self.folder / "dump.ppm"))
        return Image.open(self.folder / "dump.ppm").convert("RGB")


@asynccontextmanager
async def halted_qemu(vnc_options=""):
    # Not tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory() as name:
        options = "-S -nodefaults -display none -nic none -m 32 -device VGA -qmp unix:qmp,server=on,wait=off"
        command = [need("qemu-system-x86_64"), *options.split(), "-vnc", f"unix:vnc{vnc_options}"]
        machine = Machine(Path(name))
        with subprocess.Popen(command, cwd=name) as process:
            try:
                await until(machine.is_listening)
                yield machine
            finally:
                process.kill()


async def test_the_picture_is_qemus_own_before_and_after_the_firmware_changes_the_resolution():
    async with halted_qemu() as machine:
        screen = machine.session()
        halted = await screen.picture()
        assert halted.size == (640, 480)
        assert halted.tobytes() == (await machine.own_picture()).tobytes()

        async def shows_the_firmware():
            picture, own = await screen.picture(), await machine.own_picture()
            return picture.size == (720, 400) and picture.getbbox() and picture.tobytes() == own.tobytes()

        clients = (await machine.ask("query-vnc"))["clients"]
        await machine.ask("cont")
        await until(shows_the_firmware)
        assert len(clients) == len((await machine.ask("query-vnc"))["clients"]) == 1
        await screen.close()


@pytest.mark.parametrize("password", ["k", "Ab3$~x_9", "longer than eight"])
async def test_the_right_password_gets_in_and_a_wrong_one_is_named(password):
    async with halted_qemu(",password=on") as machine:
        await machine.ask("change-vnc-password", password=password)
        screen = machine.session(password)
        assert (await screen.picture()).size == (640, 480)
        await screen.close()

        with pytest.raises(ScreenError, match="refused the login: Authentication failed"):
            await machine.session("wrong").picture()


async def test_a_second_viewer_does_not_throw_the_first_out():
    async with halted_qemu() as machine:
        screens = [machine.session(), machine.session()]
        for screen in screens:
            await screen.picture()

        assert len((await machine.ask("query-vnc"))["clients"]) == 2
        for screen in screens:
            await screen.close()
