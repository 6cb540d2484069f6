"""Serves one connection from a guest: a CONNECT tunnel, or plain HTTP requests, each checked by itself."""

import re
import socket
from collections.abc import Callable
from contextlib import suppress

import h11

from guestyard_vmpool.network.ledger import Ledger
from guestyard_vmpool.network.policy import NotReachedError, Policy, Target
from guestyard_vmpool.network.tunnel import IDLE_SECONDS, PIECE_BYTES, Tunnel

HEAD_BYTES = 2**16
# How long a connection may wait for its next request.
REQUEST_SECONDS = 60
# Recorded in place of what the guest wrote.
UNREADABLE_HOST = "(unreadable)"

_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
_STATUS = {"refused": 403, "failed": 502}
# These are about one connection, or for us. h11 frames each body by the headers that are left.
_NOT_PASSED_ON = {
    *(b"connection", b"keep-alive", b"te", b"upgrade", b"host", b"expect"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
}


def refusal(status: int, message: str) -> bytes:
    """A whole response. The status line has the message too, since that is all that some programs show."""
    body = f"{message}\n".encode()
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(body))), ("Connection", "close")]
    head = h11.Connection(h11.SERVER).send(h11.Response(status_code=status, reason=message, headers=headers))
    return head + body


class _Peer:
    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket = connection
        self.http = h11.Connection(role, max_incomplete_event_size=HEAD_BYTES)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(PIECE_BYTES))
        return event

    def send(self, event: h11.Event) -> None:
        pieces = self.http.send_with_data_passthrough(event) or []
        # A body is spared the copy. A head goes in one piece, since some programs read it only once.
        for piece in pieces if isinstance(event, h11.Data) else [b"".join(pieces)]:
            self.socket.sendall(piece)

    def copy_body_to(self, other: "_Peer") -> None:
        while isinstance(event := self.receive(), h11.Data):
            other.send(event)
        other.send(h11.EndOfMessage())


def _passed_on(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    is_chunked = any(name == b"transfer-encoding" for name, _ in message.headers)
    # With both, the next reader might find another request inside this one's body.
    dropped = _NOT_PASSED_ON | {b"content-length"} if is_chunked else _NOT_PASSED_ON
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


class Exchange:
    def __init__(self, guest: socket.socket, policy: Callable[[], Policy], ledger: Ledger) -> None:
        self._guest = _Peer(guest, h11.SERVER)
        self._policy = policy
        self._ledger = ledger

    def run(self) -> None:
        http = self._guest.http
        with suppress(OSError):
            try:
                while self._serve_request() and http.our_state is http.their_state is h11.DONE:
                    http.start_next_cycle()
            except (h11.ProtocolError, OSError) as error:
                if http.their_state is h11.ERROR:
                    self._refuse(400, "Guestyard's proxy could not read this request as HTTP.")
                elif http.our_state is h11.SEND_RESPONSE:
                    self._refuse(502, f"Guestyard's proxy got no usable answer ({type(error).__name__}).")

    def _serve_request(self) -> bool:
        """Whether another may follow."""
        self._guest.socket.settimeout(REQUEST_SECONDS)
        if not isinstance(request := self._guest.receive(), h11.Request):
            return False
        self._guest.socket.settimeout(IDLE_SECONDS)
        url = _URL.match(request.target.decode())
        if request.method == b"CONNECT":
            if server := self._connect(request.target.decode()):
                with server:
                    self._tunnel(server)
        elif url is None:
            self._refuse(400, "This is Guestyard's proxy. Ask it for a whole http:// URL, or use CONNECT.")
        elif server := self._connect(url[1], default_port=80):
            with server:
                self._forward(request, url[1], url[2], _Peer(server, h11.CLIENT))
            return True
        return False

    def _connect(self, authority: str, default_port: int = 0) -> socket.socket | None:
        """None once the guest has been told why not."""
        policy, host = self._policy(), UNREADABLE_HOST
        try:
            target = Target.parse(authority, default_port)
            host = str(target)
            server = policy.connect(target)
        except NotReachedError as error:
            self._ledger.add(host, error.outcome, error.reason)
            advice = policy.advice if error.outcome == "refused" else ""
            self._refuse(_STATUS[error.outcome], f"Guestyard: {host} {error.reason}. {advice}".strip())
            return None
        self._ledger.add(host, "reached")
        server.settimeout(IDLE_SECONDS)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return server

    def _tunnel(self, server: socket.socket) -> None:
        while not isinstance(self._guest.receive(), h11.EndOfMessage):
            pass
        self._guest.send(h11.Response(status_code=200, reason="Connection established", headers=[]))
        server.sendall(self._guest.http.trailing_data[0])
        Tunnel(self._guest.socket, server).run()

    def _forward(self, request: h11.Request, authority: str, path: str, server: _Peer) -> None:
        # The Host is the one that was checked, so that a shared server cannot be asked for another site.
        headers = [(b"Host", authority.encode()), *_passed_on(request), (b"Connection", b"close")]
        target = path if path.startswith("/") else f"/{path}"
        server.send(h11.Request(method=request.method, target=target, headers=headers))
        if self._guest.http.they_are_waiting_for_100_continue:
            self._guest.send(h11.InformationalResponse(status_code=100, reason="Continue", headers=[]))
        # A server may answer and hang up before it has had the whole body.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._guest.copy_body_to(server)
        while isinstance(response := server.receive(), h11.InformationalResponse):
            pass
        if not isinstance(response, h11.Response):
            raise ConnectionResetError
        headers = _passed_on(response)
        self._guest.send(
            h11.Response(status_code=response.status_code, reason=response.reason, headers=headers)
        )
        server.copy_body_to(self._guest)
        if self._guest.http.their_state is h11.SEND_BODY:
            self._hang_up()

    def _refuse(self, status: int, message: str) -> None:
        self._guest.socket.sendall(refusal(status, message))
        self._hang_up()

    def _hang_up(self) -> None:
        """Reads on for a moment, because to close with unread data would destroy the answer."""
        self._guest.socket.shutdown(socket.SHUT_WR)
        self._guest.socket.settimeout(1)
        with suppress(OSError):
            while self._guest.socket.recv(PIECE_BYTES):
                pass
