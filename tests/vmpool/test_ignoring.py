"""What a .gitignore names gets its room last, unless the project folder's repository tracks it."""

import os

import pytest

from tests.vmpool.archives import Host, Repository, file

RULES = file(".gitignore", b"*.o\nbuild/\ndata/*\n!data/make.py\n")
NOISE = "head -c {} /dev/urandom > {}"


def work_lost(saved):
    return {path for path, entry in saved.details.items() if not entry.get("ignored")}


async def test_ignored_files_come_after_work_and_leave_a_quarter_free(box, host):
    await host.restore(RULES)
    await box.do(f"mkdir build; for n in $(seq 20); do {NOISE.format(100, 'build/$n')}; done")
    await box.do(NOISE.format(400, "main.c"))
    saved = await host.save(most_bytes=1000)
    assert ("main.c" in saved.files, len(saved.files), work_lost(saved)) == (True, 4, set())

    await box.do(f"{NOISE.format(250, 'later.c')}; echo grows >> build/1")
    saved = await host.save(most_bytes=1000)
    assert (set(saved.files), len(saved.unchanged)) == ({"later.c"}, 4)
    assert saved.details["build/1"] == {"left_out": "too_large"}


async def test_ignored_files_that_would_fit_still_leave_a_quarter_of_the_places(box, host):
    await host.restore(RULES)
    await box.do("touch $(seq -f %g.o 35)")
    saved = await host.save(most_files=40)
    assert (len(saved.files), len(saved.left_out), work_lost(saved)) == (29, 6, set())


@pytest.mark.slow
async def test_history_comes_before_ignored_files_and_ignored_repositories(box, host):
    await host.restore(RULES)
    commit = f"git init -q; {NOISE.format(60_000, 'a')}; git add a; git commit -qm a; rm a"
    await box.do(f"{commit}; {NOISE.format(50_000, 'a.o')}; mkdir -p build/dep; cd build/dep; {commit}")
    saved = await host.save(most_bytes=100_000)
    assert (saved.left_out, saved.repositories[""].left_out) == ({"a.o": "too_large"}, None)
    assert saved.repositories["build/dep"] == Repository(left_out="too_large", ignored=True)


@pytest.mark.parametrize("is_old", [True, False])
@pytest.mark.parametrize(
    ("flood", "work"),
    [
        ("touch $(seq -f src/%g.o 600)", "src/new.c"),
        ("touch $(seq -f data/%g.py 600)", "data/make.py"),
        ("echo '*' > out/.gitignore; touch $(seq -f out/%g 600)", "out/.gitignore"),
        ("git init -q; touch $(seq -f build/%g 600) build/forced; git add -f build/forced", "build/forced"),
        ("git init -q lib; touch $(seq -f lib/%g.o 600)", "lib/new.c"),
    ],
)
async def test_a_full_folder_keeps_its_work(box, host, is_old, flood, work):
    await host.restore(RULES, *[file(f"{os.path.dirname(work)}/old")] * is_old)
    await box.do(f"mkdir -p {os.path.dirname(work)}; {flood}; touch {work}")
    saved = await host.save(most_files=50)
    assert (set(saved.files), work_lost(saved)) == ({work}, set())


async def test_only_gitignore_files_count_and_lost_work_is_named_first(box, host):
    await host.restore(RULES, file("src/old"))
    await box.do(
        """git init -q; echo z > .git/info/exclude; touch $(seq -f src/%g.o 60)
        mkdir z; touch $(seq -f z/%g 60)"""
    )
    assert work_lost(await host.save(most_files=50)) == {"z"}


async def test_a_gitignore_that_is_a_pipe_holds_nothing_up(box, host):
    await box.do("git init -q; touch $(seq 60); git add .; mkfifo .gitignore")
    assert len((await host.save(most_files=50)).files) == 50


async def test_with_no_git_a_folder_stands_for_what_is_not_named(make_box, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "sleep").symlink_to("/bin/sleep")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    box = await make_box(isolation=False)
    host = Host(box.runner)
    await host.restore(RULES, file("src/old"), file("src/gone"))
    (source,) = tmp_path.glob("sandboxes/*/*/project/src")
    (source / "gone").unlink()
    for name in ("new.c", *(f"{number}.o" for number in range(60))):
        (source / name).touch()

    saved = await host.save(most_files=50)
    assert (set(saved.files), saved.left_out["src/gone"]) == ({"src/new.c"}, "moved")
    assert saved.details["src"] == {"left_out": "too_many", "folder": True}


@pytest.mark.parametrize("index", ["--no-split-index", "--split-index"])
async def test_an_ignored_file_that_is_only_in_the_index_is_reported(box, host, index):
    await host.restore(RULES)
    await box.do("git init -q; touch old.o kept.o new.o a.c; git add -f old.o kept.o; git commit -qm one")
    assert (await host.save()).tracked == set()

    await box.do(f"git add -f new.o a.c; git update-index {index}")
    assert (await host.save()).tracked == {"new.o"}
    assert await host.save() is None

    await box.do("git mv old.o moved.o")
    assert (await host.save()).tracked == {"new.o", "moved.o"}
