"""The opening of an RFB 3.8 session (RFC 6143, sections 7.1 to 7.3)."""

import re

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes

from guestyard_vmpool.providers.interface import ScreenWire
from guestyard_vmpool.screen.reader import Reader, ScreenError

VERSION = b"RFB 003.008\n"
NO_PASSWORD, _PASSWORD = 1, 2
# An exclusive client would throw out a person who is watching the console.
SHARED = b"\x01"


async def shake_hands(wire: ScreenWire, reader: Reader) -> tuple[int, int]:
    """Returns the screen's width and height."""
    await log_in(wire, reader)
    await wire.send(SHARED)
    width, height = await reader.unpack(">HH16x")
    await reader.counted()
    return width, height


async def log_in(wire: ScreenWire, reader: Reader) -> None:
    greeting = await reader.take(len(VERSION))
    if not re.fullmatch(rb"RFB \d{3}\.\d{3}\n", greeting) or greeting < VERSION:
        raise ScreenError(f"The VNC server does not speak RFB 3.8. It began with {greeting!r}.")
    await wire.send(VERSION)
    offered = await reader.take(*await reader.unpack("B"))
    if not offered:
        raise ScreenError(f"The VNC server refused the connection: {await _reason(reader)}")
    if NO_PASSWORD in offered:
        await wire.send(bytes([NO_PASSWORD]))
    elif _PASSWORD not in offered:
        raise ScreenError(f"The VNC server offers only security types {list(offered[:8])}, and not 1 or 2.")
    elif wire.password is None:
        raise ScreenError("The VNC server wants a password, and the provider gave none.")
    else:
        await wire.send(bytes([_PASSWORD]))
        await wire.send(_response(wire.password, await reader.take(16)))
    if await reader.unpack(">I") != (0,):
        raise ScreenError(f"The VNC server refused the login: {await _reason(reader)}")


def _response(password: str, challenge: bytes) -> bytes:
    # VNC reverses the bits of each key byte. Triple DES with one key three times is plain DES.
    key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode()[:8].ljust(8, b"\0"))
    return Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(challenge)


async def _reason(reader: Reader) -> str:
    return re.sub(rb"[^ -~]+", b" ", (await reader.counted())[:200]).decode().strip()
