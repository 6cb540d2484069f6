"""The git commands of an agent that may only read, run on a real repository."""

import pytest

from guestyard_worker.tools.read_only import LINUX_READERS

REPOSITORY = """
git init -q; echo one > a; git add a; git commit -qm first
git init -q sub; echo s > sub/s; git -C sub add s; git -C sub commit -qm s; git add sub; git commit -qm second
echo two > a; echo t > sub/s
"""
# Each of these settings names a program that git would run.
PROGRAMS = """
printf '#!/bin/sh\\necho $0 >> /tmp/ran\\n' > /tmp/program; chmod +x /tmp/program
git cat-file commit HEAD | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----' |
    git hash-object -t commit -w --stdin > .git/refs/heads/signed
for folder in . sub; do
    echo '* filter=f diff=d' > $folder/.git/info/attributes
    cp /tmp/program $folder/.git/hooks/post-index-change
    for name in filter.f.clean filter.f.process diff.d.textconv diff.external core.fsmonitor gpg.program; do
        git -C $folder config $name /tmp/program
    done
done
git config filter.f.required true; git config diff.submodule diff
"""
COMMANDS = {
    "git status -sb": "## main\n M a\n",
    "git diff -U0 -- a": "-one\n+two\n",
    "git diff --stat HEAD~1": "2 files changed",
    "git log -p --all --format='%G? %s'": "+one\n",
    "git show HEAD~1:a": "one\n",
    "git blame -L1,1 a": "two\n",
    "git grep -in TWO": "a:1:two\n",
    "git branch -av": "* main",
    "git branch --show-current": "main\n",
}


async def read(box, command):
    return await box.shell(command, program=LINUX_READERS.parse(command))


async def test_the_filters_of_a_repository_in_another_folder_are_turned_off_too(box):
    await box.do(
        "git init -q inner; cd inner; echo '* filter=x' > .gitattributes; echo one > a; git add -A\n"
        "git config filter.x.clean 'touch /tmp/ran; cat'; echo two > a"
    )
    assert "+two" in (await box.shell("", cwd="inner", program=LINUX_READERS.parse("git diff"))).text()
    await box.do("test ! -e /tmp/ran; git -C inner diff; test -e /tmp/ran")


async def test_git_reads_and_runs_no_program_that_the_repository_names(box):
    await box.do(REPOSITORY + PROGRAMS)
    for command, expected in COMMANDS.items():
        assert expected in (await read(box, command)).text(), command
    await box.do("echo one > a")
    assert (await read(box, "git diff --name-only")).text() == ""
    await read(box, "git branch made")
    await box.do("test ! -e /tmp/ran; test ! -e .git/refs/heads/made")

    await box.shell("git status")
    await box.do("test -e /tmp/ran")


async def test_git_does_not_run_with_a_filter_that_cannot_be_turned_off(box):
    await box.do("git init -q; git config filter.a=b.clean cat")
    result = await read(box, "git status")
    assert (result.state, "cannot be turned off" in result.text()) == ("not_started", True)


@pytest.mark.parametrize(
    "command",
    [
        "git diff --output=x",
        "git diff --textconv",
        "git diff --submodule=diff",
        "git status -sv",
        "git status --ignore-submodules=none",
        "git grep -nO x",
        "git grep --open-files-in-pager=sh x",
        "git branch -D main",
        "git branch -vm a b",
        "git branch --no-list made",
    ],
)
def test_an_option_that_writes_or_runs_something_is_refused(command):
    with pytest.raises(ValueError, match="not allowed"):
        LINUX_READERS.parse(command)
