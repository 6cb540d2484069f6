"""A query parameter that a route does not have is refused, and every described one is taken."""

import re

import pytest

UNKNOWN = "there is no such query parameter; this route takes"


@pytest.fixture
async def api(deploy):
    return await deploy().serve(worker=False)


async def test_every_route_refuses_an_unknown_parameter_and_names_those_in_its_description(api):
    http = api.http("admin")
    paths = (await http.get("/openapi.json")).json()["paths"]
    routes = {("post", "/mcp"): ["confirm", "wait"]}
    for path, operations in paths.items():
        for method, operation in operations.items():
            names = [each["name"] for each in operation.get("parameters", []) if each["in"] == "query"]
            takes_a_link = any("ViewLink" in each for each in operation.get("security", []))
            routes[method, path] = sorted(names + ["view"] * takes_a_link)
    assert routes["get", "/v1/jobs/{job_id}/screenshot"] == ["id", "view"]

    for (method, path), known in routes.items():
        query = dict.fromkeys([*known, "colour"], "1")
        response = await http.request(method, re.sub(r"{\w+}", "ab", path), params=query)
        assert (response.status_code, response.json()["field"]) == (422, "colour"), path
        assert response.json()["detail"] == f"colour: {UNKNOWN} {', '.join(known) or 'none'}", path


async def test_a_repeated_parameter_and_an_unknown_state_are_refused(api):
    for query, why in (
        ("state=done&state=failed", "give it once"),
        ("state=finished", "done, failed, cancelled"),
    ):
        response = await api.http().get(f"/v1/jobs?{query}")
        assert (response.status_code, response.json()["field"]) == (422, "state")
        assert response.json()["detail"].endswith(why)


async def test_a_refused_request_does_nothing(api):
    job = await api.client().submit(script="true", confirm="required")
    assert (await api.http().post(f"/v1/jobs/{job.id}/cancel?discard=true")).status_code == 422
    assert (await api.http().post("/v1/jobs?wait=5", json={"script": "true"})).status_code == 422
    assert [each.state for each in (await api.client().jobs()).jobs] == ["confirming"]


async def test_each_unknown_parameter_is_named_however_it_is_written(api):
    detail = (await api.http().get("/v1/me?Limit=1&bare&blank=")).json()["detail"]
    assert detail == "; ".join(f"{name}: {UNKNOWN} none" for name in ("Limit", "bare", "blank"))
    for query in ("%00=1", "%ff=1", "=1", "a" * 5000):
        response = await api.http().get(f"/v1/me?{query}")
        assert (response.status_code, len(response.text) < 500) == (422, True)
    assert (await api.http().get("/v1/me?&")).status_code == 200


async def test_a_missing_key_is_reported_first_and_the_console_opens_with_any_query(api):
    assert (await api.http(None).get("/v1/jobs?colour=red")).status_code == 401
    for page in ("/", "/console/main.js"):
        assert (await api.http(None).get(f"{page}?utm_source=mail")).status_code == 200
