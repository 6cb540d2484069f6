"""Inspect's tasks for test_evals.py. Their model is Inspect's own mock."""

import asyncio

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec, sandbox

from guestyard.inspect import GuestyardConfig


def calling(*calls):
    """A model that makes these calls, and then answers. In all samples but the first it makes only one."""

    def reply(messages, *_):
        made = sum(message.role == "tool" for message in messages)
        if made < (len(calls) if messages[0].text == "Sample 1" else 1):
            output = ModelOutput.for_tool_call("mockllm/model", *calls[made])
        else:
            output = ModelOutput.from_content("mockllm/model", "Done.")
        # Otherwise the mock downloads a tokenizer.
        output.usage = ModelUsage()
        return output

    return get_model("mockllm/model", custom_outputs=reply, memoize=False)


@solver
def expect_keep_alive():
    """Waiting out a short idle time would fail whenever Inspect blocks its own loop for that long."""

    async def solve(state, _generate):
        assert any(each.get_coro().__name__ == "stay_alive" for each in asyncio.all_tasks())
        return state

    return solve


@scorer(metrics=[accuracy()])
def answer_in_file():
    async def score(_state, target):
        return Score(value=await sandbox().read_file("answer") == target.text)

    return score


def samples(count):
    """Only the first uses the editor, which Inspect takes seconds to install."""
    return [
        Sample(
            f"Sample {n}",
            id=n,
            target=f"{'sum' if n == 1 else 'total'} {n + 10}\n",
            files={"in/a": f"{n}"},
            setup="echo 10 >in/b",
        )
        for n in range(1, count + 1)
    ]


ADD = ("bash", {"command": "echo total $(($(<in/a) + $(<in/b))) >>answer"})
EDIT = (
    "text_editor",
    {"command": "str_replace", "path": "/project/answer", "old_str": "total", "new_str": "sum"},
)


@task
def adding():
    return Task(
        samples(3),
        solver=[use_tools(bash(), text_editor()), generate(), expect_keep_alive()],
        scorer=answer_in_file(),
        model=calling(ADD, EDIT),
        sandbox=SandboxEnvironmentSpec("guestyard", GuestyardConfig(image="ubuntu", save=True)),
    )


@task
def running(command):
    return Task(
        samples(2),
        solver=[use_tools(bash()), generate()],
        model=calling(("bash", {"command": command})),
        sandbox="guestyard",
    )
