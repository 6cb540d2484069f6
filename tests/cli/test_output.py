"""What reaches standard output: a pipe gets the report itself, and a terminal gets text that it can show."""

import pytest

from guestyard.types.jobs import Job
from guestyard.types.spec import Limits
from guestyard_cli.display.render import print_ending
from tests.rig.deployment import secret
from tests.rig.model_server import say

REPORT = "a\tb  \r\n\x1b[31mred\x1b[0m \x1b[2J\x07\x0c [bold] passed \u2713"


@pytest.mark.parametrize(
    ("report", "printed"),
    [(REPORT, f"{REPORT}\n"), ("\na\n\n", "\na\n\n"), ("", ""), (None, "")],
    ids=["controls", "newlines", "empty", "none"],
)
def test_a_pipe_gets_the_report_byte_for_byte(capsysbinary, report, printed):
    fields = {"id": "j", "owner": "ann", "kind": "task", "image": "ubuntu", "status": "", "created_at": 0}
    print_ending(Job(**fields, limits=Limits(seconds=1, steps=1), state="done", report=report))
    assert capsysbinary.readouterr().out == printed.encode()


@pytest.mark.slow
async def test_an_output_that_is_not_utf_8_gets_the_report_in_a_pipe_and_escapes_elsewhere(
    terminal, yard, model
):
    job = await yard.run(model.script(say(REPORT)))
    arguments = (job.id, "--url", yard.url, "--key", secret("alice"))
    terminal.environment |= {"PYTHONIOENCODING": "cp1252", "FORCE_COLOR": "1"}

    piped = await terminal.run("watch", *arguments)
    assert (piped.code, piped.out) == (0, f"{job.report}\n"), piped.err
    assert REPORT in piped.out

    shown = await terminal.run("show", *arguments)
    assert (shown.code, r"passed \u2713" in shown.out) == (0, True), shown.err

    terminal.environment["PYTHONIOENCODING"] = "ascii"
    screen = await terminal.on_screen("watch", *arguments)
    assert (r"red \x1b[2J\x07\x0c [bold] passed \u2713" in screen, "\x07" in screen) == (True, False), screen
    assert "done (completed)" in screen
