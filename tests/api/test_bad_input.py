import json

import pytest

JOB_BODIES = [
    (b'{"task": "x"', 400, "not valid"),
    (b"", 422, "exactly one of task"),
    (b"[]", 422, "JSON object"),
    (b"null", 422, "JSON object"),
    (b'{"task": "caf\xe9"}', 400, "UTF-8"),
    (b'{"task": "a \\ud800 b"}', 400, "surrogate"),
    (b'{"task": "a \\udc00 b"}', 400, "surrogate"),
    (b'{"task": "x", "\\ud800": 1}', 400, "surrogate"),
    (b'{"task": "a \\u0000 b"}', 422, "task: must not hold NUL"),
    (b'{"script": "a \\u0000 b"}', 422, "script: must not hold NUL"),
    (b'{"task": "x", "labels": {"\\u0000": "v"}}', 422, "NUL"),
    (b'{"task": "x", "limits": {"seconds": NaN}}', 400, "not valid"),
    (b'{"task": "x", "limits": {"seconds": 1e999}}', 422, "limits.seconds"),
    (b'{"task": "x", "limits": {"steps": ' + b"9" * 400 + b"}}", 422, "limits.steps"),
    (b'{"task": "x", "limits": {"steps": ' + b"9" * 5000 + b"}}", 400, "not valid"),
    (b"[" * 100_000, 400, "recursion"),
    (b'{"task": "x", "labels": ' + b'{"a":' * 5000 + b"1" + b"}" * 5001, 400, "recursion"),
    ({"script": "x" * 2**20}, 413, "1 MiB"),
    ({"task": "x" * 20_001}, 422, "task: String should have at most 20000"),
    ({"task": 5}, 422, "task:"),
    ({"task": "  "}, 422, "task: must not be empty"),
    ({"task": "x", "script": "y"}, 422, "exactly one"),
    ({"task": "x", "imag": "ubuntu"}, 422, "imag: there is no such field"),
    ({"task": "x", "image": "beos"}, 422, "use one of: ubuntu"),
    ({"task": "x", "model": "gpt"}, 422, "use one of: default"),
    ({"task": "x", "project": "No Good"}, 422, "project: a project name is"),
    ({"task": "x", "project": "ok\n"}, 422, "project:"),
    ({"task": "x", "confirm": True}, 422, "confirm:"),
    ({"task": "x", "unattended": "no"}, 422, "unattended:"),
    ({"task": "x", "limits": {"steps": True}}, 422, "limits.steps:"),
    ({"task": "x", "limits": {"seconds": -1}}, 422, "limits.seconds:"),
    ({"task": "x", "limits": {"seconds": 14401}}, 422, "at most 14400"),
    ({"task": "x", "checks": [" "]}, 422, "checks.0: must not be empty"),
    ({"calls": [{"name": "ask_user", "arguments": {}}]}, 422, "calls.0.name"),
    ({"calls": [{"name": "shell", "arguments": {"command": "a\x00"}}]}, 422, "NUL"),
    (b'{"calls": [{"name": "shell", "arguments": {"a": %s}}]}' % (b"[" * 150 + b"]" * 150), 422, "nested"),
    (b'{"calls": [{"name": "shell", "arguments": {"a": 1e999}}]}', 422, "finite"),
]


@pytest.fixture
async def api(deploy):
    return await deploy().serve(worker=False)


def assert_problem(response, status, words=""):
    assert (response.status_code, response.headers["Content-Type"]) == (status, "application/problem+json"), (
        response.text
    )
    assert response.json()["status"] == status
    assert words in response.json()["detail"]


async def test_a_bad_job_gets_a_problem_that_names_the_cause_and_nothing_is_queued(api):
    http = api.http()
    for body, status, words in JOB_BODIES:
        content = body if isinstance(body, bytes) else json.dumps(body)
        assert_problem(await http.post("/v1/jobs", content=content), status, words)
    assert (await api.client("admin").jobs()).jobs == []


async def test_every_route_with_a_body_refuses_the_same_things(api):
    http, job = api.http(), await api.client().submit(script="true", confirm="required")
    for path, field in (
        ("/tools/vm_agent", "task"),
        (f"/v1/jobs/{job.id}/answer", "text"),
        ("/vm/confirm/c", "text"),
    ):
        for value, status in (
            (b"{", 400),
            (b'"\\ud800"', 400),
            (b"[" * 999, 400),
            (b'"\\u0000"', 422),
            (b"[1]", 422),
        ):
            response = await http.post(path, content=b'{"%s": %s}' % (field.encode(), value))
            assert_problem(response, status, field if status == 422 else "")
    assert [each.state for each in (await api.client("admin").jobs()).jobs] == ["confirming"]


async def test_a_body_with_no_length_is_cut_off_at_the_limit(api):
    async def chunks():
        for _ in range(17):
            yield b" " * 2**16

    assert_problem(await api.http().post("/v1/jobs", content=chunks()), 413)


async def test_unknown_ids_and_bad_parameters_are_4xx(api):
    http, job = api.http(), await api.client().submit(script="true")
    for unknown in ("0" * 32, "nope", "%00", "%ff%fe", "a" * 5000, f"{job.id}%0a", "*"):
        for method, rest in (
            ("GET", ""),
            ("GET", "/events"),
            ("GET", "/transcript"),
            ("POST", "/cancel"),
            ("POST", "/replay"),
        ):
            assert_problem(await http.request(method, f"/v1/jobs/{unknown}{rest}"), 404)
    for query in ("state=bored", "limit=0", "cursor=x", f"cursor={'9' * 30}"):
        assert_problem(await http.get(f"/v1/jobs?{query}"), 422, query.partition("=")[0])
    for wait in ("-1", "nan", "inf", "soon"):
        assert_problem(await http.get(f"/v1/jobs/{job.id}?wait={wait}"), 422, "wait")
    assert_problem(await api.http(Last_Event_ID="x").get(f"/v1/jobs/{job.id}/events"), 422, "last-event-id")
    assert_problem(await http.post(f"/v1/jobs/{job.id}/replay"), 409, "nothing to replay")
    assert_problem(await http.delete("/v1/jobs"), 405)
    assert (await http.get("/vm/progress/%00%ff")).json() == {}


async def test_ordinary_clients_are_understood(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    response = await api.http().post(
        "/v1/jobs", content=b'\xef\xbb\xbf{"task": "x", "image": "LINUX"}\r\n', headers=form
    )
    assert (response.status_code, response.json()["image"]) == (202, "ubuntu")

    nulls = dict.fromkeys(
        ("script", "image", "project", "model", "confirm", "limits", "labels", "checks", "files")
    )
    assert (await api.http().post("/v1/jobs", json={"task": "🌍" * 20_000, **nulls})).status_code == 202


async def test_a_task_with_no_model_set_says_so(deploy):
    yard = deploy()
    del yard.values["models"]
    yard.configure()
    await yard.serve(worker=False)
    assert_problem(await yard.http().post("/v1/jobs", json={"task": "x"}), 422, "[models.default]")
