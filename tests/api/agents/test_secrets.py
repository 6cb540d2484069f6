"""A saved agent's secrets, setup and variables."""

import pytest

from guestyard import Agent, ApiError
from tests.rig.model_server import repeat_result, shell
from tests.rig.searching import all_in_redis

VALUE = "planted-0f9e8d7c6b5a"
LENDING = {"secrets": {"TOKEN": VALUE}, "run_as_author": True}


async def test_they_are_write_only_stay_through_an_edit_and_go_with_the_agent(share):
    yard = await share(**LENDING, instructions=f"Use {VALUE}.")
    ann, http = yard.client("ann"), yard.http("ann")

    read = (await http.get("/v1/agents/helper")).json()
    assert (read["secret_names"], read["instructions"]) == (["TOKEN"], "Use [secret:TOKEN].")
    assert VALUE not in str(read) + (await http.get("/v1/agents")).text
    edited = {name: value for name, value in read.items() if name not in Agent.SET_BY_SERVICE}
    assert (await ann.save_agent("helper", **edited)).version == 1
    saved = await ann.save_agent("helper", **edited | {"setup": [f"login {VALUE}"]})
    assert (saved.version, saved.secret_names, saved.setup) == (2, ["TOKEN"], ["login [secret:TOKEN]"])
    assert (await yard.store.agents.stored("helper")).secrets == {"TOKEN": VALUE}

    for name, fields in (("helper", {}), ("other", {"secrets": {"TOKEN": VALUE}})):
        with pytest.raises(ApiError, match="set run_as_author too"):
            await ann.save_agent(name, instructions="Go.", **fields)
    assert (await ann.save_agent("helper", instructions="Go.", secrets={})).secret_names == []
    assert VALUE not in await all_in_redis(yard)

    await ann.save_agent("helper", instructions="Go.", **LENDING)
    await ann.delete_agent("helper")
    assert VALUE not in await all_in_redis(yard)


async def test_a_run_has_the_agents_source_and_rule_and_its_caller_can_add_nothing(share):
    source = {"git": "https://example.org/app.git", "ref": "main"}
    yard = await share(source=source, network="none")

    job = await yard.client("guest").run_agent("helper", "Go.")

    assert (job.source.model_dump(exclude_none=True), job.network) == (source, "none")
    for field, value in {
        "env": {"A": "b"},
        "setup": ["id"],
        "secrets": {"A": VALUE},
        "network": "none",
    }.items():
        refused = await yard.http("guest").post(
            "/v1/agents/helper/runs", json={"message": "Go.", field: value}
        )
        assert (refused.status_code, refused.json()["field"]) == (422, field)
    with pytest.raises(ApiError, match="only narrow"):
        await yard.client("ann").save_agent("helper", instructions="Go.", network="internet")


@pytest.mark.slow
async def test_a_caller_gets_them_neither_in_a_file_nor_by_following_or_replaying(share, model):
    yard = await share(worker=True, **LENDING, setup=["echo $MODE > mode"], env={"MODE": "fast"})
    member, http = yard.client("member"), yard.http("member")
    clean = await yard.final(
        await member.run_agent("helper", model.script(shell("echo $TOKEN"), repeat_result))
    )
    task = model.script(shell("echo $TOKEN > config"), repeat_result)
    job = await yard.final(await member.run_agent("helper", task, conversation="one"))

    heir = await yard.final(await member.submit(script="cat mode; echo ${TOKEN-unset}", follows=clean.id))
    assert (clean.report, heir.report) == ("Saw: [secret:TOKEN]", "fast\nunset")
    assert (await member.replay(clean.id)).secret_names == []
    assert [file.path for file in (await member.files(job.id)).files] == ["mode"]
    assert VALUE.encode() not in await member.diff(job.id)
    for path in ("files/config", "bundle"):
        assert (await http.get(f"/v1/jobs/{job.id}/{path}")).status_code == 403
    with pytest.raises(ApiError, match="only the agent can go on"):
        await member.submit(script="base64 config", follows=job.id)

    await yard.client("ann").save_agent("helper", instructions="Go.", secrets={})
    with pytest.raises(ApiError, match="only the agent can go on"):
        await member.run_agent("helper", task, conversation="one")
