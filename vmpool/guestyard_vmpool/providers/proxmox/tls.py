"""Whom to trust, for the API's calls and its WebSocket alike."""

import hashlib
import ssl
from typing import Any

from requests import PreparedRequest
from requests.adapters import HTTPAdapter

from guestyard.settings.proxmox import ProxmoxSettings
from guestyard.types.errors import SetupError


def trust(settings: ProxmoxSettings) -> ssl.SSLContext:
    if settings.fingerprint:
        return _pinned(settings.fingerprint)
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise SetupError(
            f"Cannot use the ca_file {settings.ca_file}: {why}. Copy /etc/pve/pve-root-ca.pem from a node."
        ) from None
    if settings.ca_file:
        # Python 3.13 turns this on, and the CA of a cluster made before 9.1 fails it.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _pinned(fingerprint: str) -> ssl.SSLContext:
    class Pinned(ssl.SSLObject):
        # Inside asyncio's handshake, because the WebSocket's first bytes hold the token.
        def do_handshake(self) -> None:
            super().do_handshake()
            if hashlib.sha256(self.getpeercert(binary_form=True) or b"").hexdigest() != fingerprint:
                raise ssl.SSLCertVerificationError("Fingerprints did not match.")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context


class TrustAdapter(HTTPAdapter):
    """Makes requests verify with our context and fingerprint alone."""

    def __init__(self, context: ssl.SSLContext, fingerprint: str | None) -> None:
        super().__init__()
        self._tls = {
            "ssl_context": context,
            "cert_reqs": context.verify_mode,
            "assert_fingerprint": fingerprint,
        }

    def build_connection_pool_key_attributes(
        self, request: PreparedRequest, verify: Any, cert: Any = None
    ) -> tuple[Any, Any]:
        return super().build_connection_pool_key_attributes(request, verify, cert)[0], self._tls

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The inherited one would add the public CAs to the context."""
