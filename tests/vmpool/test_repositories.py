import pytest

from tests.vmpool.archives import Host, Repository, file, repository

FIRST_COMMIT = "git init -q; echo one > a; git add a; git commit -qm one"
NOISE = "head -c {} /dev/urandom > noise; git add noise; git commit -qm noise; rm noise"


def objects_in(pack):
    return int.from_bytes(pack[8:12])


@pytest.fixture
async def first(box, host):
    await box.do(FIRST_COMMIT)
    return (await host.save()).repositories[""]


@pytest.fixture
def restored(make_box):
    async def restore(*entries):
        box = await make_box()
        host = Host(box.runner)
        await host.restore(*entries)
        return box, host

    return restore


async def test_commits_branches_and_tags_come_back_in_another_guest(box, host, first, restored):
    await box.do("git switch -qc fix; echo two >> a; git commit -qam two; git tag -am v1 v1; git gc -q")
    await box.do("git remote add origin /nowhere; echo 'exit 1' > .git/hooks/pre-commit")
    second = (await host.save()).repositories[""]
    assert (first.adds, second.adds, objects_in(second.pack)) == (False, True, 4)
    assert set(second.references["refs"]) == {"refs/heads/main", "refs/heads/fix", "refs/tags/v1"}

    history = repository("", second.references, first.pack, second.pack)
    other, other_host = await restored(history, file("a", b"one\ntwo\nthree\n"), file("new"))
    assert await other.do("git status -sb; git fsck; git describe") == "## fix\n M a\n?? new\nv1\n"
    assert await other.do("git remote; test ! -e .git/hooks") == ""
    assert await other_host.save() is None

    await other.do("git blame a; git diff; git commit -qam three")
    third = (await other_host.save()).repositories[""]
    assert (third.adds, objects_in(third.pack)) == (True, 3)


@pytest.mark.slow
async def test_references_that_need_no_new_object_come_with_no_pack(box, host, first):
    await box.do("git commit -q --allow-empty -m two")
    await host.save()
    await box.do("git branch old HEAD~; git switch -q --detach old")
    saved = (await host.save()).repositories[""]
    assert (saved.adds, saved.pack) == (True, b"")
    assert saved.references["head"] == first.references["refs"]["refs/heads/main"]

    await box.do("echo more > b")
    assert (await host.save()).repositories == {"": Repository()}
    await box.do("rm -rf .git")
    assert (await host.save()).repositories == {}


async def test_a_new_history_replaces_the_old(box, host, first):
    await box.do("rm -rf .git; git init -q; git add a; git commit -qm other")
    saved = (await host.save()).repositories[""]
    assert (saved.adds, objects_in(saved.pack)) == (False, 3)


@pytest.mark.slow
async def test_nested_empty_and_shallow_repositories_survive(box, host, restored):
    await box.do(f"git init -q empty; mkdir /tmp/r; cd /tmp/r; {FIRST_COMMIT}; git commit --allow-empty -m 2")
    await box.do("git clone -q --depth 1 file:///tmp/r deep/clone")
    saved = await host.save()
    assert (saved.folders, len(saved.repositories["deep/clone"].references["shallow"])) == (set(), 1)

    entries = [repository(path, each.references, each.pack) for path, each in saved.repositories.items()]
    other, other_host = await restored(file("deep/clone/a", b"one\n"), *entries)
    assert (
        await other.do("git -C empty status -s; cd deep/clone; git status -s; git log --format=%s") == "2\n"
    )
    assert await other_host.save() is None

    await box.do("git -C deep/clone fetch -q --unshallow")
    deepened = (await host.save()).repositories["deep/clone"]
    assert (deepened.adds, deepened.references["shallow"], objects_in(deepened.pack)) == (False, [], 4)


async def test_nothing_that_the_agent_configures_changes_what_is_saved(box, host):
    await box.do(
        f"""{FIRST_COMMIT}; echo two > a; git commit -qam two; echo three > a; git commit -qam three
        git replace --graft HEAD; git rev-parse HEAD~0 > .git/info/grafts
        mkfifo /tmp/stuck; git config include.path /tmp/stuck; echo '[broken' > ~/.gitconfig"""
    )
    assert objects_in((await host.save()).repositories[""].pack) == 9


