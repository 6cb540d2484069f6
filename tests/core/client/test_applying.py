"""A job's patch and bundle, taken into a folder or onto a branch. Plain git stands in for the job."""

import pytest

from guestyard.client.local.branches import make_branch, repository_for_branch
from guestyard.client.local.packing import SourceLimits, pack_folder
from guestyard.client.local.patches import PatchError, apply_patch, changes_in, is_applied
from guestyard.types.errors import SetupError
from tests.cli.repositories import contents, repository, sh

START = r"""printf 'one\r\ntwo\r\n' > crlf.txt; printf 'one\n' > lf.txt; printf '\0\1' > binary
seq 100 > moved; mkdir -p gone/deep was-folder; touch gone/deep/x was-folder/x; echo f > was-file
ln -s gone was-link; echo 1 | tee tool private 'sp ace "é"*' -- > /dev/null
ln -s one link; chmod 600 private moved"""
CHANGE = r"""printf 'one\r\n2 \r\n' > crlf.txt; printf 'trailing  \n\n' >> lf.txt; printf '\0\2' > binary
mkdir new; mv moved new/place; rm -r gone was-*; echo f > was-folder; mkdir was-file was-link
echo x | tee was-file/x was-link/x; chmod +x tool; echo 2 | tee -a private sp* > ./-n; touch empty
ln -sfn /etc/passwd link"""
DIFF = "git diff --cached --binary --full-index -M"


@pytest.fixture
def patch_for(tmp_path):
    """Makes the change in a copy of the folder, which is `tmp_path / "guest"`."""

    def make(folder, change):
        sh(tmp_path, f"cp -a {folder} guest; rm -rf guest/.git")
        guest = repository(tmp_path / "guest", "echo '* -text -filter' > .git/info/attributes")
        sh(guest, f"{change}\ngit add -A; {DIFF} > ../patch")
        return tmp_path / "patch"

    return make


@pytest.mark.parametrize("place", ["plain", "repo", "repo/sub"])
def test_every_kind_of_change_arrives_whatever_the_users_git_settings(
    tmp_path, patch_for, monkeypatch, place
):
    folder = tmp_path / place
    sh(folder, f"{START}; echo '*.txt text eol=crlf' > .gitattributes")
    if place != "plain":
        repository(tmp_path / "repo", "git config core.autocrlf true")
    (tmp_path / "config").write_text("[apply]\nwhitespace = fix\n[core]\nautocrlf = true\nsymlinks = false")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    patch, git_files = patch_for(folder, CHANGE), contents(tmp_path / "repo/.git", with_git=True)

    assert not is_applied(patch, folder)
    apply_patch(patch, folder)

    assert contents(folder) == contents(tmp_path / "guest")
    assert contents(tmp_path / "repo/.git", with_git=True) == git_files


def test_changes_are_listed_with_their_lines_and_old_names(tmp_path, patch_for):
    sh(tmp_path / "plain", "seq 100 > a; echo 1 > z")
    changes = changes_in(patch_for(tmp_path / "plain", r"mv a b; seq 3 > z; printf '\0' > c"))

    listed = [(change.old_path, change.path, change.lines) for change in changes]
    assert listed == [("a", "b", (0, 0)), ("c", "c", None), ("z", "z", (2, 0))]


def test_edits_elsewhere_in_a_file_stay_and_a_second_apply_is_recognised(tmp_path, patch_for):
    folder = tmp_path / "plain"
    sh(folder, "seq 20 > a")
    patch = patch_for(folder, "sed -i s/^15/job/ a")
    sh(folder, "sed -i 1imine a")
    apply_patch(patch, folder)

    assert (sh(folder, "grep '[a-z]' a"), is_applied(patch, folder)) == ("mine\njob", True)


