"""The proxy's own process on the test's internet, spoken to byte by byte."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

import pytest

from guestyard_vmpool.network.files import PROXY
from guestyard_vmpool.network.guest_folder import fix_rule, read_use
from guestyard_vmpool.network.proxy import MAX_CONNECTIONS
from tests.rig.internet import NEIGHBOUR, OWN, PRIVATE, PUBLIC, PUBLIC_IPV6

pytestmark = pytest.mark.slow


class Proxy:
    def __init__(self, internet, folder):
        self._host, self.folder = internet.host, folder
        folder.mkdir()
        (folder / PROXY).touch()
        command = [
            *internet.host.under,
            "env",
            "-C",
            folder,
            sys.executable,
            "-m",
            "guestyard_vmpool.network.proxy",
        ]
        with internet.host.listen("127.0.0.1") as listener:
            self._address = listener.getsockname()
            self.process = subprocess.Popen(command, stdin=listener, stderr=subprocess.PIPE, text=True)

    def allow(self, rule, *private_hosts):
        fix_rule(self.folder, rule, list(private_hosts))

    def connect(self):
        connection = self._host.socket()
        connection.settimeout(30)
        connection.connect(self._address)
        return connection

    def ask(self, data):
        """All that comes back."""
        with self.connect() as connection, connection.makefile("rb") as answer:
            connection.sendall(data.encode("latin-1"))
            connection.shutdown(socket.SHUT_WR)
            return answer.read().decode("latin-1")

    def get(self, host):
        """The address that answers, or a status. A plain request and one through a tunnel must agree."""
        port = "" if host.rpartition(":")[2].isdigit() else ":80"
        tunnel = f"CONNECT {host}{port} HTTP/1.0\r\n\r\nGET /hello HTTP/1.0\r\nHost: {host}\r\n\r\n"
        answers = [self.ask(get(f"http://{host}/hello")), self.ask(tunnel)]
        (seen,) = {each.split()[-1] if "hello from" in each else int(each.split()[1]) for each in answers}
        return seen

    def tunnel(self, target):
        connection = self.connect()
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        return connection

    def megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def get(url, host="ignored", more=""):
    return f"GET {url} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n"


@pytest.fixture
def proxy(internet, tmp_path):
    made = Proxy(internet, tmp_path / "guest")
    yield made
    made.process.kill()
    assert made.process.communicate()[1] == ""


def test_the_internet_is_every_public_address_and_no_other(proxy, internet):
    internet.serve(internet.host.listen("0.0.0.0", 80))
    assert (proxy.get("public.test"), internet.questions) == (403, []), "it has no job yet"
    proxy.allow("internet")

    for host in (
        "public.test",
        "PUBLIC.test.",
        "public.test:8080",
        PUBLIC,
        f"[::ffff:{PUBLIC}]",
        "mixed.test",
    ):
        assert proxy.get(host) == PUBLIC, host
    assert proxy.get("six.test") == PUBLIC_IPV6
    for host in (
        *("lan.test", PRIVATE, f"[::ffff:{PRIVATE}]", "3232237319", "0xc0.0250.7.7", "[fd00::2]"),
        *("own.test", OWN, NEIGHBOUR, "localhost", "localhost.", "127.0.0.1", "0.0.0.0", "[::1]"),
        f"public.test@{PRIVATE}",
    ):
        assert proxy.get(host) == 403, host
    assert (proxy.get("missing.test"), proxy.get("public.test:81")) == (502, 502)
    assert internet.addresses_asked() == {PUBLIC, PUBLIC_IPV6}


def test_a_name_that_changes_its_address_is_reached_only_where_it_was_checked(proxy, internet):
    proxy.allow("internet")
    internet.names["fickle.test"] = cycle([[PUBLIC], [PRIVATE]]).__next__
    statuses = [proxy.ask(get("http://fickle.test/hello")).split()[1] for _ in range(4)]
    assert (statuses, internet.addresses_asked()) == (["200", "403"] * 2, {PUBLIC})


def test_a_list_allows_only_its_hosts_and_no_other_name_is_even_looked_up(proxy, internet):
    proxy.allow(["*.public.test", "index.test:8080", "lan.test", "mirror.test"], "mirror.test:80", "own.test")

    assert [proxy.get(host) for host in ("a.b.public.test", "index.test:8080")] == [PUBLIC] * 2
    assert proxy.get("mirror.test") == PRIVATE
    for host in (
        "public.test",
        "index.test",
        "lan.test",
        "mirror.test:8080",
        "own.test",
        "leak.other.test",
        PUBLIC,
    ):
        assert proxy.get(host) == 403, host
    assert set(internet.questions) == {"a.b.public.test", "index.test", "lan.test", "mirror.test"}
    status = proxy.ask("CONNECT other.test:443 HTTP/1.0\r\n\r\n").splitlines()[0]
    assert (
        "other.test:443 is not allowed by this job's network rule. This guest can reach only these" in status
    )


def test_each_request_of_a_connection_is_checked_and_names_the_host_that_was(proxy, internet):
    proxy.allow(["public.test", "index.test"])
    requests = [
        get("http://public.test/hello", "other.test", "Proxy-Authorization: mine\r\n"),
        get("http://index.test/redirect?to=http://lan.test/hello"),
        get("http://lan.test/hello", "public.test"),
        get("http://public.test/never"),
    ]
    answer = proxy.ask("".join(requests))

    assert [line.split()[1] for line in answer.splitlines() if line.startswith("HTTP/")] == [
        "200",
        "302",
        "403",
    ]
    sent = [(headers.get_all("Host"), headers["Proxy-Authorization"]) for _, _, headers in internet.requests]
    assert sent == [(["public.test"], None), (["index.test"], None)]
    listed = [(each.host, each.outcome) for each in read_use(proxy.folder).hosts]
    assert listed == [("public.test:80", "reached"), ("index.test:80", "reached"), ("lan.test:80", "refused")]


def test_a_body_arrives_whole_and_cannot_hide_a_request(proxy, internet):
    proxy.allow(["public.test"])
    post, hidden = "POST http://public.test/echo HTTP/1.1\r\nHost: a\r\n", get("/hello", "other.test")
    large = "0123456789" * 300_000

    waited = proxy.ask(f"{post}Expect: 100-continue\r\nContent-Length: {len(large)}\r\n\r\n{large}")
    assert waited.endswith(f"\r\n\r\n{large}")
    chunks = f"{len(hidden):x}\r\n{hidden}\r\n0\r\n\r\n"
    both = f"{post}Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}"
    assert proxy.ask(both).endswith(hidden)
    assert [(path, headers["Content-Length"]) for _, path, headers in internet.requests][1:] == [
        ("/echo", None)
    ]


def test_what_is_not_a_request_for_a_proxy_is_told_so(proxy, internet):
    proxy.allow("internet")
    for data in (
        *("\x16\x03\x01\x02\x00\r\n\r\n", "GET / HTTP/1.1\r\n\r\n", get("/hello", "public.test")),
        *(
            get("https://public.test/"),
            get("ftp://public.test/"),
            get("http://public.test/", more="A: " + "x" * 10**6),
        ),
    ):
        assert proxy.ask(data).startswith("HTTP/1.1 400 "), data[:40]
    assert proxy.ask("CONNECT public.test HTTP/1.0\r\n\r\n").startswith("HTTP/1.1 403 ")
    assert internet.requests == []

    with internet.world.listen(PUBLIC, 81) as mute:
        threading.Thread(target=lambda: mute.accept()[0].close()).start()
        assert proxy.ask(get("http://public.test:81/")).startswith("HTTP/1.1 502 ")


def test_a_tunnel_carries_both_ways_at_once_and_after_one_has_closed(proxy, internet):
    proxy.allow("internet")
    data = os.urandom(20 * 2**20)

    def echo_then_sign(connection):
        digest = hashlib.sha256()
        with connection:
            while piece := connection.recv(2**16):
                digest.update(piece)
                connection.sendall(piece)
            connection.sendall(digest.digest())

    with internet.world.listen(PUBLIC, 7) as listener, proxy.tunnel("public.test:7") as tunnel:
        threading.Thread(target=echo_then_sign, args=listener.accept()[:1]).start()
        threading.Thread(target=lambda: (tunnel.sendall(data), tunnel.shutdown(socket.SHUT_WR))).start()
        with tunnel.makefile("rb") as answer:
            assert answer.read() == data + hashlib.sha256(data).digest()


def test_connections_and_memory_are_bounded_when_a_guest_reads_nothing(proxy):
    proxy.allow("internet")
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            tunnel = stack.enter_context(proxy.tunnel("public.test:80"))
            tunnel.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
            tunnel.sendall(get("/zeros?mb=100").encode())
            assert tunnel.recv(1) == b"H"
        with proxy.connect() as extra:
            assert extra.recv(1000).startswith(b"HTTP/1.1 503 Guestyard: this connection is one too many")
        assert proxy.megabytes() < 80

    for _ in range(1000):
        with suppress(OSError):
            if "hello from" in proxy.ask(get("http://public.test/hello")):
                return
    pytest.fail("Closed connections did not make room")
