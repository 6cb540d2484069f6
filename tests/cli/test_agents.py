import json

import pytest

from tests.rig.deployment import secret
from tests.rig.model_server import repeat_result, shell


@pytest.mark.slow
async def test_an_agent_is_saved_listed_edited_run_and_deleted(terminal, yard, model):
    terminal.environment |= {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("admin")}
    (terminal.folder / "a.toml").write_text('instructions = "Be [b]brief\\u001b."\r\n', "utf-16")
    (terminal.folder / "in.txt").write_text("from a file")

    assert (await terminal.run("agents", "save", "helper", "a.toml")).out == "Saved helper, version 1.\n"
    listed = (await terminal.run("agents")).out
    assert ("Be [b]brief" in listed, "\x1b" in listed) == (True, False)
    shown = json.loads((await terminal.run("agents", "show", "helper", "--json")).out)
    (terminal.folder / "a.json").write_text(json.dumps(shown | {"tools": ["shell"]}))
    assert "version 2" in (await terminal.run("agents", "save", "helper", "a.json")).out

    message = model.script(shell("cat in.txt"), repeat_result)
    assert (
        "Saw: from a file" in (await terminal.run("agents", "run", "helper", message, "--file", "in.txt")).out
    )
    wrong = await terminal.run("agents", "save", "helper", "in.txt")
    assert (wrong.code, "in.txt is not an agent" in wrong.err) == (2, True)
    assert (await terminal.run("agents", "delete", "helper")).code == 0
    assert (await yard.client("admin").agents()).agents == []
