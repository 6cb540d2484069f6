"""A small internet and a small LAN, in namespaces with no route out. Every server in them is the test's.

host    where workers and proxies run. Its DNS, its certificates and its default route are the test's
world   holds every address below. It answers HTTP on ports 80 and 8080, and HTTPS on 443
"""

import datetime
import select
import socket
import ssl
import struct
import threading
from contextlib import ExitStack, suppress
from http.server import SimpleHTTPRequestHandler
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from guestyard_vmpool.network.tunnel import Tunnel
from guestyard_vmpool.providers.sandbox.host_files import certificate_bundle
from tests.rig.namespaces import Namespace

PUBLIC, PUBLIC_IPV6, PRIVATE = "93.184.216.34", "2606:2800::34", "192.168.7.7"
# The host's own address looks public, and so does that of its neighbour on the same link.
OWN, NEIGHBOUR = "93.184.217.1", "93.184.217.2"
NAMES = {
    **{name: [PUBLIC] for name in ("public.test", "other.test", "index.test", "git.test", "a.b.public.test")},
    "six.test": [PUBLIC_IPV6],
    "lan.test": [PRIVATE],
    "mirror.test": [PRIVATE],
    "mixed.test": [PRIVATE, PUBLIC],
    "own.test": [OWN],
}
_MEGABYTE = bytes(2**20)


def _certificates(folder):
    """Returns the authority's certificate, and a server's context for every name."""
    keys = [ec.generate_private_key(ec.SECP256R1()) for _ in range(2)]
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
    extensions = (
        [
            x509.BasicConstraints(True, None),
            signs,
            x509.SubjectKeyIdentifier.from_public_key(keys[0].public_key()),
        ],
        [
            x509.SubjectAlternativeName(list(map(x509.DNSName, NAMES))),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(keys[0].public_key()),
        ],
    )
    names, made = [x509.Name.from_rfc4514_string(f"CN={name}") for name in ("tests", "server")], []
    for name, key, added in zip(names, keys, extensions, strict=True):
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(names[0], name, key.public_key(), serial, now - day, now + day)
        for extension in added:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        made.append(builder.sign(keys[0], hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (folder / "server.pem").write_bytes(made[1] + keys[1].private_bytes(*plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return made[0].decode(), context


class _Pages(SimpleHTTPRequestHandler):
    """The files in `Internet.files`, and /hello, /redirect?to=URL, /zeros?mb=N and POST /echo."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        address, url = self.connection.getsockname()[0], urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.server.requests.append((address, self.path, self.headers))
        wanted = self.server.logins.get(self.headers["Host"])
        if wanted and self.headers["Authorization"] != wanted:
            self._answer(401, b"", WWW_Authenticate='Basic realm="tests"')
        elif url.path == "/hello":
            self._answer(200, f"hello from {self.headers['Host']} at {address}\n".encode())
        elif url.path == "/redirect":
            self._answer(302, b"", Location=query["to"])
        elif url.path == "/zeros":
            self._answer(200, _MEGABYTE, times=int(query["mb"]))
        else:
            super().do_GET()

    def do_POST(self):
        self.server.requests.append((self.connection.getsockname()[0], self.path, self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline().strip() or b"0", 16)):
            body += self.rfile.read(size + 2)[:-2]
        if self.headers["Transfer-Encoding"]:
            self.rfile.readline()
        self._answer(200, body)

    def _answer(self, status, body, times=1, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body) * times}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        for _ in range(times):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Internet:
    def __init__(self, folder):
        self.files = folder / "files"
        self.files.mkdir(parents=True)
        # A name's value may also be a function, which gives the addresses for each question.
        self.names = dict(NAMES)
        # The Authorization header that a host demands.
        self.logins = {}
        # (the server's address, the path, the headers) of each request, and each name that was looked up.
        self.requests, self.questions = [], []
        self.authority, self._tls = _certificates(folder)
        self._is_closed, self._threads = False, []
        with ExitStack() as stack:
            self.host = stack.enter_context(Namespace())
            self.world = stack.enter_context(Namespace(beside=self.host))
            self._lay_out(folder)
            self._stack = stack.pop_all()
        resolver = self.world.socket(kind=socket.SOCK_DGRAM)
        resolver.bind((NEIGHBOUR, 53))
        self._watch(resolver, self._answer_question)
        for port in (80, 443, 8080):
            for address in ("0.0.0.0", PUBLIC_IPV6):
                self.serve(self.world.listen(address, port))

    def serve(self, listener):
        """The same pages on another listener."""
        is_tls = listener.getsockname()[1] == 443

        def pages(connection):
            with self._tls.wrap_socket(connection, server_side=True) if is_tls else connection as ready:
                _Pages(ready, None, self, directory=self.files)

        self._accept(listener, pages)

    def bring_in(self, port):
        """Makes a server on the test's own loopback, such as Redis, answer on the host's too."""

        def relay(connection):
            with socket.create_connection(("127.0.0.1", port)) as server:
                for end in (connection, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                Tunnel(connection, server).run()

        self._accept(self.host.listen("127.0.0.1", port), relay)

    def addresses_asked(self):
        return {address for address, _, _ in self.requests}

    def close(self):
        self._is_closed = True
        for thread in self._threads:
            thread.join()
        self._stack.close()

    def _lay_out(self, folder):
        near, far = self.host.connect(self.world, f"{OWN}/24", f"{NEIGHBOUR}/24")
        world = [f"address add {address} dev lo" for address in (PUBLIC, PRIVATE, PUBLIC_IPV6)]
        world += [f"address add fd00::2/64 dev {far} nodad"]
        host = [f"address add fd00::1/64 dev {near} nodad"]
        host += [f"route add default via {NEIGHBOUR}", "route add ::/0 via fd00::2"]
        for namespace, commands in ((self.world, world), (self.host, host)):
            namespace.run("ip", "-batch", "-", input="\n".join(commands))
        texts = {
            "/etc/resolv.conf": f"nameserver {NEIGHBOUR}\nsearch .\n",
            "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
            "/etc/hosts": "127.0.0.1 localhost\n",
            certificate_bundle(): self.authority,
        }
        for path, text in texts.items():
            (file := folder / Path(path).name).write_text(text)
            file.chmod(0o644)
            self.host.show(file, path)

    def _watch(self, listener, step):
        def run():
            with listener:
                while not self._is_closed:
                    if select.select([listener], [], [], 0.1)[0]:
                        step(listener)

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def _accept(self, listener, serve):
        def one(connection):
            with suppress(OSError), connection:
                serve(connection)

        self._watch(
            listener, lambda _: threading.Thread(target=one, args=listener.accept()[:1], daemon=True).start()
        )

    def _answer_question(self, resolver):
        asked, sender = resolver.recvfrom(512)
        labels, end = [], 12
        while size := asked[end]:
            labels.append(asked[end + 1 : end + 1 + size].decode())
            end += 1 + size
        name, kind = ".".join(labels), int.from_bytes(asked[end + 1 : end + 3])
        self.questions.append(name)
        known = self.names.get(name, [])
        if callable(known):
            known = known() if kind == 1 else []
        found = [each.packed for each in map(ip_address, known) if kind == {4: 1, 6: 28}[each.version]]
        head = asked[:2] + struct.pack("!5H", 0x8180 if name in self.names else 0x8183, 1, len(found), 0, 0)
        records = (struct.pack("!3HIH", 0xC00C, kind, 1, 0, len(data)) + data for data in found)
        resolver.sendto(head + asked[12 : end + 5] + b"".join(records), sender)
