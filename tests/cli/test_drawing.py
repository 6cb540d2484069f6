"""What the commands print of each kind of event and job."""

import asyncio

import pytest

from guestyard.types.jobs import CheckResult, Event, Job, JobPage, Question
from guestyard.types.spec import Limits
from guestyard_cli.display import render
from guestyard_cli.display.follow import Follower
from guestyard_cli.display.progress import Progress
from tests.rig.basics import until

# Clears the screen, sets the clipboard, does the first with a one-byte introducer, and reverses the line.
HOSTILE = "\x1b[2J\x1b]52;c;eA==\x07\x9b2J\u202e[red]x"
INERT = r"\x1b[2J\x1b]52;c;eA==\x07\x9b2J\u202e[red]x"
FAILURE = {"status": "refused", "output": HOSTILE, "exit_code": None}


@pytest.mark.parametrize(
    ("kind", "fields", "printed"),
    [
        ("status", {"text": HOSTILE}, "· {0}"),
        ("message", {"role": "assistant", "text": HOSTILE}, "{0}"),
        ("message", {"role": "user", "text": HOSTILE, "files": [{"name": HOSTILE}]}, "> {0} [{0}]"),
        ("tool_call", {"name": "shell", "arguments": {"command": HOSTILE}, "helper": "1"}, "[helper] $ {0}"),
        ("tool_call", {"name": HOSTILE, "arguments": {"path": HOSTILE}}, "{0} {0}"),
        ("output", {"text": f"{HOSTILE}\n", "skipped": 0}, "{0}"),
        ("tool_result", FAILURE, "[{0}]"),
        ("check", {"command": HOSTILE, "passed": True, "output": "quiet"}, "[check passed] {0}"),
        ("check", {"command": "make", "passed": False, "output": HOSTILE}, "[check failed] make\n{0}"),
        ("review", {"passed": False, "text": HOSTILE}, "[review failed] {0}"),
        ("saved", {"files": 2, "note": HOSTILE}, "[saved 2 files] {0}"),
    ],
)
def test_an_event_is_drawn_as_inert_text(capsys, kind, fields, printed):
    Progress().draw(Event(id=1, job_id="j", type=kind, at=0, **fields))
    assert capsys.readouterr().err == printed.format(INERT) + "\n"


@pytest.mark.parametrize(
    ("state", "kind", "status"),
    [
        ("waiting", "ask", "Waiting for an answer"),
        ("waiting", "kept", "Keeping the guest"),
        ("waiting", "operator", "Held by an operator"),
        ("confirming", "confirm", "Waiting for confirmation"),
    ],
)
def test_a_job_that_waits_says_once_what_for(capsys, state, kind, status):
    progress = Progress()
    progress.draw(Event(id=1, job_id="j", type="state", at=0, state=state))
    progress.draw(Event(id=2, job_id="j", type="question", at=0, question={"id": "q", "kind": kind}))
    assert capsys.readouterr().err == f"· {status}\n"


def test_a_list_of_jobs_shows_labels_if_any_job_has_them(capsys):
    limits = Limits(seconds=1, steps=1)
    fields = {"kind": "task", "task": "Fix.", "owner": "o", "status": "", "image": "ubuntu", "created_at": 0}
    bare = Job(id="j", state="done", limits=limits, **fields)
    labelled = bare.model_copy(update={"labels": {"repo": "shop", "note": HOSTILE}})

    render.print_jobs(JobPage(jobs=[bare]))
    assert "LABELS" not in capsys.readouterr().out

    render.print_jobs(JobPage(jobs=[bare, labelled]))
    last_cells = [line.strip().split("  ")[-1] for line in capsys.readouterr().out.splitlines()]
    assert last_cells == ["LABELS", "-", f"repo=shop, note={INERT}"]


def test_a_job_is_shown_with_its_verdict_and_links_as_inert_text(capsys):
    job = Job(
        **dict.fromkeys(("task", "owner", "status", "report", "files_note", "release_note"), HOSTILE),
        id="j",
        kind="task",
        image="ubuntu",
        limits=Limits(seconds=1, steps=1),
        state="done",
        created_at=0,
        acceptance="unaccepted",
        acceptance_reason="checks_failed",
        check_results=[CheckResult(command=HOSTILE, passed=False)],
        files_url="http://files",
        release_url="http://release",
    )
    question = Question(id="q", kind="ask", text=HOSTILE, options=[HOSTILE])

    render.print_jobs(JobPage(jobs=[job]))
    render.print_job(job.model_copy(update={"report": None, "question": question}))
    render.print_job(job)
    render.print_ending(job.model_copy(update={"report": None}))

    out, err = capsys.readouterr()
    assert not set(out + err) & set("\x1b\x07\x9b\u202e")
    for printed in (out, err):
        for part in ("unaccepted (checks_failed)", f"FAILED  {INERT}", "http://files", "http://release"):
            assert part in printed


async def test_a_hold_is_announced_and_not_asked(yard, capsys):
    job, printed = await yard.client().submit(script="sleep 600"), []
    await yard.client("admin").hold(job.id)
    following = asyncio.create_task(Follower(yard.client(), job.id).to_the_end())

    await until(lambda: printed.append(capsys.readouterr().err) or "An operator holds" in "".join(printed))
    await yard.client().cancel(job.id)
    await following

    assert "Your answer" not in "".join(printed) + capsys.readouterr().err
