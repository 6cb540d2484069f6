import base64

import pytest
from standardwebhooks import WebhookVerificationError

from guestyard.settings.loading import load_settings
from guestyard.types.errors import SetupError
from guestyard_worker.follow_ups import tries
from guestyard_worker.service import FOLLOW_UPS_PER_LANE
from tests.rig.basics import unique_sleep, until
from tests.rig.receiver import SILENCE, WEBHOOK_SECRET

OTHER_SECRET = "whsec_" + base64.b64encode(b"another secret of enough bytes").decode()


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(tries, "pause_after", lambda _: 0.01)


async def nothing_is_left(yard):
    async def look():
        return not await yard.redis.keys(yard.key("follow-up*"))

    await until(look, what="the follow-ups' keys to go")


async def ask(yard, key="alice"):
    return await yard.client(key).submit(script="true", confirm="required")


async def test_a_question_and_the_end_are_sent_signed_to_the_jobs_key_alone(deploy, receiver):
    yard = await deploy(keys=receiver.key("chat", gateway=True) | receiver.key("bob")).serve()
    await ask(yard, "alice")
    client = yard.client("chat", user="ann/é")
    job = await client.submit(script="echo 'é \"✓\"'", confirm="required")

    asked = (await receiver.gets(1))[0].verified()
    assert (asked["type"], asked["data"]["id"]) == ("job.question", job.id)
    await client.answer(job.id, asked["data"]["question"]["id"], decision="run")
    ended = (await receiver.gets(2))[1].verified()
    await nothing_is_left(yard)

    assert ended["type"] == "job.done"
    assert ended["data"] == (await yard.final(job)).model_dump(mode="json", exclude={"env"})
    assert [each.path for each in receiver.received] == ["/chat", "/chat"]
    assert len({each.headers["webhook-id"] for each in receiver.received}) == 2
    with pytest.raises(WebhookVerificationError):
        receiver.received[0].verified(OTHER_SECRET)


@pytest.mark.slow
async def test_with_a_public_url_the_end_holds_a_link_to_the_files(deploy, receiver):
    yard = await deploy(keys=receiver.key("alice"), public_url="https://yard.example").serve()
    job = await yard.run(script="touch a")

    link = (await receiver.gets(1))[0].verified()["data"]["files_url"]
    assert link == (await yard.client().get(job.id)).files_url
    assert (await yard.http("bob").get(link.removeprefix("https://yard.example"))).status_code == 200


async def test_a_retry_has_the_same_id_and_body_and_follows_no_redirect(deploy, receiver, hurried):
    receiver.statuses = [500, 307, 200]
    keys = receiver.key("alice", webhook_secret=f"{WEBHOOK_SECRET} {OTHER_SECRET}")
    yard = await deploy(keys=keys, worker={"lease_seconds": 1}).serve()
    await ask(yard)
    await nothing_is_left(yard)

    assert len(receiver.received) == 3
    assert len({(each.path, each.headers["webhook-id"], each.body) for each in receiver.received}) == 1
    assert receiver.received[2].verified() == receiver.received[2].verified(OTHER_SECRET)


async def test_410_ends_the_tries_at_once(deploy, receiver):
    receiver.statuses = [410]
    yard = await deploy(keys=receiver.key("alice")).serve()
    await ask(yard)
    await nothing_is_left(yard)

    assert len(receiver.received) == 1


def test_the_pause_doubles_up_to_ten_minutes():
    for number, most in [(1, 1), (2, 2), (5, 16), (11, 600), (5000, 600)]:
        assert most * 0.75 <= tries.pause_after(number) <= most


@pytest.mark.slow
async def test_neither_a_full_worker_nor_a_silent_receiver_holds_up_a_webhook(deploy, receiver):
    receiver.statuses = [SILENCE] * FOLLOW_UPS_PER_LANE + [204]
    yard = await deploy(keys=receiver.key("alice") | receiver.key("bob"), worker={"max_jobs": 1}).serve()
    await yard.reaches(await yard.client("admin").submit(script=unique_sleep()[0]), "running")
    for _ in range(FOLLOW_UPS_PER_LANE + 3):
        await ask(yard, "alice")
    await receiver.gets(FOLLOW_UPS_PER_LANE)
    await ask(yard, "bob")

    assert (await receiver.gets(FOLLOW_UPS_PER_LANE + 1))[FOLLOW_UPS_PER_LANE].path == "/bob"


@pytest.mark.slow
async def test_a_killed_workers_webhook_is_sent_again_and_no_log_holds_a_secret(deploy, receiver):
    receiver.statuses = [503, SILENCE, 204]
    url = receiver.url.replace("//", "//ann:in-login@") + "/in-path?token=in-query"
    keys = receiver.key("alice", webhook_url=url)
    yard = deploy(keys=keys, worker={"lease_seconds": 2}, log_level="debug")
    await yard.serve(worker=False)
    first = await yard.start_worker()
    await ask(yard)
    await receiver.gets(2)
    first.kill()
    second = await yard.start_worker()
    await second.logged("follow_up_done")
    await nothing_is_left(yard)

    assert len({(each.headers["webhook-id"], each.body) for each in await receiver.gets(3)}) == 1
    assert receiver.received[2].headers["Authorization"].startswith("Basic ")
    assert first.records("follow_up_retried")[0]["error"] == "The receiver answered 503."
    logs = first.log.read_text() + second.log.read_text() + (await yard.store.rules()).model_dump_json()
    assert not [each for each in ("in-login", "in-path", "in-query", WEBHOOK_SECRET[6:]) if each in logs]


@pytest.mark.parametrize(
    ("url", "secret", "problem"),
    [
        ("http://127.0.0.1/hidden", "", "keys.a: set both webhook_url and webhook_secret"),
        ("ftp://127.0.0.1/hidden", WEBHOOK_SECRET, "keys.a.webhook_url: must be a URL"),
        ("http://127.0.0.1/", "whsec_hidden", "keys.a.webhook_secret: must be whsec_"),
        ("http://127.0.0.1/", "hidden é", "keys.a.webhook_secret: must be whsec_"),
    ],
)
def test_a_bad_webhook_setting_is_named_and_not_repeated(url, secret, problem):
    values = {"SECRET": "x" * 16, "WEBHOOK_URL": url, "WEBHOOK_SECRET": secret}
    with pytest.raises(SetupError, match=problem) as caught:
        load_settings(environ={f"GUESTYARD_KEYS__A__{name}": value for name, value in values.items()})
    assert "hidden" not in str(caught.value)
