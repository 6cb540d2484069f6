"""The runner as the files that are copied into a guest."""

import io
import marshal
import zipfile
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from importlib.util import MAGIC_NUMBER

PROGRAM = "runner.pyz"
# So that each part fits in one write to any guest.
PARTS = 4
# The stock importer compiles each module twice, the first time only to learn its file's name.
_MAIN = f"""
import os, sys, zipimport

class Importer(zipimport.zipimporter):
    def get_filename(self, name):
        return os.path.join(self.archive, *name.split(".")) + ".py"

import runner
sys.path_hooks.insert(0, Importer)
runner.__path__ += [os.path.join(sys.path[0] + "." + str(part), "runner") for part in range(1, {PARTS})]
from runner.serve import main
main()
""".encode()


def _zipped(sources: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, source in sources.items():
            archive.writestr(zipfile.ZipInfo(name), source, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _with_bytecode(sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """A Python of another version passes it over. The header says not to check it against its source."""
    header = MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8)
    code = {name: compile(source, name, "exec", dont_inherit=True) for name, source in sources.items()}
    return {**sources, **{f"{name}c": header + marshal.dumps(each) for name, each in code.items()}}


@cache
def program_files(*, with_bytecode: bool = False) -> dict[str, bytes]:
    """By name. The one that Python is started with comes last.

    Bytecode makes them three times as large, and saves the guest half of the runner's start.
    """
    found = (each for each in files("guestyard_vmpool.runner").iterdir() if each.name.endswith(".py"))
    modules = {f"runner/{each.name}": each.read_bytes() for each in found}
    first = {"__main__.py": _MAIN, "runner/__init__.py": modules.pop("runner/__init__.py")}
    parts = {**{f"{PROGRAM}.{number}": {} for number in range(1, PARTS)}, PROGRAM: first}
    for name in sorted(modules, key=lambda name: (-len(modules[name]), name)):
        min(parts.values(), key=lambda part: sum(map(len, part.values())))[name] = modules[name]
    return {
        name: _zipped(_with_bytecode(sources) if with_bytecode else sources)
        for name, sources in parts.items()
    }
