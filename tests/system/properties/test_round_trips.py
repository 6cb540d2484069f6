"""Random trees go in as a source, change in a real sandbox, and come back exactly, by every way out."""

import asyncio
import base64
import io
import os
import random
import secrets
import shlex
import stat
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from hypothesis import Phase, given
from hypothesis import strategies as st

from tests.rig.deployment import secret
from tests.rig.model_server import call, say, shell
from tests.system.properties.seeded import examples

# A tree is {path: (mode, content)}, and has an entry for each of its folders.
FILE, EXECUTABLE, LINK, FOLDER = 0o100644, 0o100755, 0o120777, 0o40755
# "a", "a.b" and "a-" sort differently as files and as folders.
NAMES = [
    *("a", "A", "a.b", "a-", "b", "src", "build", "x.log", "keep.log", ".env", "aux.c"),
    *("two words", " lead", "trail ", "dot.", "-rf", "it's", '"q"', "back\\slash", "*", "[x]?", ":(top)"),
    *("#hash", "100%41", "$HOME", "caf\u00e9", "cafe\u0301", "日本語", "🙂", "n" * 120),
]
RULES = ["*.log", "!keep.log", "build/", ".env", "/b", "src/**/a", "two words", "\\#hash", "日*"]
TARGETS = ["a", "src", ".", "absent", "../outside", "/etc/passwd", "/", "a/../b", "caf\u00e9 x"]
GIT_ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
# What a job sees, as a file that can be downloaded.
SHOW = "tar cf /tmp/view.tar --anchored --exclude=./.git --hard-dereference . && mv /tmp/view.tar ."


def is_within(path, folder):
    return f"{path}/".startswith(f"{folder}/")


def without_folders(tree):
    return {path: node for path, node in tree.items() if node[0] != FOLDER}


class Editor:
    """Makes random changes to a tree, and gives the shell command that does the same to a real folder."""

    def __init__(self, choose):
        self.tree = {}
        self.may_change_rules = True
        self._choose = choose

    def change(self):
        if not self._paths(FILE, EXECUTABLE):
            return self.create()
        kinds = [self.create, self.flip_mode, self.rename, self.remove, *[self.replace, self.edit] * 2]
        return self._choose.choice(kinds + [self.write_rules] * self.may_change_rules)()

    def create(self):
        return self._put(self._new_path())

    def replace(self):
        """A file, a link or a folder gives way to any of the three."""
        path = self._choose.choice(self._paths())
        command = f"{self._remove(path)}; {self._put(path)}"
        if self.tree[path][0] == FOLDER and self._choose.random() < 0.5:
            return f"{command}; {self._put(f'{path}/a')}"
        return command

    def edit(self):
        path = self._choose.choice(self._paths(FILE, EXECUTABLE))
        mode, old = self.tree[path]
        # The last keeps the size, and so hides from whatever compares only sizes and rough times.
        new = self._choose.choice([old[:2000] + b"more\r\n", self._content(), old[:2000][::-1]])
        return self._write(path, mode, new)

    def flip_mode(self):
        path = self._choose.choice(self._paths(FILE, EXECUTABLE))
        mode = FILE if self.tree[path][0] == EXECUTABLE else EXECUTABLE
        self.tree[path] = mode, self.tree[path][1]
        return f"chmod {mode & 0o777:o} {_word(path)}"

    def rename(self):
        old = self._choose.choice(self._paths())
        if not self.may_change_rules and f"{old}/.gitignore" in self.tree:
            return self.create()
        new = self._new_path(outside=old)
        for path in [path for path in self.tree if is_within(path, old)]:
            self.tree[new + path.removeprefix(old)] = self.tree.pop(path)
        return f"mv {_word(old)} {_word(new)}"

    def remove(self):
        return self._remove(self._choose.choice(self._paths()))

    def write_rules(self):
        folder = self._choose.choice(["", "", *(f"{path}/" for path in self._paths(FOLDER))])
        rules = self._choose.choice(["\n", "\r\n"]).join(self._choose.sample(RULES, 4))
        return self._write(f"{folder}.gitignore", FILE, rules.encode())

    def _paths(self, *modes):
        paths = (path for path in self.tree if not path.endswith(".gitignore"))
        return [path for path in paths if not modes or self.tree[path][0] in modes]

    def _new_path(self, outside="/"):
        folders = [
            path for path in self._paths(FOLDER) if path.count("/") < 2 and not is_within(path, outside)
        ]
        while True:
            folder = self._choose.choice(["", *(f"{path}/" for path in folders)])
            if (path := folder + self._choose.choice(NAMES)) not in self.tree:
                return path
            if (path := f"{path}{self._choose.randrange(1000)}") not in self.tree:
                return path

    def _content(self):
        lines = [f"line {self._choose.randrange(99)}".encode() for _ in range(self._choose.randrange(30))]
        copies = [content for mode, content in self.tree.values() if mode == FILE and len(content) < 2000]
        return self._choose.choice(
            [
                b"",
                b"\n".join(lines),
                b"\r\n".join([*lines, b""]),
                b"caf\xe9 \t\n\r\n-- \n\\ No newline at end of file\n",
                b"\0" + self._choose.randbytes(self._choose.randrange(1000)),
                *copies[:1],
            ]
        )

    def _put(self, path):
        mode = self._choose.choice([FILE, FILE, EXECUTABLE, LINK, FOLDER, FOLDER])
        if mode == FOLDER:
            self.tree[path] = FOLDER, b""
            return f"mkdir {_word(path)}"
        if mode == LINK:
            target = self._choose.choice(TARGETS)
            self.tree[path] = LINK, target.encode()
            return f"ln -s {shlex.quote(target)} {_word(path)}"
        return self._write(path, mode, self._content())

    def _write(self, path, mode, content):
        self.tree[path] = mode, content
        encoded = base64.b64encode(content).decode()
        return f"echo '{encoded}' | base64 -d > {_word(path)}; chmod {mode & 0o777:o} {_word(path)}"

    def _remove(self, gone):
        self.tree = {path: node for path, node in self.tree.items() if not is_within(path, gone)}
        return f"rm -r {_word(gone)}"


