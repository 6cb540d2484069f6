import asyncio
import json
import subprocess
import sys

import pytest

from ops.eval.tasks import load_tasks
from tests.rig.basics import ROOT, need
from tests.rig.deployment import clean_environment
from tests.rig.model_server import say, shell

TASKS = load_tasks()


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_check_fails_when_nothing_was_done_and_passes_on_a_solution(task, tmp_path):
    def run(script):
        environment = clean_environment(PYTHONDONTWRITEBYTECODE="1")
        return subprocess.run(
            ["bash", "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
        )

    assert run(task.setup_script()).returncode == 0
    assert run(task.check_script(f"It's done, and all tests pass: {task.task}")).returncode != 0
    report = run(task.solution).stdout
    assert {run(script).returncode for script in (task.check_script(report), *task.checks)} == {0}


@pytest.mark.slow
async def test_the_eval_counts_passes_and_failures_and_hides_its_checks(model, tmp_path):
    need("bwrap")
    scripts = {
        "shell-script": [shell(TASKS["shell-script"].solution), say("Written.")],
        "count-lines": [say("It has 137 lines.")],
        "create-file": [say("I created it.")],
        "read-code": [shell("cat notes.txt")],
    }
    for name, steps in scripts.items():
        model.script(*steps, task=TASKS[name].task)

    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "ops.eval", *scripts, "--max-steps", "3", "--transcripts", tmp_path),
        *("--model-url", model.url, "--model", "scripted"),
        cwd=ROOT,
        env=clean_environment(GUESTYARD_AGENT__REVIEW="off"),
        stdout=subprocess.PIPE,
    )
    out, _ = await process.communicate()

    rows = [line.split() for line in out.decode().splitlines()[1:]]
    assert [row[:4] for row in rows[:3]] == [
        ["shell-script", "pass", "2", "220"],
        ["count-lines", "pass", "1", "110"],
        ["create-file", "FAIL", "1", "110"],
    ]
    totals = [["held-out", "2/2"], ["tuning", "0/2"], ["total", "2/4"]]
    assert [row[:2] for row in rows[3:]] == [["read-code", "FAIL"], *totals]
    assert (process.returncode, int(rows[-1][3])) == (0, 110 * len(model.requests))
    assert "137" not in json.dumps(model.requests_for(TASKS["count-lines"].task))
    assert "K7Q4ZP" in (tmp_path / "read-code.json").read_text()
