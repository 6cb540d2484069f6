"""Lints the store's Lua with luacheck, which knows nothing of includes.

Each file is checked alone. It may use the top-level locals of the libraries that its own header includes.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from guestyard.store import scripts
from guestyard.store.scripts import LuaFile

LUACHECK = [
    *("luacheck", ".", "--no-config", "--formatter", "plain", "--codes", "--max-line-length", "120"),
    *("--std", "lua51", "--read-globals", "redis", "cjson", "ARGV"),
    # Redis leaves these out of its Lua.
    *("--not-globals", "debug", "dofile", "io", "loadfile", "module", "os", "package", "print", "require"),
]
# The functions that the loader makes for these files.
FROM_THE_LOADER = {"lib/run.lua": {"body"}, "lib/errors.lua": {"script"}}


class Finding(NamedTuple):
    file: str
    line: int
    message: str

    @property
    def undefined_name(self) -> str | None:
        found = re.match(r"\(W11[123]\) .*'(\w+)'", self.message)
        return found[1] if found else None


def luacheck(texts: Mapping[str, str]) -> list[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lib").mkdir()
        for name, text in texts.items():
            Path(folder, name).write_text(text, "utf-8")
        ran = subprocess.run(LUACHECK, cwd=folder, capture_output=True, text=True)
    # 1 and 2 mean that it has findings.
    if ran.returncode not in (0, 1, 2) or ran.stderr:
        sys.exit(f"luacheck failed: {ran.stdout}{ran.stderr}")
    rows = re.findall(r"^(?:\./)?(\S+):(\d+):\d+: (.*)", ran.stdout, re.MULTILINE)
    return [Finding(name, int(line), message) for name, line, message in rows]


def top_level_locals(file: LuaFile) -> dict[str, int]:
    """Each with its line."""
    return {
        name: number
        for number, line in enumerate(file.text.splitlines(), 1)
        if (found := re.match(r"local (?:function )?(\w+(?:, \w+)*)", line))
        for name in found[1].split(", ")
    }


def lint(files: list[LuaFile]) -> Iterator[Finding]:
    texts = {file.name: file.text for file in files}
    alone = luacheck(texts)
    if syntax_errors := [each for each in alone if each.message.startswith("(E")]:
        yield from syntax_errors
        return

    # All libraries share one scope, so a name may have only one home.
    homes: dict[str, str] = {}
    for file in files:
        is_library = file.name.startswith("lib/") and file.name not in FROM_THE_LOADER
        for name, line in top_level_locals(file).items() if is_library else ():
            if homes.setdefault(name, file.name) != file.name:
                yield Finding(file.name, line, f"'{name}' is also defined in {homes[name]}")

    included: set[tuple[str, str | None]] = set()
    for file in files:
        undefined = {each.undefined_name or "" for each in alone if each.file == file.name}
        names = {name for name in undefined if homes.get(name) in file.includes}
        included |= {(file.name, name) for name in names | FROM_THE_LOADER.get(file.name, set())}
        for unused in set(file.includes) - {homes[name] for name in names}:
            line = file.text.partition("-- Includes:")[0].count("\n") + 1
            yield Finding(file.name, line, f"nothing is used from the include {unused}")

    # A library's local counts as used if a file that includes the library uses it.
    for name in {name for _, name in included if name in homes}:
        texts[homes[name]] += f"local _ = {name}\n"
    for each in luacheck(texts):
        if (each.file, each.undefined_name) not in included:
            home = homes.get(each.undefined_name or "")
            yield each._replace(message=f"{each.message}: include {home}") if home else each


def main() -> None:
    names = sorted(path.relative_to(scripts.FOLDER).as_posix() for path in scripts.FOLDER.rglob("*.lua"))
    findings = sorted(lint([scripts.read(name) for name in names]))
    for each in findings:
        print(f"{scripts.FOLDER / each.file}:{each.line}: {each.message}")
    print(f"{len(findings)} findings in {len(names)} Lua files")
    sys.exit(bool(findings))


if __name__ == "__main__":
    main()
