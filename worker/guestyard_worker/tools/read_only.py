"""The commands of an agent that may only read. They get no shell, and no option that writes or runs."""

import re
import shlex
from dataclasses import dataclass

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\n]")
# A longer list is shown only when an option is refused, to keep the tool's description short.
_OPTIONS_IN_GUIDANCE = 12


@dataclass(frozen=True)
class Reader:
    """`options` lists all that it may take. Without the list, it has none that writes or runs a program."""

    name: str
    options: tuple[str, ...] | None = None
    # What is run, where the program's own settings could otherwise make it run another.
    runs: str | None = None

    def allows(self, word: str) -> bool:
        # A list of what is allowed, because programs also take abbreviations of what is not.
        if self.options is None or not word.startswith("-") or re.fullmatch(r"--|-\d+[kMG]?", word):
            return True
        # Such as -sb, -U3 or -L1,20.
        if short := re.fullmatch(r"-([A-Za-z]+)[\d,]*", word):
            return word in self.options or all(f"-{letter}" in self.options for letter in short[1])
        return word.partition("=")[0] in self.options

    def summary(self) -> str:
        is_short = self.options and len(self.options) <= _OPTIONS_IN_GUIDANCE
        return f"{self.name} ({' '.join(self.options or ())})" if is_short else self.name


# The runner also turns off the repository's filters and transports, which no fixed option can do.
_GIT = (
    "git --no-pager --no-optional-locks -c core.fsmonitor=false -c log.showSignature=false"
    " -c gpg.program= -c gpg.x509.program= -c gpg.ssh.program="
)
# A submodule has a configuration of its own, so git does not enter one.
_PLAIN_DIFF = "--no-ext-diff --no-textconv --ignore-submodules=dirty --submodule=short"
_DIFF = (
    "-p -s -U -w -b -M -R --stat --shortstat --numstat --summary --name-only --name-status --unified"
    " --diff-filter --word-diff --no-renames --no-color"
)
_LOG = (
    f"{_DIFF} -n -S -G -L -i --oneline --all --graph --decorate --format --pretty --date --max-count --follow"
    " --reverse --author --grep --since --until --no-merges --first-parent --no-patch"
)
# Each command, what is always added to it, and the options that it may take.
_GIT_COMMANDS = (
    (
        "status",
        "--ignore-submodules=dirty",
        "-s -b -u -uall -uno --short --branch --porcelain --untracked-files --ignored",
    ),
    ("diff", _PLAIN_DIFF, f"{_DIFF} --cached --staged --check --merge-base --exit-code --quiet"),
    ("log", _PLAIN_DIFF, _LOG),
    ("show", _PLAIN_DIFF, _LOG),
    ("blame", "--no-textconv", "-L -w -s -e -M -C --date"),
    (
        "grep",
        "--no-textconv --no-recurse-submodules",
        "-n -i -w -l -c -v -h -I -e -E -F -P -A -B -C --line-number --ignore-case --cached --untracked",
    ),
    ("branch --show-current", "", ""),
    ("branch", "--list", "-a -r -v --all --list --contains --merged --no-merged"),
    ("ls-files", "", ""),
)


def _git_readers(nowhere: str) -> tuple[Reader, ...]:
    """`nowhere` is a path that can hold no hook. `git diff` would run one as it refreshes the index."""
    return tuple(
        Reader(f"git {name}", tuple(options.split()), f"{_GIT} -c core.hooksPath={nowhere} {name} {added}")
        for name, added, options in _GIT_COMMANDS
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
        names = (each.summary() for each in self.readers)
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
                    allowed = " ".join(reader.options or ()) or "none"
                    raise ValueError(
                        f"The option {refused[0]} is not allowed. {reader.name} takes {allowed}."
                    )
                return [*(reader.runs or reader.name).split(), *arguments]
        raise ValueError("That command is not on the list.")


LINUX_READERS = Readers(
    (
        *map(Reader, ("ls", "cat", "head", "tail", "wc", "grep", "stat", "du", "pwd")),
        Reader("diff", ("-u", "-r", "-q")),
        Reader("find", _FIND_OPTIONS),
        *_git_readers("/dev/null"),
    )
)
WINDOWS_READERS = Readers(
    (*map(Reader, ("where", "findstr", "fc")), *_git_readers("NUL")), backslash_escapes=False
)
