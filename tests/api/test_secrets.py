"""A request's source, variables, secrets and network rule, and how long secrets are kept."""

import pytest

from guestyard import ApiError
from tests.rig.deployment import sandboxes
from tests.rig.searching import all_in_redis

VALUE = "planted-0f9e8d7c6b5a"
SECRETS = {"TOKEN": VALUE}
URL = "https://example.org/app.git"


async def test_bad_fields_are_refused_with_the_fix_and_no_value_is_repeated(deploy):
    yard = await deploy().serve(worker=False)
    http = yard.http()
    for fields, field, said in (
        ({"source": {"git": f"https://ann:{VALUE}@example.org/a"}}, "source.git", "the secret GIT_TOKEN"),
        ({"source": {"git": f"https://{VALUE}@example.org/a"}}, "source.git", "the secret GIT_TOKEN"),
        ({"source": {"git": f"{URL}/{VALUE}"}, "secrets": SECRETS}, "source", "the secret GIT_TOKEN"),
        ({"source": {"git": f"{URL}?token={VALUE}"}}, "source.git", "no query"),
        ({"source": {"git": f"{URL}\n$(id)"}}, "source.git", "plain URL"),
        *(({"source": {"git": url}}, "source.git", "https://") for url in ("ext::id", "file:///a", "--help")),
        *(
            ({"source": {"git": URL, "ref": ref}}, "source.ref", "a branch")
            for ref in ("-f", "a:b", "a b", "")
        ),
        ({"source": {"git": URL, "upload": "u"}}, "source", "exactly one"),
        ({"source": {"upload": "u", "ref": "main"}}, "source", "only with git"),
        ({"setup": [" "]}, "setup.0", "empty"),
        ({"env": {"A=B": "c"}}, "env.A=B", "letters, digits"),
        ({"env": {"A": "\0"}}, "env.A", "NUL"),
        ({"env": dict.fromkeys("ABC", "x" * 30_000)}, "env", "64000 bytes"),
        ({"env": {"TOKEN": "x"}, "secrets": SECRETS}, "body", "TOKEN is in both"),
        ({"secrets": {"PIN": " 1234 "}}, "secrets.PIN", "at least 6"),
        ({"secrets": {"TOKEN": [VALUE]}}, "secrets.TOKEN", "string"),
        ({"secrets": SECRETS, "project": VALUE}, "project", "value of a secret"),
    ):
        refused = await http.post("/v1/jobs", json={"script": "true", **fields})
        assert (refused.status_code, refused.json()["field"]) == (422, field), fields
        assert said in refused.json()["detail"]
        assert VALUE not in refused.text


async def test_a_rule_must_fit_its_image_at_every_instance(deploy):
    wide, narrow = {"network": "internet"}, {"network": ["*.example.org"]}
    instances = {"one": sandboxes(ubuntu=wide, open=wide), "two": sandboxes(ubuntu=narrow)}
    instances["bare"] = sandboxes(bare={}) | {"isolation": False}
    client = (await deploy(instances=instances).serve(worker=False)).client()
    first = await client.submit(script="true", image="open", network=["Example.NET"])
    await client.cancel(first.id)

    assert (await client.submit(script="true", network=["a.example.org"])).network == ["a.example.org"]
    assert (await client.submit(script="true", follows=first.id)).network == ["example.net"]
    for fields, said in (
        ({"network": "internet"}, "only narrow"),
        ({"follows": first.id, "image": "ubuntu"}, "only narrow"),
        ({"network": "none", "image": "bare"}, "no network rule can be enforced"),
    ):
        with pytest.raises(ApiError, match=said) as refused:
            await client.submit(script="true", **fields)
        assert refused.value.field == "network"


@pytest.mark.parametrize("reason", ["user", "declined", "unconfirmed", "asked_to_finish"])
async def test_secrets_are_deleted_when_a_job_ends_without_running(deploy, reason):
    seconds = 0.3 if reason == "unconfirmed" else 60
    yard = await deploy(confirm={"answer_seconds": seconds}).serve(worker=False)
    client, confirm = yard.client(), "required" if reason in ("declined", "unconfirmed") else None
    job = await client.submit(script=f"echo {VALUE}", setup=["make"], secrets=SECRETS, confirm=confirm)
    if reason == "declined":
        assert job.question.text == "echo [secret:TOKEN]\n\nThese commands run first:\nmake"
        await client.answer(job.id, job.question.id, decision="cancel")
    elif reason != "unconfirmed":
        assert await yard.store.secrets.of_job(job) == SECRETS
        await (client.cancel if reason == "user" else client.finish)(job.id)

    assert (await yard.final(job)).reason == reason
    assert VALUE not in await all_in_redis(yard)


async def test_a_repeated_request_is_known_by_the_names_of_its_secrets_and_not_their_values(deploy):
    client = (await deploy().serve(worker=False)).client()

    async def submit(name, value):
        return await client.submit(script=f"echo {value}", secrets={name: value}, idempotency_key="once")

    assert (await submit("TOKEN", VALUE)).id == (await submit("TOKEN", "another-value")).id
    with pytest.raises(ApiError, match="another body"):
        await submit("OTHER", VALUE)