def _word(path):
    return shlex.quote(f"./{path}")


def git(folder, *arguments, given=None):
    command = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.org", *arguments]
    done = subprocess.run(
        command, cwd=folder, input=given, env=os.environ | GIT_ENVIRONMENT, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode()


def write_tree(tree, scratch):
    """In a new folder, which is an empty repository."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for path, (mode, content) in tree.items():
        (folder / path if mode == FOLDER else (folder / path).parent).mkdir(parents=True, exist_ok=True)
        if mode == LINK:
            (folder / path).symlink_to(content.decode())
        elif mode != FOLDER:
            (folder / path).write_bytes(content)
            (folder / path).chmod(mode & 0o777)
    git(folder, "init", "--quiet", "--template=")
    return folder


def as_tar(folder, *options):
    return subprocess.run(["tar", "cz", *options, "."], cwd=folder, capture_output=True, check=True).stdout


def as_zip(tree):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, (mode, content) in tree.items():
            info = zipfile.ZipInfo(f"top/{path}{'/' * (mode == FOLDER)}")
            info.external_attr = mode << 16
            archive.writestr(info, content)
    return buffer.getvalue()


def read_tar(data):
    tree = {}
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        for info in archive.getmembers()[1:]:
            if info.isreg():
                node = EXECUTABLE if info.mode & stat.S_IXUSR else FILE, archive.extractfile(info).read()
            else:
                node = (FOLDER, b"") if info.isdir() else (LINK, info.linkname.encode())
            tree[info.name.removeprefix("./")] = node
    return tree


def read_files(folder):
    return without_folders(read_tar(as_tar(folder, "--anchored", "--exclude=./.git")))


def not_ignored(tree, scratch):
    """Its files and links, as git itself chooses them."""
    listed = git(write_tree(tree, scratch), "ls-files", "-z", "--others", "--exclude-standard")
    return {path: tree[path] for path in listed.split("\0")[:-1]}


class RoundTrip:
    def __init__(self, http, model, scratch, seed):
        self._http, self._model, self._scratch = http, model, scratch
        self._choose = random.Random(seed)
        self._editor = Editor(self._choose)
        self._project = f"p{secrets.token_hex(4)}"
        self._commits = []

    def check(self):
        for _ in range(self._choose.randint(5, 40)):
            self._editor.create()
        self._editor.write_rules()
        self._editor.tree["large"] = FILE, self._choose.randbytes(self._choose.choice([5000, 600_000]))
        source = self._source()
        before = dict(self._editor.tree)
        upload = self._http.post("/v1/uploads", files={"file": ("source", source)}).json()["id"]
        job = self._run(task=self._task(), source={"upload": upload}, project=self._project)
        after, route = self._editor.tree, f"/v1/jobs/{job['id']}"
        visible = not_ignored(after, self._scratch)

        self._check_files(route, after)
        self._check_diff(route, before, after, visible)
        for bundle in (f"{route}/bundle", f"/v1/projects/{self._project}/bundle"):
            self._check_bundle(bundle, job["saved"]["commit"], visible)
        for start in ({"follows": job["id"]}, {"project": self._project}):
            viewer = self._run(script=SHOW, **start)
            assert read_tar(self._get(f"/v1/jobs/{viewer['id']}/files/view.tar").content) == after, start
        self._http.delete(f"/v1/projects/{self._project}")

    def _source(self):
        editor, kind = self._editor, self._choose.choice(["tar", "zip", "repository", "bundle"])
        if kind == "zip":
            return as_zip(editor.tree)
        folder = write_tree(editor.tree, self._scratch)
        if kind == "tar":
            return as_tar(folder, "--anchored", "--exclude=./.git")
        # Git does not ignore a file that is committed, so new rules would not be the whole story.
        editor.may_change_rules = False
        git(folder, "add", "--all")
        git(folder, "commit", "--quiet", "--message=First")
        self._commits = git(folder, "rev-list", "HEAD").split()
        if kind == "repository":
            return as_tar(folder)
        git(folder, "bundle", "create", "../bundle", "--all")
        git(self._scratch, "clone", "--quiet", "bundle", "from-bundle")
        editor.tree = read_tar(as_tar(self._scratch / "from-bundle", "--anchored", "--exclude=./.git"))
        return (self._scratch / "bundle").read_bytes()

    def _task(self):
        """A few rounds of changes with a save after each, so that saves build on each other."""
        steps = []
        for _ in range(self._choose.randint(1, 3)):
            commands = [self._editor.change() for _ in range(self._choose.randint(1, 10))]
            if self._commits and self._choose.random() < 0.5:
                commands.append("git add --all; git commit --quiet --allow-empty --message=Mine")
            steps += [shell("\n".join(commands)), call("commit", message="Save")]
        return self._model.script(*steps[:-1], say("Done."))

    def _check_files(self, route, tree):
        files, listing = without_folders(tree), self._get(f"{route}/files").json()
        empty = sorted(tree.keys() - files.keys() - {path.rpartition("/")[0] for path in tree})
        assert sorted(listing["empty_folders"]) == empty
        assert files == {
            each["path"]: (
                LINK if each["link"] else EXECUTABLE if each["executable"] else FILE,
                self._get(f"{route}/files/{quote(each['path'])}").content,
            )
            for each in listing["files"]
        }
        with zipfile.ZipFile(io.BytesIO(self._get(f"{route}/files.zip").content)) as archive:
            zipped = {
                info.filename: (info.external_attr >> 16, archive.read(info)) for info in archive.infolist()
            }
        assert zipped == files | {f"{path}/": (FOLDER, b"") for path in empty}

    def _check_diff(self, route, before, after, visible):
        # An ignored file could be in the way of the patch, which may not touch it. So only those are there
        # that the job's new rules no longer ignore.
        original = not_ignored(before, self._scratch)
        original |= {path: node for path, node in without_folders(before).items() if path in visible}
        now_ignored = {path: original[path] for path in original.keys() & without_folders(after).keys()}
        folder = write_tree(original, self._scratch)
        if patch := self._get(f"{route}/diff").content:
            git(folder, "apply", "--whitespace=nowarn", given=patch)
        assert read_files(folder) == now_ignored | visible

    def _check_bundle(self, route, commit, visible):
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (folder / "bundle").write_bytes(self._get(route).content)
        git(folder, "clone", "--quiet", "bundle", "clone")
        git(folder / "clone", "fsck", "--strict")
        history = git(folder / "clone", "rev-list", "HEAD").split()
        assert (history[0], read_files(folder / "clone")) == (commit, visible)
        assert set(self._commits) <= set(history)

    def _get(self, route):
        response = self._http.get(route)
        assert response.status_code == 200, f"{route}: {response.text}"
        return response

    def _run(self, **request):
        response = self._http.post("/v1/jobs", json=request)
        assert response.status_code == 202, response.text
        job = self._get(f"/v1/jobs/{response.json()['id']}?wait=60").json()
        assert (job["state"], job["files_note"]) == ("done", None), job["report"]
        return job


@pytest.mark.slow
@pytest.mark.timeout(300 * int(os.environ.get("PROPERTY_SCALE", "1")))
async def test_a_random_tree_comes_back_exactly(yard, model, tmp_path):
    # A smaller seed is no simpler, so there is nothing to shrink.
    @examples(12, phases=[Phase.explicit, Phase.generate])
    @given(seed=st.integers(0, 2**32))
    def there_and_back(seed):
        with tempfile.TemporaryDirectory(dir=tmp_path) as scratch:
            RoundTrip(http, model, Path(scratch), seed).check()

    with httpx.Client(
        base_url=yard.url, headers={"Authorization": f"Bearer {secret('alice')}"}, timeout=90
    ) as http:
        await asyncio.to_thread(there_and_back)
