"""The two certificates of one guest's link. Any worker derives the same ones, so nothing is stored.

The guest gets its own key and the workers' certificate. Neither says anything about another guest's.
"""

import hmac
import ssl
import tempfile
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from guestyard_vmpool.providers.interface import ChannelError

# So that no guest's clock, however wrong, keeps a worker out.
_VALID = (datetime(1950, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC))


class LinkKeys:
    """`runner` names a guest, and a runner's folder in it."""

    def __init__(self, secret: str, runner: str) -> None:
        guest_certificate, guest_key = _derive(secret, runner, "guest", ExtendedKeyUsageOID.SERVER_AUTH)
        worker_certificate, worker_key = _derive(secret, runner, "worker", ExtendedKeyUsageOID.CLIENT_AUTH)
        self.for_guest = {"identity": guest_certificate + guest_key, "worker": worker_certificate}
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.minimum_version = ssl.TLSVersion.TLSv1_3
        # It trusts one certificate, which is proof enough.
        self.context.check_hostname = False
        self.context.load_verify_locations(cadata=guest_certificate)
        try:
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(worker_certificate + worker_key)
                file.flush()
                self.context.load_cert_chain(file.name)
        except OSError as error:
            raise ChannelError(f"The worker cannot write a temporary file: {error.strerror}.") from None


def _derive(secret: str, runner: str, side: str, use: x509.ObjectIdentifier) -> tuple[str, str]:
    """A certificate and its key, as PEM. An Ed25519 signature has nothing random in it."""
    seed = hmac.digest(secret.encode(), f"{side} {runner}".encode(), "sha256")
    key, name = Ed25519PrivateKey.from_private_bytes(seed), x509.Name.from_rfc4514_string(f"CN={side}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, *_VALID)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([use]), critical=False)
        .sign(key, None)
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM).decode(), private.decode()
