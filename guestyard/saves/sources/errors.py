"""Why a source is refused."""

import errno
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from guestyard.settings.files import FileSettings
from guestyard.types.errors import GuestyardError

_PARSER_ERRORS = (
    EOFError,
    IndexError,
    NotImplementedError,
    OverflowError,
    RecursionError,
    ValueError,
    lzma.LZMAError,
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)


class SourceError(GuestyardError):
    """The source cannot be used. The message names the cause and the fix, and is safe to print."""


def printable(path: str) -> str:
    """A name from an archive may be very long, and may hold codes that a terminal would obey."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in path[:200])
    return text + "..." if len(path) > 200 else text


def damaged() -> SourceError:
    return SourceError("The source is damaged or cut short. Make the archive again, and upload it again.")


def too_large(limits: FileSettings) -> SourceError:
    return SourceError(
        f"The source's files and history come to more than {limits.job_mb} MiB. "
        "Leave out large files or old history, or raise files.job_mb."
    )


def too_many_files(limits: FileSettings) -> SourceError:
    return SourceError(
        f"The source holds more than {limits.job_files} files and folders. "
        "Leave out dependencies and build output, or raise files.job_files."
    )


@contextmanager
def reporting_damage() -> Iterator[None]:
    """Translates what Python's archive readers raise. A fault of this machine's disk is not translated."""
    try:
        yield
    except _PARSER_ERRORS as error:
        raise damaged() from error
    except OSError as error:
        # gzip and bz2 give no number, and a bad offset in an archive gives EINVAL.
        if error.errno in (None, errno.EINVAL):
            raise damaged() from error
        raise
