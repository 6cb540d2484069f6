"""A terminal in a real sandbox."""

import pytest

from guestyard import ApiError
from guestyard_worker.engine import phases
from tests.rig.basics import processes_with, unique_sleep, until
from tests.rig.model_server import call, repeat_result, say, shell
from tests.worker.desktop.conftest import lease_as  # noqa: F401
from tests.worker.visits.rig import kept, read_all, read_until

pytestmark = pytest.mark.slow

FULL_SCREEN = """import curses
def show(window):
    # A resize that comes just before a read is seen only when that read ends.
    window.timeout(100)
    while (key := window.getch()) != ord("q"):
        if key == -1:
            continue
        window.erase()
        window.addstr(2, 2, "%s:%dx%d" % ("up" if key == curses.KEY_UP else "other", *window.getmaxyx()))
        window.redrawwin()
curses.wrapper(show)
"""


async def test_it_has_a_size_takes_ctrl_c_runs_a_full_screen_program_and_gives_its_exit_status(yard):
    client, (forever, marker) = yard.client(), unique_sleep()
    job = await kept(client, f"cat > show.py <<'END'\n{FULL_SCREEN}END", env={"COLOUR": "teal"})

    async with client.shell(job.id, rows=30, columns=100, term="no-such-terminal") as terminal:
        await terminal.send(b"echo $(stty size) $COLOUR $TERM *\n")
        await read_until(terminal, rb"30 100 teal xterm-256color show\.py")

        await terminal.send(f"{forever}\n".encode())
        await until(lambda: processes_with(marker))
        await terminal.send(b"\x03")
        await until(lambda: not processes_with(marker))

        await terminal.send(b"python3 show.py\n")
        await read_until(terminal, rb"\x1b\[\?1h")
        await terminal.send(b"\x1bOA")
        await read_until(terminal, rb"up:30x100")
        await terminal.resize(40, 120)
        await read_until(terminal, rb"other:40x120")
        await terminal.send(b"q")
        await read_until(terminal, rb"\x1b\[\?1049l")

        await terminal.send(b"exit 7\n")
        assert await terminal.wait() == 7

    async with client.shell(job.id) as terminal:
        await terminal.send(f"{forever}\n".encode())
        await until(lambda: processes_with(marker))
    await until(lambda: not processes_with(marker))


async def test_a_secret_can_be_used_and_is_masked_even_if_it_comes_in_pieces(yard):
    client, token = yard.client(), "tok-5f1c9e77aa20"
    job = await kept(client, "true", secrets={"TOKEN": token})

    async with client.shell(job.id) as terminal:
        await terminal.send(b'echo ${#TOKEN} "$TOKEN"; printf ${TOKEN:0:9}; sleep 0.3; echo ${TOKEN:9}\n')
        await terminal.end()
        shown = (await read_all(terminal)).decode()
    assert f"{len(token)} [secret:TOKEN]\r\n[secret:TOKEN]\r\n" in shown
    assert token[:5] not in shown


async def test_it_wakes_a_parked_guest_lasts_over_the_answer_and_the_agent_is_told(yard, model, monkeypatch):
    monkeypatch.setattr(phases, "QUIET_SECONDS", 0.3)
    client = yard.client()
    task = model.script(
        call("ask_user", question="Log in?"),
        shell("until [ -e second ]; do sleep 0.05; done; cat first second"),
        repeat_result,
    )
    job = await yard.reaches(await client.submit(task), "waiting")

    async with client.shell(job.id) as terminal:
        await terminal.send(b"echo one > first; exit\n")
        await terminal.wait()

    async def saved():
        return [file.path for file in (await client.files(job.id)).files] == ["first"]

    await until(saved)
    assert (await client.get(job.id)).question == job.question

    async with client.shell(job.id) as terminal:
        await client.answer(job.id, job.question.id, "Done.")
        await yard.reaches(job, "running")
        await terminal.send(b"echo two > draft; mv draft second\n")
        assert (await yard.final(job)).report == "Saw: one\ntwo"
        with pytest.raises(ApiError, match="ending or over"):
            await terminal.wait()
    assert "has used this machine" in str(model.requests_for(task)[1]["messages"])
    assert "echo one" not in (await client.transcript(job.id)).model_dump_json()


async def test_it_lasts_while_the_agent_asks_is_kept_and_is_sent_back_to_work(yard, model):
    client = yard.client()
    until_told = shell("until [ -e go ]; do sleep 0.02; done")
    task = model.script(until_told, call("ask_user", question="Well?"), say("First."), say("Second."))
    job = await client.submit(task, keep="always")

    async with client.shell(job.id) as terminal:

        async def counts_to(number):
            await terminal.send(b"echo count=$((++count))\n")
            await read_until(terminal, b"count=%d" % number)

        await terminal.send(b"touch go\n")
        job = await yard.reaches(job, "waiting")
        await counts_to(1)
        await client.answer(job.id, job.question.id, "Go on.")
        assert (await client.wait(job.id)).report == "First."
        await counts_to(2)
        await client.tell(job.id, "More.")
        assert (await client.wait(job.id)).report == "Second."
        await counts_to(3)


async def test_a_windows_guest_has_none(yard, lease_as):  # noqa: F811
    job = await kept(yard.client(), "true")
    lease_as(os="windows")
    with pytest.raises(ApiError, match="A Windows guest has no terminal"):
        async with yard.client().shell(job.id):
            pass
