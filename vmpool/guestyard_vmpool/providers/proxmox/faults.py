"""Why a call failed, whether it may have run all the same, and whether to try again."""

import requests
from proxmoxer import ResourceException
from urllib3.exceptions import ConnectTimeoutError

from guestyard.types.text import one_line, storable
from guestyard_vmpool.providers.interface import InstanceDownError, ProviderError

_DID_NOT_CONNECT = 595
_UNTRUSTED = ("CERTIFICATE_VERIFY_FAILED", "Fingerprints did not match", "doesn't match")


class CallError(ProviderError):
    """Proxmox refused a call."""

    passing = False

    def __init__(
        self, message: str, status: int = 0, reason: str = "", *, may_have_run: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.may_have_run = may_have_run

    @property
    def is_missing(self) -> bool:
        """The VM is not at that node, or not in our sight."""
        return self.status == 403 or "configuration file" in self.reason.lower()


class LockedOutError(CallError, InstanceDownError):
    """No call can work until the token or the certificate is put right."""


class PassingError(CallError, InstanceDownError):
    """The network, a node or the cluster failed, and may work the next time."""

    passing = True


def plain(text: object) -> str:
    """A guest has a say in some of Proxmox's messages."""
    line = one_line(storable(str(text)), 400)
    return "".join(filter(str.isprintable, line)).rstrip(".")


def for_the_job(error: ProviderError) -> str:
    """The text of an InstanceDownError can hold addresses, so it is only for operators."""
    return "Proxmox is not available." if isinstance(error, InstanceDownError) else str(error)


def from_reply(call: str, error: ResourceException) -> CallError:
    status, reason = error.status_code, plain(error.content)
    if status == 400 and error.errors:
        reason = plain(f"{reason}: {error.errors}")
    if status == 401:
        return LockedOutError("Proxmox does not accept the token. Check token_id and token_secret.", status)
    message = f"Proxmox answered {call} with {status}: {reason}."
    if status > 501 or "no quorum" in reason:
        return PassingError(message, status, reason, may_have_run=status not in (500, _DID_NOT_CONNECT))
    advice = " `guestyard doctor` names the privilege that is missing." if status == 403 else ""
    return CallError(message + advice, status, reason)


def from_network(url: str, error: requests.RequestException) -> CallError:
    cause: BaseException = error
    while deeper := cause.__cause__ or cause.__context__:
        cause = deeper
    if isinstance(error, requests.exceptions.SSLError) and any(words in str(error) for words in _UNTRUSTED):
        return LockedOutError(
            f"The certificate of {url} is not trusted: {plain(cause)}. Set ca_file to a copy of "
            "/etc/pve/pve-root-ca.pem, or fingerprint to the one that `pvenode cert info` shows."
        )
    # urllib3 files every failure to connect under this class.
    unsent = bool(error.args) and isinstance(getattr(error.args[0], "reason", None), ConnectTimeoutError)
    return PassingError(f"Proxmox at {url} does not answer: {plain(cause)}.", may_have_run=not unsent)
