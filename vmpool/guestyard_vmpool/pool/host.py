"""Which host this is, for the providers whose guests are local."""

import fcntl
import secrets
from pathlib import Path

from guestyard.types.errors import SetupError


def host_identity(data_dir: Path) -> str:
    """A random id kept beside the guests. Whoever reads the same one can reach them."""
    path = data_dir / "host-id"
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not path.read_text():
                file.write(secrets.token_hex(8))
        return path.read_text()
    except OSError as error:
        raise SetupError(f"data_dir: cannot write to {data_dir}: {error.strerror}.") from None
