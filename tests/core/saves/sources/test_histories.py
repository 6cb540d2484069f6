"""Repositories, as .git folders in an archive and as bundles."""

import zlib

import pytest

from guestyard.saves.sources import SourceError, git_folders, open_source
from guestyard.settings.files import FileSettings
from tests.core.saves.sources.archives import opened, read_all, refusal, sh, tar_entry, tree_of, write_tar

TREE = {"src": None, "src/a": b"2\n", "src/run": ("x", b""), "src/link": ("link", b"a")}


@pytest.fixture
def repo(tmp_path):
    sh(
        tmp_path,
        """
        git init -qb main repo; cd repo; mkdir src; echo 1 > src/a; git add .; git commit -qm one
        git tag -am first v1; git branch old/side
        echo 2 > src/a; touch src/run; chmod +x src/run; ln -s a src/link; git add .; git commit -qm two
        """,
    )
    return tmp_path / "repo"


def packed(folder):
    sh(folder, "tar czf ../source .")
    return folder.parent / "source"


def bundled(folder, what="--all"):
    sh(folder, f"git bundle create ../source {what}")
    return folder.parent / "source"


def refs_of(folder):
    lines = sh(folder, "git for-each-ref --format='%(refname) %(objectname)' refs/heads refs/tags")
    return dict(line.split() for line in lines.splitlines())


def subjects(repository):
    return repository.git.run("log", "--format=%s", repository.references.commit).decode().split()


@pytest.mark.parametrize("make", [packed, bundled])
@pytest.mark.parametrize("before", ["true", "git gc -q", "git gc -q; git branch -f old/side main"])
def test_branches_tags_and_commits_arrive(repo, make, before):
    sh(repo, f"{before}; git update-ref refs/remotes/origin/main HEAD")
    with opened(make(repo)) as (source, tree):
        [repository] = source.repositories
        assert (tree, source.left_out, repository.path) == (TREE, [], "")
        assert (repository.references.head, repository.references.refs) == ("refs/heads/main", refs_of(repo))
        assert subjects(repository) == ["two", "one"]


def test_hooks_configuration_and_alternates_stay_behind(repo, tmp_path):
    sh(repo, "git gc -q; git config remote.origin.url SECRET; echo SECRET > .git/hooks/pre-commit")
    sh(repo, "echo /SECRET > .git/objects/info/alternates; chmod u+w .git/objects/pack/*")
    sh(repo, "for index in .git/objects/pack/*.idx; do echo SECRET > $index; done")
    with opened(packed(repo)) as (source, _):
        assert subjects(source.repositories[0]) == ["two", "one"]
        kept = [file for file in (tmp_path / "scratch").rglob("*") if file.is_file()]
        assert not [file for file in kept if b"SECRET" in file.read_bytes()]


def test_a_shallow_clone(repo, tmp_path):
    sh(tmp_path, f"git clone -q --depth 1 file://{repo} clone")
    with opened(packed(tmp_path / "clone")) as (source, _):
        [repository] = source.repositories
        assert repository.references.shallow == [sh(repo, "git rev-parse HEAD")]
        assert subjects(repository) == ["two"]


def test_nested_detached_and_unborn_repositories(repo):
    # A local clone shares its objects through hard links.
    sh(repo, "git clone -q . lib/copy; git -C lib/copy checkout -q v1; git init -qb fresh new")
    with opened(packed(repo)) as (source, tree):
        assert {each.path: each.references.head for each in source.repositories} == {
            "": "refs/heads/main",
            "lib/copy": sh(repo, "git rev-parse old/side"),
            "new": "refs/heads/fresh",
        }
        assert (tree["lib/copy/src/a"], tree["new"]) == (b"1\n", None)


def test_an_archive_of_nothing_but_git(repo):
    sh(repo, "tar cf ../source .git")
    with opened(repo.parent / "source") as (source, tree):
        assert (tree, subjects(source.repositories[0])) == ({}, ["two", "one"])


def test_too_many_repositories_never_crowd_out_the_top_one(tmp_path, monkeypatch):
    monkeypatch.setattr(git_folders, "MOST_REPOSITORIES", 2)
    heads = (tar_entry(f"./{path}.git/HEAD", b"ref: refs/heads/main\n") for path in ("a/", "b/", ""))
    with opened(write_tar(tmp_path / "s", *heads)) as (source, _):
        assert [each.path for each in source.repositories] == ["", "a"]
        assert source.left_out == [("b/.git", "a source may hold at most 2 repositories")]


