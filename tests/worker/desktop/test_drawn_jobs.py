"""Whole jobs, drawn from a seed, whose every request a strict chat template would accept."""

import base64
import io
import json
import random
from itertools import pairwise

import httpx
import pytest
from PIL import Image

from guestyard.types.transcript import Compaction, Fallback
from tests.rig.deployment import secret
from tests.rig.model_server import Raw, delta, may_call, say, sse
from tests.rig.templates import as_a_thinking_model_reads, check_ids, check_shape, texts
from tests.worker.desktop.model_view import images

_PNG = io.BytesIO()
Image.new("RGB", (30, 20), "red").save(_PNG, "PNG")
DRAW_CHART = f"echo {base64.b64encode(_PNG.getvalue()).decode()} | base64 -d > chart.png"
CALLS = [
    ("shell", {"command": "echo same"}),
    ("shell", {"command": "seq $$ 9999999 | head -n 900"}),
    ("write_file", {"path": "a", "content": "text"}),
    ("screenshot", {}),
    ("read_file", {"path": "chart.png"}),
]


class DrawnModel:
    """Two models on one server. It also plays the owner, who writes while a reply is on its way."""

    def __init__(self, seed, yard):
        self.told = []
        self._random, self._yard, self._replies = random.Random(seed), yard, 0
        self._fails_at = self._random.choice([3, 7, None])
        self._reports_from = self._random.choice([8, 99])

    def __call__(self, request):
        self._replies += 1
        if not may_call(request):
            return say("Best effort.")
        if request["model"] == "first" and self._replies == self._fails_at:
            return Raw(b"The model has gone.", 400)
        if self._random.random() < 0.2:
            self._steer()
        if self._replies >= self._reports_from:
            return say(f"Report {self._replies}.")
        if self._replies % 2 and self._random.random() < 0.2:
            return sse(delta("stop", content=""))
        return self._step(request["model"])

    def _step(self, model):
        wanted = self._random.choices(CALLS, [4, 3, 1, 1, 1], k=self._random.choice([1, 1, 2]))
        thought = delta(reasoning_content=f"Thought {self._replies} of {model}.")
        if self._random.random() < 0.3:
            written = (json.dumps({"name": name, "arguments": given}) for name, given in wanted)
            return sse(
                thought, delta("stop", content="".join(f"<tool_call>{w}</tool_call>" for w in written))
            )
        calls = [
            {"id": f"{model}-{n}", "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(wanted)
        ]
        return sse(thought, delta("tool_calls", tool_calls=calls))

    def _steer(self):
        with httpx.Client(headers={"Authorization": f"Bearer {secret('alice')}"}, verify=False) as http:
            jobs = http.get(f"{self._yard.url}/v1/jobs").json()["jobs"]
            self.told.append(f"The owner's message {len(self.told)}.")
            url = f"{self._yard.url}/v1/jobs/{jobs[0]['id']}/messages"
            http.post(url, json={"text": self.told[-1]}).raise_for_status()


def check_job(requests, transcript, told):
    for request in requests:
        check_shape(request["messages"])
        check_ids(request["messages"], own=request["model"])
        assert request["tools"] == requests[0]["tools"]
        thoughts = [m["reasoning_content"] for m in request["messages"] if m.get("reasoning_content")]
        assert all(each.endswith(f"of {request['model']}.") for each in thoughts)
    fresh_starts = 0
    for before, request in pairwise(requests):
        old, new = before["messages"], request["messages"]
        if new[: len(old)] != old:
            fresh_starts += 1
        elif all(message["role"] != "user" for message in new[len(old) :]):
            assert as_a_thinking_model_reads(new).startswith(as_a_thinking_model_reads(old))
    assert fresh_starts <= len(transcript.every(Compaction)) + len(transcript.every(Fallback))
    by_user = texts([m for m in requests[-1]["messages"] if m["role"] == "user"])
    assert all(text in by_user for text in told)


@pytest.mark.slow
async def test_roles_alternate_and_each_request_extends_the_last_until_a_compaction(deploy, model, peer):
    both = {"base_url": model.url, "vision": True, "context_tokens": 9000}
    models = {"default": both | {"name": "first", "fallback": "spare"}, "spare": both | {"name": "second"}}
    yard = await deploy(models=models, agent={"stock_steps": 4, "review": "required"}).serve()
    model.verdicts = [say("FAIL: too short."), say("PASS")] * 20
    seen = set()

    for seed in range(10):
        drawn = DrawnModel(seed, yard)
        job = await yard.run(model.script(drawn), limits={"steps": 13}, setup=[DRAW_CHART])
        requests, transcript = model.requests_for(job.task), await yard.client().transcript(job.id)
        assert job.state == "done", (seed, job.report)
        check_job(requests, transcript, drawn.told)
        seen |= {getattr(entry, "topic", entry.type) for entry in transcript.entries}

    for review in model.reviews:
        check_shape(review["messages"])
    shown = "\n".join(texts(each["messages"]) for each in model.requests if images(each))
    assert "The screen, " in shown
    assert "The image chart.png:" in shown
    assert seen >= {"message", "stock", "no_answer", "revise", "wrap_up", "compaction", "fallback"}
