"""What a project's saves take in the blob store, while all its jobs are still kept.

A sandbox, and a folder for blobs. Sizes are the bytes of the files there, with hard links counted once.
"""

from pathlib import Path

from ops.bench.site import Site, finished
from tests.rig.deployment import Deployment

# Random bytes, which neither compress nor resemble the version before.
REWRITE = "head -c 200000 /dev/urandom > build.bin"
FILL = "for n in $(seq {}); do head -c 1000 /dev/urandom > $n; done"
REPOSITORY = "git init -q && git add . && git commit -qm First"


def stored(yard: Deployment) -> int:
    files = (path.stat() for path in Path(yard.settings.data_dir, "blobs").rglob("*") if path.is_file())
    return sum({each.st_ino: each.st_size for each in files}.values())


async def added_by(yard: Deployment, script: str, **fields: object) -> int:
    before = stored(yard)
    await finished(yard, script=script, **fields)
    return stored(yard) - before


async def measure(site: Site) -> None:
    jobs, files, table = site.size(100, 4), site.size(5000, 10), site.table
    async with site.deployment() as yard:
        await yard.start()
        added = [await added_by(yard, REWRITE, project="rewritten") for _ in range(jobs)]
        table.under(f"{jobs} jobs that each rewrite 200 kB", sum(added) / 10**6, 45, "MB")
        table.at_most_times("the last of them against the second", added[-1] / added[1], 1.5)
        idle = await added_by(yard, "true", project="rewritten")
        table.under("then a job that changes nothing", idle / 1000, 20, "kB")

        last = await finished(yard, script=f"{FILL.format(files)}; {REPOSITORY}", project="wide")
        idle = await added_by(yard, "git status", project="wide")
        table.under(f"the same in a repository of {files:,} files", idle / 1000, 20, "kB")
        idle = await added_by(yard, "git status", follows=last.id)
        table.under("the same as a follow-up", idle / 1000, 20, "kB")
        edited = await added_by(yard, "echo more >> 1", project="wide")
        table.row("a job that changes one of those files", f"{edited / 1000:.1f} kB")
