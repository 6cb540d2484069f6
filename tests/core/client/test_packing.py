"""What `--dir` sends of a folder."""

import os
import tarfile

import pytest

from guestyard.client.local.packing import SourceLimits, check_archive, pack_folder
from guestyard.types.errors import SetupError
from tests.cli.repositories import contents, repository, sh

SMALL = SourceLimits(upload_mb=1)
# Eight commits of 200 kB each that do not compress.
GROW = "for n in $(seq 8); do head -c 200000 /dev/urandom > data; git add data; git commit -qm $n; done"


@pytest.fixture
def send(tmp_path):
    """Packs a folder, and unpacks it with usable repositories. Gives the copy and the notes."""

    def there(folder, limits=None, private=()):
        archive, copy, before = tmp_path / "sent.tgz", tmp_path / "copy", contents(folder, with_git=True)
        limits = limits or SourceLimits()
        with archive.open("wb") as file:
            notes = pack_folder(folder, file, limits, private)
        assert contents(folder, with_git=True) == before
        assert archive.stat().st_size <= limits.upload_mb << 20
        with tarfile.open(archive) as tar:
            assert all(name.startswith("./") for name in tar.getnames())
        sh(copy, f"tar xf {archive}")
        for git in list(copy.rglob(".git")):
            assert {path.name for path in git.rglob("*") if path.is_file()} <= {
                "HEAD",
                "packed-refs",
                "history.pack",
            }
            index = "find .git -name '*.pack' -exec git index-pack {} ';'"
            sh(git.parent, f"mkdir -p .git/refs .git/objects; {index}; git fsck --strict; git reset -q")
        return copy, " ".join(notes)

    return there


def test_the_work_tree_goes_as_it_stands_with_its_branches_and_tags_and_nothing_private(send, tmp_path):
    repo = repository(tmp_path / "repo", "touch changed deleted forced.log; mkdir was; touch was/x")
    sh(
        repo,
        """git branch side; git tag -am note v1; git remote add origin https://ada:secret@example.org/r
        git update-ref refs/remotes/origin/main HEAD; echo stashed > changed; git stash -q
        printf '*.log\\n.env\\nbuild/\\n' > .gitignore; echo mine >> .git/info/exclude
        mkdir -p build empty/inner new; touch .env new/.env new/file other.log mine build/x
        echo new > changed; chmod +x changed; rm deleted; ln -s /etc/passwd link
        mkdir ../outside; echo private > ../outside/x; rm -r was; ln -s ../outside was""",
    )
    copy, notes = send(repo)

    sent = {".gitignore", "changed", "empty", "empty/inner", "forced.log", "link", "new", "new/file", "was"}
    assert (contents(copy), notes) == ({name: contents(repo)[name] for name in sent}, "")
    assert sh(copy, "git show-ref") == sh(repo, "git show-ref --heads --tags")
    assert sh(copy, "git status --short") == sh(repo, "git status --short")
    assert sh(repo, "git rev-parse stash") not in sh(copy, "git cat-file --batch-all-objects --batch-check")


def test_a_plain_folder_keeps_what_its_gitignore_files_name_at_home(send, tmp_path):
    script = (
        "mkdir sub; echo .env > .gitignore; echo x > sub/.gitignore; touch .env x sub/{x,y,.env} $'tab\\t'"
    )
    sh(tmp_path / "plain", script)
    copy, notes = send(tmp_path / "plain")

    assert set(contents(copy, with_git=True)) == {".gitignore", "x", "sub", "sub/.gitignore", "sub/y"}
    assert r"'tab\t'" in notes


def test_private_files_stay_behind_unless_git_tracks_them(send, tmp_path):
    repo = repository(tmp_path / "repo")
    sh(repo, "touch guestyard.toml")
    copy, notes = send(repo, private=[repo / "a", repo / "guestyard.toml"])

    assert (set(contents(copy)), "guestyard.toml" in notes) == ({"a"}, True)


def test_submodules_and_nested_repositories_go_with_their_files_and_history(send, tmp_path):
    repository(tmp_path / "library", "echo .env > .gitignore; touch code")
    repo = repository(tmp_path / "repo", "git -c protocol.file.allow=always submodule -q add ../library lib")
    repository(repo / "deep/nested")
    sh(repo, "touch lib/.env lib/untracked")
    copy, _ = send(repo)

    assert set(contents(repo)) - set(contents(copy)) == {"lib/.env"}
    for name in ("lib", "deep/nested"):
        assert sh(copy / name, "git rev-parse HEAD") == sh(repo / name, "git rev-parse HEAD")


