"""A job that edits one line of a project of 5,000 files, against `git clone` and `git commit` of that tree.

The files are 20 MB of text in 250 folders. Both sides read them from the disk and write them to a tmpfs,
where a sandbox has its files. Git's repository is packed. The job's time includes starting its sandbox, and
saving durably in a folder of blobs. The two take turns.

The target is for a project of those files. One that also has their repository is shown beside it: that job
does all of git's work too, and the worker then checks the whole history.
"""

import os
import random
import shutil
import statistics
import string
import subprocess
import tempfile
import time
from pathlib import Path

from ops.bench.site import Site, timed_job
from ops.bench.table import spread

TARGET = 3
EDIT = "sed -i '1s/$/ edited/' part0/folder0/file0.txt"
COMMIT = "git commit -qam Edit"
_GIT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{role}_{fact}": "bench" for role in ("AUTHOR", "COMMITTER") for fact in ("NAME", "EMAIL")},
}


def shell(script: str, folder: Path | str) -> None:
    subprocess.run(["sh", "-ec", script], cwd=folder, env={"PATH": os.environ["PATH"], **_GIT}, check=True)


def write_tree(top: Path, count: int) -> None:
    """Files of 4 kB on average, which compress about as well as source code."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(2000)]
    for number in range(count):
        path = top / f"part{number // 500}/folder{number // 20}/file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        own = chance.sample(words, 40)
        path.write_text(
            "".join(" ".join(chance.choices(own, k=6)) + "\n" for _ in range(chance.randint(5, 200)))
        )


def time_git(repository: Path) -> float:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        began = time.perf_counter()
        shell(f"git clone -q '{repository}' .; {EDIT}; {COMMIT}", folder)
        return time.perf_counter() - began


async def measure(site: Site) -> None:
    tree, count, table = site.folder / "tree", site.size(5000, 10), site.table
    scripts = {"files": EDIT, "repository": f"{EDIT}; {COMMIT}"}
    samples: dict[str, list[float]] = {name: [] for name in ("git", *scripts)}
    async with site.deployment() as yard:
        await yard.start()
        write_tree(tree, count)
        await timed_job(yard, script="true", source=tree, project="files")
        shell("git init -q; git add .; git commit -qm First; git gc -q", tree)
        await timed_job(yard, script="true", source=tree, project="repository")
        for _ in range(site.size(7, 1)):
            samples["git"].append(time_git(tree))
            for project, script in scripts.items():
                job, seconds = await timed_job(yard, script=script, project=project)
                if job.saved.files != count or job.saved == job.base:
                    raise RuntimeError("The edit was not saved.")
                samples[project].append(seconds)
    shutil.rmtree(tree)
    git = statistics.median(samples["git"])
    table.row("git clone, the edit and git commit", spread(samples["git"]))
    table.row("the job, submit to end", spread(samples["files"]))
    table.at_most_times("against git", statistics.median(samples["files"]) / git, TARGET)
    table.row("if the project is a repository, and the job commits", spread(samples["repository"]))
    table.row("against git", f"{statistics.median(samples['repository']) / git:.2f}x")
