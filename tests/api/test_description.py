"""Schemathesis sends good and bad requests to every route, and holds each reply against /openapi.json."""

import asyncio
import os
import re
import sys
from subprocess import PIPE, STDOUT

import pytest
from prometheus_client.parser import text_string_to_metric_families

from guestyard_worker.service import WorkerService
from tests.rig.deployment import secret, to_toml
from tests.rig.model_server import call, say, shell

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
    "allow_header_conformance",
)
# For a longer hunt, raise the first and change the second.
EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "10")
SEED = os.environ.get("FUZZ_SEED", "1")


def signed(url, last_parameter):
    job_id, last, token = re.search(r"/(\w+)/([^/]+)\?token=(.+)", url).groups()
    return {"job_id": job_id, last_parameter: last, "token": token}


async def real_things(yard, model):
    """The values to send, by route, since a made-up id only ever gets a 404. The rest get made-up ones."""
    client, question = yard.client("admin"), model.script(call("ask_user", question="Which?"))
    # The worker leaves before the fuzzing, so no generated script runs.
    async with WorkerService(yard.settings, yard.store).running():
        task = model.script(shell("echo hi > made.txt"), say("Made."))
        done = await yard.final(await client.submit(task, checks=["true"], project="kept"))
        spare = await yard.final(await client.submit(script="touch a", project="spare"))
        async with client.guest() as guest:
            called = await guest.call("exec", command="seq 99999")
        asking, steered, ended = [
            await yard.reaches(await client.submit(question), "waiting") for _ in range(3)
        ]
    confirming = await client.submit(script="true", confirm="required")
    manual = await client.submit(manual=True)
    for name in ("helper", "spare"):
        await yard.http("admin").put(f"/v1/agents/{name}", json={"instructions": "Help."})
    listing = (await yard.http("admin").get(f"/v1/jobs/{done.id}/files")).raise_for_status().json()
    return {
        r"/links/file/": signed(listing["files"][0]["url"], "path"),
        r"/links/zip/": signed(listing["zip_url"], "name"),
        # A live job's stream would never end.
        r"/jobs/.*/(events|transcript|replay|screenshot|link|report|files|diff|bundle)": {
            "job_id": done.id,
            "path": "made.txt",
        },
        r"/jobs/.*/calls/": {"job_id": guest.job_id, "call_id": called.call_id, "name": "stdout"},
        r"/jobs/.*/(calls|keep-alive)$": {"job_id": manual.id},
        r"/jobs/.*/answer": {"job_id": asking.id, "body.question_id": asking.question.id},
        r"/jobs/.*/typing": {"job_id": confirming.id, "body.question_id": confirming.question.id},
        r"/jobs/.*/(messages|hold|release)": {"job_id": steered.id},
        r"/jobs/[^/]*/(finish|cancel)": {"job_id": ended.id},
        r"/agents/.*/runs": {"name": "helper"},
        r"DELETE /v1/agents/": {"name": "spare"},
        r"/projects/.*/": {"name": "kept", "path": "made.txt"},
        r"DELETE /v1/projects/[^/]*$": {"name": "spare"},
        # Not the admin, whose jobs the other routes need.
        r"/owners/": {"owner": "bob"},
        r"DELETE /v1/jobs/[^/]*$": {"job_id": spare.id},
        r"/instances/": {"instance": "local"},
    }


def write_configuration(folder, things):
    settings = {
        "operations": [{"include-name-regex": route, "parameters": sent} for route, sent in things.items()],
        "parameters": {"wait": 0},
        "generation": {"with-security-parameters": False},
    }
    (folder / "schemathesis.toml").write_text("".join(f"{k} = {to_toml(v)}\n" for k, v in settings.items()))


async def answered(yard):
    """Each method, route and status that the API counted."""
    families = text_string_to_metric_families((await yard.http(None).get("/metrics")).text)
    samples = (each for family in families for each in family.samples)
    counted = (each.labels for each in samples if each.name == "guestyard_http_requests_total")
    return {(each["method"], re.sub(r":\w+}", "}", each["route"]), int(each["status"])) for each in counted}


@pytest.mark.slow
@pytest.mark.timeout(60 * int(EXAMPLES))
async def test_no_request_gets_a_server_error_or_a_reply_outside_the_description(deploy, model):
    yard = deploy(tool={"wait_seconds": 0.01}, agent={"review": "off"})
    await yard.start_api()
    write_configuration(yard.folder, await real_things(yard, model))

    fuzzer = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{yard.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {secret('admin')}", "--checks", ",".join(CHECKS)),
        *("--phases", "coverage,fuzzing", "--max-examples", EXAMPLES, "--seed", SEED),
        *("--suppress-health-check", "all", "--request-timeout", "60", "--max-redirects", "0"),
        cwd=yard.folder,
        stdout=PIPE,
        stderr=STDOUT,
    )
    report = (await fuzzer.communicate())[0].decode()
    replies = await answered(yard)
    paths = (await yard.http(None).get("/openapi.json")).json()["paths"]
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    never_succeeded = routes - {(method, route) for method, route, status in replies if status < 300}
    assert fuzzer.returncode == 0, report
    assert not [reply for reply in replies if reply[2] >= 500]
    # Or a run that got nothing but refusals would pass.
    assert len(never_succeeded) <= len(routes) // 5, never_succeeded