async def test_what_is_not_a_usable_repository_is_left_out(box, host):
    await box.do(
        f"""git init -q --object-format=sha256 new; mkdir -p bare/.git odd/.GiT linked damaged
        echo 'gitdir: /x' > linked/.git; cd damaged; {FIRST_COMMIT}; rm -rf .git/objects/??"""
    )
    saved = await host.save()
    assert saved.left_out == dict.fromkeys(("odd/.GiT", "linked/.git", "bare/.git"), "git")
    assert saved.repositories == {
        "new": Repository(left_out="partial"),
        "damaged": Repository(left_out="unreadable"),
    }


@pytest.mark.parametrize(
    ("kind", "clone"),
    [("sha1", "--filter=blob:none"), ("sha1", "--filter=tree:0 -b v1 --single-branch"), ("sha256", "")],
)
async def test_a_clone_that_cannot_be_packed_is_a_loss_only_if_it_has_new_commits(box, host, kind, clone):
    await box.do(
        f"""git init -q --object-format={kind} /tmp/far; cd /tmp/far; git config uploadpack.allowFilter true
        for n in 1 2; do echo $n > a; git add a; git commit -qm $n; done; git tag -am v1 v1
        git clone -q {clone} file:///tmp/far /project/dep"""
    )
    assert (await host.save()).repositories == {"dep": Repository(left_out="partial")}
    await box.do("git -C dep commit -q --allow-empty -m mine")
    assert (await host.save()).repositories == {"dep": Repository(left_out="unreadable")}


@pytest.mark.slow
async def test_a_submodule_is_saved_once_it_has_new_commits(box, host, first):
    await box.do(
        f"""(mkdir /tmp/far; cd /tmp/far; {FIRST_COMMIT}); git worktree add -q linked
        git -c protocol.file.allow=always submodule -q add /tmp/far dep"""
    )
    saved = await host.save()
    assert (set(saved.repositories), saved.left_out) == ({""}, {"dep/.git": "git", "linked/.git": "git"})

    await box.do("cd dep; git switch -q --detach; echo two > a; git commit -qam two")
    saved = await host.save()
    assert (objects_in(saved.repositories["dep"].pack), saved.left_out) == (6, {"linked/.git": "git"})

    await box.do("git -C dep push -q origin HEAD:refs/heads/pushed; touch b")
    assert (await host.save()).repositories["dep"] == Repository()


async def test_a_work_tree_of_a_bare_repository_is_saved_with_its_own_head(box, host):
    await box.do(
        f"""(mkdir /tmp/far; cd /tmp/far; {FIRST_COMMIT}); git clone -q --bare /tmp/far bare
        git -C bare worktree add -q ../fix; git -C fix commit -q --allow-empty -m two"""
    )
    assert (await host.save()).repositories["fix"].references["head"] == "refs/heads/fix"


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        "git init -q --separate-git-dir /tmp/far",
        "git init -q /tmp/far; ln -s /tmp/far/.git .git",
        "(git init /tmp/far; cd /tmp/far; git commit --allow-empty -m 0; git worktree add -b fix $OLDPWD)",
    ],
)
@pytest.mark.parametrize("path", ["", "inner"])
async def test_commits_in_a_git_folder_outside_the_project_are_saved(box, host, restored, make, path):
    await box.do(f"mkdir -p ./{path}; cd ./{path}; {make}; git commit -q --allow-empty -m mine")
    saved = (await host.save()).repositories[path]

    other, _ = await restored(repository(path, saved.references, saved.pack))
    assert await other.do(f"git -C ./{path} log -1 --format=%s") == "mine\n"


@pytest.mark.slow
async def test_commits_that_only_a_linked_work_tree_or_the_stash_holds_get_a_branch(
    box, host, first, restored
):
    await box.do(
        """git commit -q --allow-empty -m two; git worktree add -q --detach /tmp/idle HEAD~
        for at in inside /tmp/outside; do
            git worktree add -q --detach $at; git -C $at commit -q --allow-empty -m $at
        done
        for n in 1 2; do echo $n > a; git stash -q -m $n; done"""
    )
    saved = (await host.save()).repositories
    assert set(saved) == {""}

    other, _ = await restored(repository("", saved[""].references, first.pack, saved[""].pack))
    listed = await other.do("git branch --format='%(refname:short) %(subject)' | sed 's/-[0-9a-f]*//' | sort")
    assert listed.splitlines() == [
        *("detached /tmp/outside", "detached inside", "main two", "stash On main: 1", "stash On main: 2")
    ]


async def test_a_linked_work_tree_of_a_repository_that_is_left_out_is_saved_itself(box, host):
    await box.do(f"mkdir -p node_modules/x; cd node_modules/x; {FIRST_COMMIT}; git worktree add -q ../../fix")
    assert (await host.save()).repositories["fix"].references["head"] == "refs/heads/fix"


