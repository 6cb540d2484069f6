"""A Redis user with too few rights is refused before anything is written, with a rule that works."""

import re
from pathlib import Path

import pytest

from guestyard import store
from guestyard.store.rights import COMMANDS, acl_rule
from tests.rig.basics import ROOT, until
from tests.system.test_redis_connections import doctor, opened, refusal

RULE = acl_rule("guestyard")


def url_of_user(server, rule):
    server.client.execute_command("ACL", "SETUSER", "yard", "reset", "on", ">hunter2", *rule.split())
    return server.url.replace("//", "//yard:hunter2@")


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        ("~* +@all", "PUBLISH guestyard:events:*"),
        ("~guestyard:* &guestyard:* +@all", "PSUBSCRIBE guestyard:events:*, PSUBSCRIBE guestyard:nudges."),
        ("~* &* +@all -@dangerous", "'info'"),
        ("~guestyard:job:* &* +@all", "DEL guestyard:*"),
        ("%R~* &* +@all", "SET guestyard:*"),
        (f"{RULE} -@scripting", "'script|load'"),
        (f"{RULE} -evalsha", "'evalsha'"),
        (f"{RULE} -xautoclaim", "XAUTOCLAIM guestyard:*."),
        (f"{RULE} -@blocking", "XREADGROUP"),
    ],
)
async def test_start_up_and_doctor_name_what_is_missing_and_the_rule(own_redis, rule, named):
    url = url_of_user(own_redis, rule)

    said, (finding,) = await refusal(url), (await doctor(url)).values()

    assert (named in said, RULE in said) == (True, True), said
    assert (finding.name, named in finding.detail, RULE in finding.fix) == ("rights", True, True)
    assert own_redis.client.dbsize() == 0


@pytest.mark.slow
@pytest.mark.parametrize("rights", ["the rule", "only what is checked"])
async def test_a_user_that_passes_the_check_is_refused_nothing_in_a_job(deploy, own_redis, rights):
    rule = acl_rule("other")
    if rights == "only what is checked":
        names = [command.split()[0] for command in COMMANDS]
        rule += " -@all +script|load +evalsha " + " ".join(f"+{name}" for name in names)
    url = url_of_user(own_redis, rule)
    async with opened(url, namespace="other"):
        pass
    yard = await deploy(url, namespace="other").serve()

    job = await yard.run(script="echo allowed | tee a.txt", project="work")

    assert ((await yard.client().get(job.id)).report, bool(await yard.events(job))) == ("allowed", True)
    async with yard.client().guest() as guest:
        assert (await guest.run("echo live; sleep .3", on_stdout=len)).stdout == "live\n"
    await until(lambda: own_redis.client.pubsub_numpat() == 2)
    # redis-py tries to tell Redis its own name, and does without.
    assert {entry["object"] for entry in own_redis.client.acl_log(100)} <= {"client|setinfo"}


def test_every_command_of_the_scripts_is_checked_and_the_docs_have_the_rule():
    scripts = "".join(path.read_text() for path in Path(store.__file__).parent.rglob("*.lua"))

    assert set(re.findall(r"call\('([A-Z]+)'", scripts)) <= {command.split()[0] for command in COMMANDS}
    assert RULE in (ROOT / "docs/reference/redis.md").read_text()
