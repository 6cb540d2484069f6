"""A branch holds a job's files as the user's `git add` would store them. Plain git stands in for the job."""

import pytest

from guestyard.client.local.branches import make_branch
from tests.cli.repositories import repository, sh

START = r"""printf 'one\r\n' > committed-crlf; git add .
git config core.autocrlf true; git config filter.secret.clean ./hide
printf '#!/bin/sh\ntr a-z n-za-m' > hide; chmod +x hide; echo '*.key filter=secret' > .gitattributes
printf 'one\r\n' | tee edited > untouched; echo abc | tee edited.key > untouched.key"""
EDIT = r"printf 'two\r\n' | tee -a edited committed-crlf > new; echo def >> edited.key"


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "repo", START)


def take(repo, work):
    """Gives the number of commits on the new branch."""
    sh(repo.parent, "cp -a repo guest")
    sh(
        repo.parent / "guest",
        "git config core.autocrlf false; git config --remove-section filter.secret; rm .git/index\n"
        f"git read-tree HEAD; {work}\ngit add -A; git commit -qm save; git bundle create -q ../bundle HEAD",
    )
    return make_branch(repo, "job", repo.parent / "bundle", repo.parent / "no patch", "")


def test_the_branch_has_what_the_user_would_have_committed(repo):
    assert take(repo, f"{EDIT}; git commit -qam own; echo more > new.key") == 2

    wanted = sh(repo, f"{EDIT}; git add -u; git write-tree; echo more > new.key; git add -A; git write-tree")
    assert sh(repo, "git rev-parse job~^{tree} job^{tree}") == wanted
    assert sh(repo, "git log --format=%s job; git show job:new.key") == "save\nown\nfirst\nzber"


def test_a_commit_that_only_holds_the_work_trees_form_is_left_out(repo):
    assert take(repo, "echo x > plain; git add plain; git commit -qm own") == 1
    assert sh(repo, "git rev-parse job") == sh(repo.parent / "guest", "git rev-parse HEAD~")


def test_a_job_that_changed_nothing_gives_no_branch(repo):
    assert (take(repo, "true"), sh(repo, "git branch --list job")) == (0, "")


def test_a_job_cannot_change_which_filter_runs(repo):
    take(repo, r"printf '#!/bin/sh\necho replaced' > hide; : > .gitattributes; echo abc > new.key")
    assert sh(repo, "git show job:new.key") == "nop"
