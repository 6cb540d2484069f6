"""Every Python block in the docs runs as a program of its own, against a service with real sandboxes.

`Example` in examples.py lists what a page can say about a block.
"""

import ast
import json
import subprocess
import sys

import pytest

from tests.docs.examples import Example, examples_in
from tests.docs.pages import files
from tests.rig.basics import ROOT, until
from tests.rig.deployment import Process, clean_environment, secret
from tests.rig.model_server import Raw, replies_in, say, shell

pytestmark = pytest.mark.slow

EXAMPLES = {
    f"{page.relative_to(ROOT).with_suffix('')}-{number}": example
    for page in files("*.md")
    if "```py" in page.read_text().lower()
    for number, example in enumerate(examples_in(page), 1)
}
FILES = {
    "sales.csv": "month,total\nJanuary,3\nFebruary,5\n",
    "shop/Makefile": "test:\n\tpython3 -m unittest\n",
    "shop/shop.py": "def total(prices):\n    return sum(prices[1:])\n",
    "shop/test_shop.py": (
        "import unittest, shop\n"
        "class Totals(unittest.TestCase):\n"
        "    def test_total(self):\n"
        "        self.assertEqual(shop.total([2, 3]), 5)\n"
    ),
}
COMMAND = "expr 6 '*' 7 | tee answer"


def any_task(report):
    """The model runs one command, and reports. An example that calls it directly may not want a stream."""

    def reply(request):
        if request.get("stream"):
            return say(report) if replies_in(request) else shell(COMMAND)
        function = {"name": "shell", "arguments": json.dumps({"command": COMMAND})}
        message = {"content": None, "tool_calls": [{"id": "a", "type": "function", "function": function}]}
        if replies_in(request):
            message = {"content": request["messages"][-1]["content"]}
        return Raw(json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}).encode())

    return reply


@pytest.fixture
def folder(tmp_path):
    made = tmp_path / "reader"
    (made / "shop").mkdir(parents=True)
    for name, text in FILES.items():
        (made / name).write_text(text)
    commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.org commit -qm Start"
    subprocess.run(commit, shell=True, cwd=made / "shop", check=True)
    return made


@pytest.fixture
def run(yard, model, folder):
    async def run(example):
        model.for_other_tasks = [any_task(example.report)]
        program = example.program().replace("127.0.0.1:8400", yard.url.removeprefix("http://"))
        (folder / "example.py").write_text(program.replace("Bearer SECRET", f"Bearer {secret('alice')}"))
        variables = {"GUESTYARD_URL": yard.url, "GUESTYARD_KEY": secret("alice"), "MODEL_URL": model.url}
        process = Process(
            [sys.executable, "example.py", "Work out 6 times 7."],
            folder.parent / "output",
            cwd=folder,
            env=clean_environment(**variables, MODEL="scripted"),
        )
        yard.processes.append(process)
        await until(lambda: process.popen.poll() is not None, 100)
        output = process.log.read_text()
        assert process.popen.returncode == 0, output
        assert example.prints in output, output

        async def all_reported():
            jobs = (await yard.client().jobs()).jobs
            return all(job.state.is_final or job.is_kept or job.kind == "manual" for job in jobs)

        await until(all_reported)
        failed = (await yard.client().jobs(state="failed")).jobs
        assert {job.reason for job in failed} == set(example.fails), [job.report for job in failed]

    return run


@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if not example.not_run])
async def test_the_example_runs(run, name):
    await run(EXAMPLES[name])


def test_nearly_all_run_and_the_rest_compile():
    rest = {name: example for name, example in EXAMPLES.items() if example.not_run}
    for name, example in rest.items():
        compile(example.code, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    assert len(rest) < len(EXAMPLES) / 5


@pytest.mark.parametrize(
    ("example", "said"),
    [
        (Example("import sys\nclient.jobs()"), "NameError"),
        (Example("print('one')", prints="two"), "one"),
        (Example("client.submit(script='echo broken; false')"), "broken"),
    ],
)
async def test_a_broken_example_fails(run, example, said):
    with pytest.raises(AssertionError, match=said):
        await run(example)
