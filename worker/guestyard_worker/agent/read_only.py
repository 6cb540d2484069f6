"""The commands of an agent that may only read. They get no shell, and no option that writes or runs."""

import re
import shlex
from dataclasses import dataclass

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\n]")


@dataclass(frozen=True)
class Reader:
    """`options` lists all that it may take. Without the list, it has none that writes or runs a program."""

    name: str
    options: tuple[str, ...] | None = None
    # What is run, where the program's own settings could otherwise make it run another.
    runs: str | None = None

    def allows(self, word: str) -> bool:
        # A list of what is allowed, because programs also take abbreviations of what is not.
        is_option = word.startswith("-") and not re.fullmatch(r"--|-\d+[kMG]?", word)
        return self.options is None or not is_option or word.partition("=")[0] in self.options


_GIT = "git --no-pager --no-optional-locks -c core.fsmonitor=false -c log.showSignature=false"
_GIT_OPTIONS = ("-n", "-p", "--oneline", "--stat", "--name-only", "--all")
_GIT_READERS = (
    Reader("git log", _GIT_OPTIONS, f"{_GIT} log --no-ext-diff --no-textconv"),
    Reader("git show", _GIT_OPTIONS, f"{_GIT} show --no-ext-diff --no-textconv"),
    Reader("git ls-files", (), f"{_GIT} ls-files"),
)
_FIND_OPTIONS = (
    "-name",
    "-iname",
    "-path",
    "-type",
    "-maxdepth",
    "-mindepth",
    "-size",
    "-mtime",
    "-not",
    "-o",
    "-print",
)


@dataclass(frozen=True)
class Readers:
    readers: tuple[Reader, ...]
    backslash_escapes: bool = True

    def guidance(self) -> str:
        names = (
            f"{each.name} ({' '.join(each.options)})" if each.options else each.name for each in self.readers
        )
        return f"One command at a time, with no pipes, variables or wildcards, of: {', '.join(names)}."

    def parse(self, command: str) -> list[str]:
        """The program and its arguments. Raises ValueError with the reason if it may do more than read."""
        text = command.strip() if self.backslash_escapes else command.strip().replace("\\", "\\\\")
        if found := _SHELL_SYNTAX.search(_QUOTED.sub("", text)):
            raise ValueError(f"There is no shell here to read {found[0]!r}.")
        words = shlex.split(text)
        for reader in self.readers:
            name = reader.name.split()
            if words[: len(name)] == name:
                arguments = words[len(name) :]
                if refused := [word for word in arguments if not reader.allows(word)]:
                    raise ValueError(f"The option {refused[0]} is not allowed.")
                return [*(reader.runs or reader.name).split(), *arguments]
        raise ValueError("That command is not on the list.")


LINUX_READERS = Readers(
    (
        *map(Reader, ("ls", "cat", "head", "tail", "wc", "grep", "stat", "du", "pwd")),
        Reader("diff", ("-u", "-r", "-q")),
        Reader("find", _FIND_OPTIONS),
        *_GIT_READERS,
    )
)
WINDOWS_READERS = Readers((*map(Reader, ("where", "findstr", "fc")), *_GIT_READERS), backslash_escapes=False)
