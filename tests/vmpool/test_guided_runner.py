"""What the runner does for a guided agent, called in this process on real files."""

import os
import subprocess
from pathlib import Path

import pytest

from guestyard_vmpool.runner import changes
from guestyard_vmpool.runner.safeguards import RuinousError
from tests.vmpool.test_file_tools import refusal, use


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed_by(command, **request):
    def run():
        subprocess.run(["bash", "-c", command], check=True)
        return {}

    found = changes.with_changes({"command": command, "is_guided": True} | request, run).get("changes")
    return found and {kind: paths for kind, paths in found.items() if paths}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a.txt", {}),
        ("sed -i s/none/x/ a.txt", {}),
        ("sed -i s/one/two/ a.txt", {"changed": ["a.txt"]}),
        ("chmod +x *.txt", {"changed": ["a.txt"]}),
        ("echo more >> .github/b", {"changed": [".github/b"]}),
        ("mkdir d; mv a.txt d", {"created": ["d/", "d/a.txt"], "deleted": ["a.txt"]}),
        ("mkfifo pipe; ln -s / root", {"created": ["pipe", "root"]}),
        ("touch $'\\xff'", {"created": ["\ufffd"]}),
        ("git init -q", {"created": [".git/"]}),
        ("mkdir node_modules v; touch node_modules/a v/pyvenv.cfg", {"created": ["node_modules/", "v/"]}),
        ("python3 -c 'import py_compile; py_compile.compile(\"a.txt\")'", {}),
        ("mkdir __pycache__", {"created": ["__pycache__/"]}),
        ("touch {10..21}", {"created": [str(number) for number in range(10, 20)], "more": 2}),
        (f"touch {'n' * 201}", {"more": 1}),
    ],
)
def test_a_commands_changes_are_found(command, expected):
    Path("a.txt").write_text("one\n")
    os.mkdir(".github")
    Path(".github/b").write_text("b\n")

    assert changed_by(command) == expected


def test_nothing_is_said_of_a_large_project_or_to_another_agent(monkeypatch):
    assert changed_by("", is_guided=False) is None
    monkeypatch.setattr(changes, "MAX_WATCHED", 2)
    assert changed_by("touch a b") == {"created": ["a", "b"]}
    assert changed_by("touch c") is None
    assert changed_by("rm c") is None


@pytest.mark.parametrize(
    ("name", "before", "operation", "fields", "cause"),
    [
        ("a", "one line\n" * 9, "write", {"content": "one line\n"}, "most of it would be lost"),
        ("a.json", '{"a": 1}', "write", {"content": '"a": 2'}, "invalid JSON, at line 1"),
        ("a.py", "a = 1\nb = (2)\n", "edit", {"old": "2)", "new": "3"}, "invalid Python 3.*, at line 2"),
    ],
)
def test_a_ruinous_change_is_refused_only_to_a_guided_agent(name, before, operation, fields, cause):
    Path(name).write_text(before)
    with pytest.raises(RuinousError, match=cause):
        use(operation, name, is_guided=True, **fields)
    assert Path(name).read_text() == before

    use(operation, name, **fields)
    assert Path(name).read_text() != before


@pytest.mark.parametrize(
    ("name", "before", "content", "is_warned"),
    [
        ("a.py", "", "def f(", True),
        ("a.py", "def f(", "def g(", True),
        ("a.json", "", "{", True),
        ("a.json", "{} // a", "{} // b", False),
        ("a.json", "{}", "\ufeff[]", False),
        ("a.py", "a = 1", "raise SystemExit('\\d')", False),
        ("version", "1.4.2-beta\n", "2\n", False),
    ],
)
def test_other_writes_are_made_with_at_most_a_warning(name, before, content, is_warned):
    if before:
        Path(name).write_text(before)
    said = use("write", name, content=content, is_guided=True).text()

    assert ("Warning" in said, Path(name).read_text().strip()) == (is_warned, content.strip())


def test_a_path_with_a_stray_first_slash_is_answered_with_the_whole_path(tmp_path):
    Path("guestyard-notes").write_text("a")

    assert refusal("read", "/guestyard-notes").endswith(f"Did you mean {tmp_path.resolve()}/guestyard-notes?")
