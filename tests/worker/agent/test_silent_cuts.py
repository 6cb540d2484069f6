"""Ollama drops the oldest messages of a request that is too long, and answers as if it had read them all."""

import json
import random
import string

import pytest

from tests.rig.model_server import Raw, calls, say, shell
from tests.worker.agent.rig import said

SIZE = 4096


def by_length(characters_per_token):
    return lambda text: int(len(text) / characters_per_token)


class Ollama:
    def __init__(self, model, count, *steps, size=SIZE, fingerprint="fp_ollama"):
        self._size, self._fingerprint = size, json.dumps(fingerprint).encode()
        self.blind = self.probes = 0
        self.counts = []
        self._count, self._steps = count, list(steps)
        model.pages["/api/ps"] = {"models": [{"name": "Scripted:latest", "context_length": size}]}
        self.task = model.script(self._reply)
        reply_to = model.reply_to

        def find_script(request):
            is_probe = request.get("max_tokens") == 1
            self.probes += is_probe
            return self._reply(request) if is_probe else reply_to(request)

        model.reply_to = find_script

    def _reply(self, request):
        system, *rest = request["messages"]
        while (read := self._count(json.dumps([system, rest, request["tools"]]))) > self._size and rest[1:]:
            del rest[0]
        if self.task not in (rest[0]["content"] or ""):
            self.blind += 1
            reply = say("How can I help you today?")
        elif request.get("max_tokens") == 1:
            reply = say("I")
        else:
            reply = self._steps.pop(0) if self._steps else say("Finished.")
        self.counts.append(min(read, self._size))
        body = reply.body.replace(b'"prompt_tokens": 100', b'"prompt_tokens": %d' % self.counts[-1])
        return Raw(body.replace(b'{"choices"', b'{"system_fingerprint": %s, "choices"' % self._fingerprint))


def behind_a_proxy(model, steps, **options):
    commands = [shell(f"yes 'some words in step {n}' | head -n 130") for n in range(steps)]
    server = Ollama(model, by_length(4), *commands, **options)
    model.pages.clear()
    return server


@pytest.mark.slow
@pytest.mark.parametrize("fingerprint", ["fp_ollama", None])
@pytest.mark.parametrize("size", [4096, 7000])
async def test_no_reply_to_a_cut_request_counts_when_a_proxy_hides_the_size(yard, model, size, fingerprint):
    server = behind_a_proxy(model, 10, size=size, fingerprint=fingerprint)
    job = await yard.run(server.task)

    assert (job.report, job.steps, server.blind > 0) == ("Finished.", 11, True)


@pytest.mark.slow
@pytest.mark.parametrize(("fingerprint", "most"), [("fp_ollama", 5), (None, 2), ("b9222", 0)])
async def test_a_hidden_size_that_is_large_enough_costs_few_requests(yard, model, fingerprint, most):
    server = behind_a_proxy(model, 12, size=32768, fingerprint=fingerprint)
    job = await yard.run(server.task)

    assert (job.report, job.steps, server.blind) == ("Finished.", 13, 0)
    assert min(most, 1) <= server.probes <= most


@pytest.mark.slow
async def test_a_server_that_refuses_the_second_request_is_not_ollama(yard, model):
    server = behind_a_proxy(model, 7, size=32768, fingerprint=None)
    reply_to, refused = model.reply_to, []

    def refuse(request):
        if "max_tokens" not in request:
            return reply_to(request)
        refused.append(request)
        return Raw(b'{"error": {"message": "Unsupported parameter: max_tokens"}}', 400)

    model.reply_to = refuse
    job = await yard.run(server.task)

    assert (job.report, len(refused)) == ("Finished.", 1)


@pytest.mark.slow
@pytest.mark.parametrize("characters_per_token", [2.0, 3.0, 4.7])
async def test_requests_keep_within_the_size_that_the_server_tells(yard, model, characters_per_token):
    steps = [shell(f"yes 'some words in step {n}' | head -n 200") for n in range(12)]
    server = Ollama(model, by_length(characters_per_token), *steps)
    job = await yard.run(server.task)

    assert (job.report, job.steps, server.blind) == ("Finished.", 13, 0)


@pytest.mark.slow
@pytest.mark.parametrize("results", [3, 4, 5, 6])
async def test_no_reply_counts_when_text_that_is_denser_than_estimated_pushes_the_task_out(
    yard, model, tmp_path, results
):
    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=1100))

    def count(text):
        return len(text) // 4 + text.count(letters) * 600

    server = Ollama(model, count, calls(*[("shell", {"command": "cat a"})] * results))
    (tmp_path / "a").write_text(letters)
    upload = await yard.client().upload(tmp_path / "a")
    job = await yard.run(server.task, files=[upload.id])

    assert (job.report, job.steps) == ("Finished.", 2)
    assert (server.blind > 0) == (results > 3)


async def test_a_reply_that_might_have_been_cut_counts_once_the_server_shows_that_it_was_not(yard, model):
    server = Ollama(model, by_length(4), shell("echo " + "some words " * 600))
    job = await yard.run(server.task)

    last = (await yard.client().transcript(job.id)).replies()[-1]
    assert (job.report, job.steps, server.probes) == ("Finished.", 2, 1)
    assert last.usage.prompt_tokens > last.discarded.prompt_tokens > 0


@pytest.mark.slow
async def test_a_reply_to_a_cut_request_counts_in_usage_and_against_the_limit(yard, model, tmp_path):
    letters = "".join(random.Random(0).choices(string.ascii_lowercase, k=1100))
    (tmp_path / "a").write_text(letters)

    def serve():
        reading = calls(*[("shell", {"command": "cat a"})] * 6)
        return Ollama(model, lambda text: len(text) // 4 + text.count(letters) * 600, reading)

    server = serve()
    job = await yard.run(server.task, files=[tmp_path / "a"])
    assert (job.report, server.blind > 0) == ("Finished.", True)
    assert job.usage.prompt_tokens == sum(server.counts)

    # The first request leaves room, and the second is cut.
    limit, server = sum(server.counts[:2]), serve()
    job = await yard.run(server.task, files=[tmp_path / "a"], limits={"tokens": limit})
    assert (job.reason, server.blind > 0) == ("token_limit", True)
    assert job.usage.prompt_tokens == sum(server.counts)


async def test_an_answer_that_the_task_is_missing_is_taken_for_an_overflow(yard, model):
    refusal = Raw(b'{"error": {"message": "no user query found in messages"}}', 500)

    def step(request):
        return say("Finished.") if "left out here" in str(said(request)) else refusal

    steps = iter([shell("seq 1000")] * 3)
    job = await yard.run(model.script(lambda request: next(steps, None) or step(request)))
    assert job.report == "Finished."


@pytest.mark.slow
async def test_a_review_is_cut_to_the_size_that_the_server_tells(deploy, model):
    yard = await deploy(agent={"review": "required"}).serve()
    model.pages["/api/ps"] = {"models": [{"name": "scripted", "context_length": SIZE}]}
    steps = iter([shell(f"yes 'some words in step {n}' | head -n 900") for n in range(8)])
    job = await yard.run(model.script(lambda request: next(steps, None) or say("Finished.")))

    (tokens,) = (len(review["messages"][1]["content"]) // 4 for review in model.reviews)
    assert (job.acceptance, tokens < SIZE) == ("accepted", True)