@pytest.mark.slow
async def test_all_references_together_stay_under_four_mebibytes(box, host):
    await box.do(
        f"""mkdir b; cd b; {FIRST_COMMIT}; cp -r . ../c
        seq -f "$(git rev-parse HEAD) refs/tags/t%06g" 40000 > .git/packed-refs"""
    )
    await host.save()
    await box.do("cp -r b a; git -C b commit -q --allow-empty -m two")
    saved = await host.save()
    assert [saved.repositories[name].left_out for name in "abc"] == ["too_large", None, None]


async def test_only_fifty_repositories_are_saved(box, host):
    await box.do("git init -q --template= 0; for n in $(seq 51); do cp -r 0 $n; done")
    reasons = [each.left_out for each in (await host.save()).repositories.values()]
    assert (reasons.count(None), reasons.count("too_many")) == (50, 2)


@pytest.mark.slow
async def test_history_gets_the_room_that_files_leave_and_dropped_commits_give_it_back(box, host, first):
    await box.do(NOISE.format(400_000))
    assert (await host.save(most_bytes=700_000)).repositories[""].adds

    await box.do(NOISE.format(400_000))
    saved = await host.save(most_bytes=700_000)
    assert (saved.unchanged, saved.repositories) == ({"a"}, {"": Repository(left_out="too_large")})

    await box.do(f"git reset -q --hard HEAD~2; {NOISE.format(400_000)}")
    repacked = (await host.save(most_bytes=700_000)).repositories[""]
    assert (repacked.adds, objects_in(repacked.pack)) == (False, 6)


async def test_history_that_the_host_has_keeps_its_room(box, host, first):
    await box.do(NOISE.format(60_000))
    await host.save(most_bytes=100_000)
    await box.do("head -c 60000 /dev/zero > large")
    assert (await host.save(most_bytes=100_000)).left_out == {"large": "too_large"}

    await box.do("rm -rf .git")
    assert "large" in (await host.save(most_bytes=100_000)).files


@pytest.mark.slow
async def test_a_repository_that_is_too_large_costs_no_other(box, host):
    for name, size in {"a": 900_000, "b": 400_000, "c": 900_000}.items():
        await box.do(f"git init -q {name}; cd {name}; {NOISE.format(size)}")
    saved = await host.save(most_bytes=800_000)
    assert [saved.repositories[name].left_out for name in "abc"] == ["too_large", None, "too_large"]


@pytest.mark.parametrize(
    "move", ["mkdir node_modules; mv old node_modules", f"mv old new; cd new; {NOISE.format(99_000)}"]
)
async def test_a_repository_that_moves_to_where_it_is_left_out_stays_at_its_old_path(box, host, move):
    await box.do(f"mkdir old; cd old; {FIRST_COMMIT}")
    await host.save()
    await box.do(move)
    for _ in range(2):
        assert (await host.save(most_bytes=50_000)).repositories["old"].left_out


@pytest.mark.slow
async def test_a_repository_that_cannot_be_restored_stays_with_the_host(first, restored):
    box, host = await restored(repository("", first.references, first.pack[:-30]), file("a"))
    assert await box.do("ls -A") == "a\n"
    for _ in range(2):
        assert (await host.save()).repositories == {"": Repository(left_out="unplaced")}

    await box.do(FIRST_COMMIT)
    assert (await host.save()).repositories == {"": Repository(left_out="taken")}


@pytest.mark.slow
async def test_a_guest_without_git_gets_the_files(first, make_box, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "sleep").symlink_to("/bin/sleep")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    host = Host((await make_box(isolation=False)).runner)
    await host.restore(file("a"), repository("", first.references, first.pack))

    saved = await host.save()
    assert (saved.unchanged, saved.repositories) == ({"a"}, {"": Repository(left_out="unplaced")})


@pytest.mark.parametrize("isolation", [True, False])
async def test_git_needs_no_set_up_and_takes_the_agents_own(make_box, isolation, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    box = await make_box(isolation=isolation)
    author = "git commit -q --amend --reset-author; git log --format=%an"

    assert await box.do(f"{FIRST_COMMIT}; {author}") == "Guestyard agent\n"
    assert await box.do(f"git config --global user.name Ada; {author}") == "Ada\n"
    await box.do("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status")
    assert list((tmp_path / "user").iterdir()) == []