@pytest.mark.parametrize(
    ("meanwhile", "named"),
    [
        ("echo mine > lf.txt; rm binary; echo mine > empty", ["lf.txt", "binary", "empty"]),
        # Git finds no fault with these, so they fail when other files have been replaced already.
        ("touch was-folder/ignored", ["was-folder"]),
        ("touch new", ["new/place"]),
        ("ln -s ../outside new", ["new/place"]),
        ("mv gone ../outside; ln -s ../outside/gone gone", ["gone/deep/x"]),
    ],
)
def test_a_patch_that_does_not_apply_changes_nothing_and_names_the_files(
    tmp_path, patch_for, meanwhile, named
):
    folder = tmp_path / "plain"
    sh(folder, f"{START}; mkdir ../outside")
    patch = patch_for(folder, CHANGE)
    sh(folder, meanwhile)
    before = contents(tmp_path)

    with pytest.raises(PatchError) as refusal:
        apply_patch(patch, folder)
    assert [name for name in named if name in str(refusal.value)] == named
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", [".git/hooks/pre-commit", "sub/.GIT/config", "../outside", "link/x"])
def test_a_patch_cannot_write_in_git_outside_or_through_its_own_link(tmp_path, name):
    def new(path, mode, text):
        header = f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
        return f"{header}@@ -0,0 +1 @@\n+{text}\n\\ No newline at end of file\n"

    repo = repository(tmp_path / "repo")
    (tmp_path / "patch").write_text(new("link", 120000, tmp_path) + new(name, 100755, "x"))
    before = contents(tmp_path, with_git=True)

    with pytest.raises(PatchError):
        apply_patch(tmp_path / "patch", repo)
    assert contents(tmp_path, with_git=True) == before


def branch_from(folder, tmp_path, work):
    """Sends the folder, does the work in the copy, and takes the result onto the branch `fix`."""
    with (tmp_path / "sent").open("wb") as file:
        pack_folder(folder, file, SourceLimits())
    sh(
        tmp_path / "guest",
        f"""tar xf ../sent; git init -q; find .git -name '*.pack' -exec git index-pack {{}} ';'
        git add -A; base=$(git write-tree); {work}
        git add -A; git diff --cached --quiet || git commit -qm saved
        {DIFF} $base > ../patch; git bundle create -q ../bundle HEAD --all""",
    )
    before = contents(folder), sh(folder, "git ls-files --stage; git symbolic-ref HEAD")
    count = make_branch(folder, "fix", tmp_path / "bundle", tmp_path / "patch", "the task")
    assert (
        contents(folder),
        sh(folder, "git fsck --strict >&2; git ls-files --stage; git symbolic-ref HEAD"),
    ) == before
    return count


WORK = """git switch -qc side; touch b; git add b; git commit -qm side; git switch -q main
echo fix >> a; git commit -qam fix; git merge -q side -m merge; touch uncommitted"""


@pytest.mark.parametrize("clone", ["", "--depth=2"], ids=["whole", "shortened"])
def test_a_branch_descends_from_the_users_commits_and_keeps_the_agents(tmp_path, clone):
    sh(repository(tmp_path / "origin"), "for n in 2 3; do echo $n > a; git commit -qam $n; done")
    sh(tmp_path, f"git clone -q {clone} file://{tmp_path}/origin repo")
    repo = tmp_path / "repo"

    assert branch_from(repo, tmp_path, WORK) == 4
    assert sh(repo, "git merge-base main fix") == sh(repo, "git rev-parse main")
    assert sh(repo, "git log --first-parent --format=%s main..fix") == "saved\nmerge\nfix"
    same = "git rev-parse {}^{{tree}}" if clone else "git rev-parse {}"
    assert sh(repo, same.format("fix")) == sh(tmp_path / "guest", same.format("HEAD"))


@pytest.mark.parametrize(("place", "changed"), [("sub", "sub/a"), (".", "a")])
def test_with_no_common_history_the_patch_is_one_commit_on_head(tmp_path, place, changed):
    repo = repository(tmp_path / "repo", "mkdir sub; echo one | tee a sub/a")
    work = "echo fix >> a; git checkout -q --orphan unrelated"

    assert branch_from(repo / place, tmp_path, work) == 1
    assert sh(repo, "git log --format=%s fix; git diff --name-only main fix") == f"the task\nfirst\n{changed}"


def test_no_branch_is_made_of_nothing(tmp_path):
    repo = repository(tmp_path / "repo")
    assert (branch_from(repo, tmp_path, "true"), sh(repo, "git branch")) == (0, "* main")


def test_a_repository_with_no_commits_takes_a_branch(tmp_path):
    sh(tmp_path / "repo", "git init -qb main; touch a")
    assert branch_from(tmp_path / "repo", tmp_path, "touch b") == 1
    assert sh(tmp_path / "repo", "git ls-tree --name-only fix") == "a\nb"


@pytest.mark.parametrize("name", ["main", "main/x", "team", "a..b", "-x", "HEAD", "@{-1}", ""])
def test_a_branch_name_that_is_taken_or_invalid_is_refused(tmp_path, name):
    sh(repository(tmp_path / "repo"), "git switch -qc team/ada")
    with pytest.raises(SetupError, match=r"already exists|not a valid name"):
        repository_for_branch(tmp_path / "repo", name)