def test_a_linked_work_tree_with_a_detached_head_goes(send, tmp_path):
    repo = repository(tmp_path / "repo")
    sh(repo, "git worktree add -q --detach ../linked; cd ../linked; git commit -qm second --allow-empty")
    copy, _ = send(tmp_path / "linked")

    assert sh(copy, "git log --format=%s%d") == "second (HEAD)\nfirst (main)"


def test_a_repository_with_no_commits_keeps_the_name_of_its_branch(send, tmp_path):
    sh(tmp_path / "repo", "git init -qb trunk; touch a")
    copy, notes = send(tmp_path / "repo")

    assert (sh(copy, "git branch --show-current; ls"), notes) == ("trunk\na", "")


def test_a_subfolder_goes_without_history_and_under_its_repositorys_ignore_rules(send, tmp_path):
    repo = repository(tmp_path / "repo", "echo .env > .gitignore; mkdir sub; touch sub/a sub/.env")
    copy, notes = send(repo / "sub")

    assert (set(contents(copy, with_git=True)), "subfolder" in notes) == ({"a"}, True)


def test_a_folder_that_its_repository_ignores_is_a_plain_folder(send, tmp_path):
    repo = repository(tmp_path / "repo", "echo scratch > .gitignore; mkdir scratch; touch scratch/a")
    assert set(contents(send(repo / "scratch")[0])) == {"a"}


def test_gits_own_folder_is_refused_because_it_holds_settings(send, tmp_path):
    with pytest.raises(SetupError, match="not a work tree"):
        send(repository(tmp_path / "repo") / ".git")


@pytest.mark.slow
def test_a_history_that_is_too_large_is_shortened(send, tmp_path):
    repo = repository(tmp_path / "repo")
    sh(repo, f"git tag old; {GROW}; git tag -am note new")
    copy, notes = send(repo, SMALL)

    assert "shortened to the newest 4 commits" in notes
    assert sh(copy, "git log --format=%s%d; git status --short") == "8 (HEAD -> main, tag: new)\n7\n6\n5"


def test_only_the_files_go_if_not_even_one_commit_fits(send, tmp_path):
    copy, notes = send(repository(tmp_path / "repo", "head -c 700000 /dev/urandom > data"), SMALL)
    assert (set(contents(copy, with_git=True)), "only its files" in notes) == ({"data"}, True)


@pytest.mark.parametrize(
    ("option", "said", "log"), [("--depth=3", "shallow", "8 7 6"), ("--filter=blob:none", "partial", "8")]
)
def test_a_clone_that_lacks_history_gets_a_root_of_its_own(send, tmp_path, option, said, log):
    sh(repository(tmp_path / "repo"), f"{GROW}; git config uploadpack.allowFilter true")
    sh(tmp_path, f"git clone -q {option} file://{tmp_path}/repo clone")
    copy, notes = send(tmp_path / "clone")

    assert (sh(copy, "git log --format=%s").split(), said in notes) == (log.split(), True)


@pytest.mark.parametrize(
    ("script", "limits", "said"),
    [
        ("head -c 2000000 /dev/urandom > big/data", SMALL, "files.upload_mb"),
        ("truncate -s 100G big/data", SourceLimits(), "files.job_mb"),
        ("touch big/{1,2,3}", SourceLimits(job_files=3), "files.job_files"),
    ],
)
def test_a_folder_that_is_too_large_is_refused_and_its_largest_part_is_named(tmp_path, script, limits, said):
    sh(tmp_path / "plain", f"mkdir big; touch a; {script}")
    with (tmp_path / "sent").open("wb") as file, pytest.raises(SetupError, match=f"{said}.* parts are big"):
        pack_folder(tmp_path / "plain", file, limits)


def test_an_archive_that_is_too_large_is_refused_before_it_is_sent(tmp_path):
    (tmp_path / "big.zip").write_bytes(os.urandom(2**21))
    with pytest.raises(SetupError, match=r"it takes 2\.0 MiB"):
        check_archive(tmp_path / "big.zip", SMALL)
