from tests.rig.deployment import sandboxes


async def test_the_consoles_files_need_no_key_and_come_under_a_strict_policy(deploy):
    nobody = (await deploy().serve(worker=False)).http(None)

    for path, kind in (("/", "text/html"), ("/console/job/page.js", "text/javascript")):
        reply = await nobody.get(path)
        policy = reply.headers["Content-Security-Policy"]
        assert (reply.status_code, reply.headers["Content-Type"].split(";")[0]) == (200, kind)
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)
        assert (await nobody.get(path, headers={"If-None-Match": reply.headers["ETag"]})).status_code == 304
    for path in ("/console/%2e%2e/pages.py", "/console/job", "/console/%00"):
        assert (await nobody.get(path)).json()["status"] == 404


async def test_a_caller_learns_who_they_are_and_what_a_job_may_use(deploy):
    yard = await deploy(instances={"local": sandboxes(debian={}, ubuntu={})}).serve(worker=False)

    assert (await yard.http("strict").get("/v1/me")).json() == {
        "owner": "strict",
        "admin": False,
        "confirm": "required",
        "images": ["ubuntu", "debian"],
        "desktops": [],
        "models": ["default"],
        "upload_mb": 100,
        "writes_agents": False,
        "runs_agents": [],
    }