BLOB = ".git/objects/$(git rev-parse v1:src/a | sed 's|..|&/|')"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("rm .git/HEAD", "no HEAD"),
        ("echo nonsense > .git/HEAD", "damaged"),
        ("echo 'ref: refs/heads/../../x' > .git/HEAD", "damaged"),
        ("git rev-parse HEAD:src > .git/refs/heads/tree", "names a commit"),
        (f"rm -f {BLOB}", "incomplete"),
        (f"b={BLOB}; rm -f $b; echo nonsense > $b", "incomplete"),
        (
            f"b={BLOB}; rm -f $b; cp .git/objects/$(git rev-parse HEAD:src/a | sed 's|..|&/|') $b",
            "incomplete",
        ),
        ("echo nonsense > .git/objects/pack/a.pack", "packs"),
        (
            "git pack-refs --all; rm -rf .git/refs/heads/old; git rev-parse HEAD > .git/refs/heads/old",
            "folder",
        ),
        ("rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm one", "SHA-256"),
    ],
)
def test_an_unreadable_history_is_left_out_and_the_files_arrive(repo, damage, words):
    sh(repo, damage)
    with opened(packed(repo)) as (source, tree):
        [(path, why)] = source.left_out
        assert (tree, source.repositories, path) == (TREE, [], ".git")
        assert words in why


def test_an_alias_of_a_branch_is_left_out_alone(repo):
    expected = refs_of(repo)
    sh(repo, "git symbolic-ref refs/heads/master refs/heads/main")
    with opened(packed(repo)) as (source, _):
        assert source.repositories[0].references.refs == expected
        assert source.left_out == [(".git/refs/heads/master", "it does not name an object")]


def test_a_loose_object_that_inflates_without_end(tmp_path):
    entry = tar_entry(f".git/objects/aa/{'a' * 38}", zlib.compress(bytes(3_000_000)))
    with pytest.raises(SourceError, match=r"files\.history_mb"):
        read_all(write_tar(tmp_path / "s", entry), history_mb=1)


@pytest.mark.parametrize(
    ("before", "what", "head"),
    [
        ("git checkout -q old/side", "--all", "refs/heads/old/side"),
        ("git branch also", "--all", "refs/heads/main"),
        ("git branch -m master", "--branches", "refs/heads/master"),
        ("true", "old/side", "refs/heads/old/side"),
        ("true", "HEAD", None),
    ],
)
def test_which_commit_a_bundle_checks_out(repo, before, what, head):
    sh(repo, before)
    with opened(bundled(repo, what)) as (source, tree):
        assert source.repositories[0].references.head == (head or sh(repo, "git rev-parse HEAD"))
        assert tree["src/a"].decode().strip() == sh(repo, f"git show {head or 'HEAD'}:src/a")


def test_a_submodule_in_a_bundle_is_an_empty_folder(repo):
    sh(repo, f"git update-index --add --cacheinfo 160000,{'1' * 40},module; git commit -qm three")
    assert tree_of(bundled(repo)) == TREE | {"module": None}


def test_members_of_a_bundle_can_be_read_in_part(repo, tmp_path):
    sh(repo, "truncate -s 1M large; git add .; git commit -qm three")
    with open_source(bundled(repo), tmp_path / "scratch", FileSettings()) as source:
        starts = {member.path: next(member.blocks, b"")[:2] for member in source.members()}
    assert (starts["large"], starts["src/a"]) == (b"\0\0", b"2\n")


def test_bundles_that_are_refused_at_submission(repo):
    assert "only part of a history" in refusal(bundled(repo, "v1..main"))
    sh(repo, "git branch -m trunk")
    assert "Include HEAD" in refusal(bundled(repo, "--branches"))
    file = bundled(repo)
    whole = file.read_bytes()
    for data in (whole[:40], whole[:-30], whole[:-30] + bytes(30)):
        file.write_bytes(data)
        assert "damaged" in refusal(file)


def test_a_bundle_of_a_shallow_clone(repo, tmp_path):
    sh(tmp_path, f"git clone -q --depth 1 file://{repo} clone")
    with pytest.raises(SourceError, match=r"incomplete.*full clone"):
        read_all(bundled(tmp_path / "clone"))


def test_a_bundle_whose_files_are_over_the_limits(repo):
    sh(repo, "truncate -s 2M large; git add .; git commit -qm three")
    with pytest.raises(SourceError, match=r"files\.job_mb"):
        read_all(bundled(repo), job_mb=1)
    with pytest.raises(SourceError, match=r"files\.job_files"):
        read_all(bundled(repo), job_files=4)


def test_a_bundle_whose_tree_leaves_the_folder(repo):
    tree = r"$(printf '040000 tree %s\t..\n' $(git rev-parse HEAD:src) | git mktree)"
    sh(repo, f"git update-ref HEAD $(git commit-tree -m bad {tree})")
    with pytest.raises(SourceError, match="leaves its folder"):
        read_all(bundled(repo))
