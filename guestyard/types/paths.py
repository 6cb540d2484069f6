"""Which paths a job's files may have. They reach git, zip files and people's disks."""

import re
import unicodedata

MAX_PATH_BYTES = 1024
MAX_NAME_BYTES = 255

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
# Every spelling that Windows takes for it. macOS also ignores invisible characters.
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE)
# Most paths are like this, and none of the checks could find fault with them.
_PLAIN = re.compile(r"{0}(/{0})*".format(rf"[\w-][\w.-]{{0,{MAX_NAME_BYTES - 1}}}"), re.ASCII)


def path_problem(path: str) -> str | None:
    """Completes "its name ...", unless the path is a harmless relative one with forward slashes."""
    if len(path) <= MAX_PATH_BYTES and _PLAIN.fullmatch(path):
        return None
    if re.search("[\ud800-\udfff]", path):
        return "is not valid UTF-8"
    if _CONTROL.search(path):
        return "holds a control character"
    # A backslash is an ordinary character on Linux, but the file may be unpacked on Windows.
    names = re.split(r"[/\\]", path)
    if not path:
        return "is empty"
    if not names[0] or re.match(r"[A-Za-z]:[/\\]", path):
        return "is an absolute path"
    if any(name.strip(" ") in (".", "..") for name in names) or "" in path.split("/"):
        return "leads out of its folder"
    if any(_GIT_FOLDER.fullmatch(_visible(name)) for name in names):
        return "is git's own"
    if len(path.encode()) > MAX_PATH_BYTES or any(len(name.encode()) > MAX_NAME_BYTES for name in names):
        return "is too long"
    return None


def _visible(name: str) -> str:
    return name if name.isascii() else "".join(each for each in name if unicodedata.category(each) != "Cf")
