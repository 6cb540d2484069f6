import base64
import io
import re

import pytest
from PIL import Image

from guestyard.types.transcript import Call, Page, Result
from guestyard_worker.agent.results import fitted_result
from guestyard_worker.model.tokens import count_tokens
from guestyard_worker.tools.files import WriteFile
from guestyard_worker.tools.pages import with_note
from tests.rig.model_server import call, calls, repeat_result, say, shell
from tests.worker.agent.rig import models, said

MORE = re.compile(r"\[Line.* For more, call read_file with offset (\d+)(?: and column (\d+))?\.\]\Z")


@pytest.mark.parametrize("tokens", [60, 300])
def test_following_the_notes_gives_every_character_once(tokens):
    lines = [
        *(f"line {n}\n" for n in range(150)),
        "\n",
        "\n",
        "é1" * 500 + "\n",
        "[Lines]\n",
        "the end " * 40,
    ]
    seen, line, column = "", 1, 1
    while True:
        rest = "".join(lines[line - 1 :])[column - 1 :]
        page = Page(line=line, column=column, lines=len(lines), is_last=True)
        result = Result(call_id="c", status="ok", output=with_note(rest, page), page=page)
        text = fitted_result(result, tokens, vision=False)
        assert tokens < 100 or count_tokens(text) <= tokens
        body = text.rpartition("\n")[0]
        if not (more := MORE.search(text)):
            break
        seen += body if more[2] else f"{body}\n"
        line, column = int(more[1]), int(more[2] or 1)
    assert (seen + body, text.endswith("That is the end.]")) == ("".join(lines), True)


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ({"path": "a", "content": {"é": [None]}}, '{\n  "é": [\n    null\n  ]\n}\n'),
        ({"path": "a.json", "content": ["x"]}, '[\n  "x"\n]\n'),
        ({"path": "a.jsonl", "content": [{"n": 1}, {"n": 2}]}, '{"n": 1}\n{"n": 2}\n'),
        ({"path": "a", "content": {"n": 1}, "append": True}, '{"n": 1}\n'),
    ],
)
def test_content_that_is_sent_as_json_is_written_as_json(given, written):
    assert WriteFile.model_validate(given).content == written


def test_a_call_of_the_first_tools_is_replayed_without_what_they_ignored():
    def replayed(name, revision, **arguments):
        recorded = Call(call_id="c", name=name, arguments=arguments, generation="g", **revision)
        return recorded.arguments_to_replay()

    assert replayed("shell", {}, command="ls", cwd="gone") == {"command": "ls"}
    assert replayed("read_file", {}, path="a", limit="all") == {"path": "a", "verbatim": True}
    assert replayed("shell", {"revision": 2}, command="ls", cwd="src") == {"command": "ls", "cwd": "src"}


@pytest.mark.slow
async def test_a_small_model_reads_a_whole_file_page_by_page(deploy, model):
    yard, seen = await deploy(models=models(model, context_tokens=8192)).serve(), []

    def next_page(request):
        text = said(request, "tool")[-1]
        seen.extend(re.findall(r"^row (\d+)$", text, re.MULTILINE))
        more = MORE.search(text)
        return call("read_file", path="a", offset=more[1]) if more else say("Done.")

    await yard.run(model.script(shell("seq -f 'row %g' 600 > a"), call("read_file", path="a"), next_page))
    assert seen == [str(n) for n in range(1, 601)]


@pytest.mark.slow
async def test_output_that_only_the_context_cuts_is_in_a_file_which_is_replayed_but_not_saved(deploy, model):
    yard = await deploy(models=models(model, context_tokens=8192)).serve()

    def search(request):
        text = said(request, "tool")[-1]
        assert "FAILED" not in text
        return shell(f"grep -n FAILED {re.search(r'The whole output is in ([^ ]+)[.] ', text)[1]}")

    noisy = shell("touch made; seq 900; echo FAILED; seq 900")
    job = await yard.run(model.script(call("shell", nonsense=1), noisy, search, repeat_result))
    replay = await yard.final(await yard.client().replay(job.id))

    assert (job.report, job.saved.files) == ("Saw: 901:FAILED", 1)
    assert (replay.state, replay.report.split()[-1]) == ("done", "901:FAILED")


@pytest.mark.slow
async def test_a_model_gets_the_last_frame_and_a_script_keeps_every_byte(yard, model):
    command = r"printf '\033[32m1%%\r99%%\033[0m\ta\r\nend'"
    task = await yard.run(model.script(shell(command), repeat_result))
    script = await yard.run(script=command)

    assert (task.report, script.report) == ("Saw: 99%\ta\nend", "\x1b[32m1%\r99%\x1b[0m\ta\r\nend")


@pytest.mark.slow
@pytest.mark.parametrize("vision", [True, False])
async def test_an_image_is_shown_to_a_model_that_can_see_and_is_not_the_screen(deploy, model, vision):
    yard, png = await deploy(models=models(model, vision=vision)).serve(), io.BytesIO()
    Image.new("RGB", (30, 20), "red").save(png, "PNG")
    make = (
        f"echo {base64.b64encode(png.getvalue()).decode()} | base64 -d > ~/a; head -c 40 ~/a > cut; touch no"
    )
    reads = calls(*(("read_file", {"path": path}) for path in ("~/a", "cut", "no")))
    job = await yard.run(model.script(shell(make), reads, say("Done.")))

    assert said(model.requests[-1], "tool")[1:] == [
        "~/a is an image." + " You cannot see images." * (not vision),
        "Error: cut is a damaged image, or has over 50 million pixels.",
        "[The file is empty.]",
    ]
    sent = re.findall(r"data:image/png;base64,([^']+)", str(model.requests[-1]))
    pictures = [Image.open(io.BytesIO(base64.b64decode(each))) for each in sent]
    assert [(each.size, each.getpixel((0, 0))) for each in pictures] == [((30, 20), (255, 0, 0))] * vision
    assert not (await yard.client().transcript(job.id)).screenshots()
