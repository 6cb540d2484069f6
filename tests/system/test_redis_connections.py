"""Redis over TLS and through Sentinel, on real servers."""

import asyncio
import signal
import ssl
import threading

import pytest

from guestyard.common.tasks import background, cancel_all, repeat
from guestyard.settings.loading import load_settings
from guestyard.settings.redis_url import parse_sentinel_url
from guestyard.store import sentinel
from guestyard.store.backend import connect, translated
from guestyard.types.errors import SetupError
from guestyard_cli.commands.doctor import examine
from guestyard_cli.embedded.stores import open_store
from tests.rig.basics import until
from tests.rig.redis_server import RedisServer, self_signed
from tests.rig.sentinel import SentinelSet


def settings(url, **more):
    return load_settings(environ={}, overrides={"redis_url": url, **more})


def opened(url, **more):
    return open_store(settings(url, **more), url)


async def refusal(url, **more):
    with pytest.raises(SetupError) as raised:
        async with opened(url, **more):
            pass
    assert "hunter2" not in str(raised.value)
    return str(raised.value)


async def doctor(url, **more):
    checks = examine(settings(url, **more), live=None)
    return {finding.name: finding async for subject, finding in checks if subject == "redis"}


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls") / "redis.pem")


@pytest.fixture(scope="module", autouse=True)
def _few_trusted_certificates(tmp_path_factory):
    """On a busy machine, loading the system's hundreds can use up the time that a sentinel has to answer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path_factory.mktemp("trust") / "other.pem")))
        yield


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory, pem):
    server = RedisServer(tmp_path_factory.mktemp("redis"), pem=pem).start()
    yield server
    server.kill()


@pytest.fixture
async def sentinels(tmp_path):
    made = []

    def make(**options):
        made.append(SentinelSet(tmp_path, **options))
        return made[-1].start()

    yield make
    for each in made:
        each.close()


def test_a_sentinel_url_takes_names_addresses_and_encoded_passwords():
    text = "rediss+sentinel://me:a%40b@one,10.0.0.2:5000,[::1]:5001/my%20set/3?sentinel_password=c+d%26"
    url = parse_sentinel_url(settings(text).redis_url.get_secret_value())
    assert url.sentinels == [("one", 26379), ("10.0.0.2", 5000), ("::1", 5001)]
    assert (url.service, url.sentinel_login) == ("my set", {"password": "c+d&"})
    assert url.primary == "rediss://me:a%40b@/3?"


@pytest.mark.parametrize("rest", ["a:1", "a:1/", "a:1,/set", "a:x/set", "a:1/set/db", "b/c@a:1/set"])
def test_a_malformed_sentinel_url_gets_the_form_and_is_not_repeated(rest):
    with pytest.raises(SetupError, match=r"redis_url: must look like redis\+sentinel://") as raised:
        settings(f"redis+sentinel://:hunter2@{rest}")
    assert "hunter2" not in str(raised.value)


def test_a_ca_file_without_tls_is_refused():
    with pytest.raises(SetupError, match=r"redis_ca_file: .*rediss://"):
        settings("redis://127.0.0.1", redis_ca_file="ca.pem")


async def test_a_job_runs_on_redis_over_tls(deploy, tls_redis, pem):
    yard = await deploy(tls_redis.url, redis_ca_file=str(pem)).serve()
    assert (await yard.run(script="echo sealed")).report == "sealed"


@pytest.mark.parametrize("servers", ["one", "sentinel and primary"])
async def test_certificates_are_loaded_once_for_each_server_and_off_the_event_loop(
    tls_redis, sentinels, pem, monkeypatch, servers
):
    url = tls_redis.url if servers == "one" else (await sentinels(sentinels=1, pem=pem)).url()
    threads, create = [], ssl.create_default_context

    def noting_thread():
        threads.append(threading.current_thread())
        return create()

    monkeypatch.setattr(ssl, "create_default_context", noting_thread)
    async with connect(url, pem) as redis:
        assert len(set(await asyncio.gather(*(redis.client_id() for _ in range(8))))) > 1

    assert len(threads) == (1 if servers == "one" else 2)
    assert threading.current_thread() not in threads


async def test_a_client_certificate_that_cannot_be_read_is_refused(tls_redis, pem, tmp_path):
    url = f"{tls_redis.url}?ssl_certfile={tmp_path}/none&ssl_keyfile={tmp_path}/none"
    assert "Cannot set TLS up" in await refusal(url, redis_ca_file=pem)


async def test_a_certificate_that_cannot_be_verified_is_refused_with_the_fix(tls_redis, pem, tmp_path):
    wrong = self_signed(tmp_path / "wrong.pem")
    for trust in ({}, {"redis_ca_file": wrong}):
        assert "not trusted. Set redis_ca_file" in await refusal(tls_redis.url, **trust)
    other_name = tls_redis.url.replace("127.0.0.1", "localhost")
    assert "not valid for 'localhost'" in await refusal(other_name, redis_ca_file=pem)
    assert "version" in await doctor(f"{other_name}?ssl_check_hostname=false", redis_ca_file=pem)


@pytest.mark.slow
async def test_a_client_certificate_goes_to_the_sentinels_and_the_primary(sentinels, pem):
    redis = await sentinels(sentinels=1, pem=pem)
    redis.primary.client.config_set("tls-auth-clients", "yes")
    redis.sentinels[0].kill()
    redis.sentinels[0].start("--sentinel", "--tls-auth-clients", "yes")
    assert "No sentinel names a primary" in await refusal(redis.url(), redis_ca_file=pem)
    assert "version" in await doctor(
        redis.url(tail=f"?ssl_certfile={pem}&ssl_keyfile={pem}"), redis_ca_file=pem
    )


async def test_a_ca_file_loads_however_it_was_saved_or_is_named(tls_redis, pem, tmp_path):
    path = tmp_path / "ca.pem"
    assert "redis_ca_file: Cannot read" in await refusal(tls_redis.url, redis_ca_file=path)
    path.write_text("no certificate")
    assert "holds no PEM certificate" in await refusal(tls_redis.url, redis_ca_file=path)
    path.write_text(f"# Büro\n{pem.read_text()}", "utf-16", newline="\r\n")
    assert (await doctor(tls_redis.url, redis_ca_file=path))["version"].fix is None


@pytest.mark.slow
async def test_sentinels_work_with_tls_and_a_password_of_their_own(sentinels, deploy, pem):
    redis = await sentinels(sentinels=2, password="p@ss/hunter2", sentinel_password="s&hunter2", pem=pem)
    login, trust = ":p%40ss%2Fhunter2@", {"redis_ca_file": str(pem)}
    url = redis.url(login, "/2?sentinel_password=s%26hunter2")
    yard = await deploy(url, **trust).serve()
    assert (await yard.run(script="echo found")).report == "found"
    assert "db2" in redis.primary.client.info("keyspace")
    assert [name for name, finding in (await doctor(url, **trust)).items() if finding.fix] == []

    assert "Check sentinel_password" in await refusal(redis.url(login), **trust)
    assert "No such master" in await refusal(url.replace("/yard", "/other"), **trust)
    assert "invalid username-password" in await refusal(url.replace("p%40", ""), **trust)
    assert "Set redis_ca_file" in await refusal(url)


async def test_a_silent_sentinel_hides_no_other_and_doctor_names_it(sentinels, monkeypatch):
    redis = await sentinels(sentinels=2)
    redis.sentinels[0].signal(signal.SIGSTOP)
    redis.replica.kill()
    await until(lambda: redis.primary.client.info()["connected_slaves"] == 0)
    monkeypatch.setattr(sentinel, "ANSWER_SECONDS", 0.5)

    async def with_an_answer():
        found = await doctor(redis.url())
        return found if "1 of 2" in getattr(found.get("sentinels"), "detail", "") else None

    found = await until(with_an_answer)
    assert f"{redis.sentinels[0].port}: it timed out" in found["sentinels"].detail
    assert [name for name, finding in found.items() if finding.fix] == ["sentinels", "replicas"]


async def test_the_sentinel_with_the_newest_fail_over_is_believed_even_after_it_dies(sentinels, tmp_path):
    redis = await sentinels(sentinels=1)
    redis.replica.client.replicaof("NO", "ONE")
    knows = [f"sentinel monitor yard 127.0.0.1 {redis.replica.port} 1", "sentinel config-epoch yard 1"]
    redis.sentinels.append(RedisServer(tmp_path / "newer", *knows).start("--sentinel"))
    async with opened(redis.url()) as store:
        client, newer = store.backend.redis, redis.sentinels[1]

        async def port():
            await client.connection_pool._follow()
            return client.connection_pool.master_address[1]

        assert (await client.info())["tcp_port"] == redis.replica.port
        newer.kill()
        assert await port() == redis.replica.port

        # Sentinels that were set up anew count from 0 again, and a majority of them is believed.
        (newer.folder / "redis.conf").write_text(
            f"bind 127.0.0.1\nport {newer.port}\nsentinel monitor yard 127.0.0.1 {redis.primary.port} 1"
        )
        newer.start("--sentinel")

        async def goes_back():
            return await port() == redis.primary.port

        await until(goes_back)


async def test_a_command_right_after_a_fail_over_does_not_get_an_idle_connection_that_was_cut(sentinels, pem):
    redis = await sentinels(sentinels=1, pem=pem)
    async with connect(redis.url(), pem) as client:
        await client.ping()
        pool = client.connection_pool
        await cancel_all(pool._following)
        pool.master_address = ("127.0.0.1", redis.replica.port)
        pool._cut_all_but(pool.master_address)

        assert (await client.info())["tcp_port"] == redis.replica.port


async def test_redis_stays_usable_while_every_sentinel_is_away(sentinels):
    redis = await sentinels(sentinels=1)
    async with opened(redis.url()) as store:
        redis.sentinels[0].kill()
        await store.backend.redis.connection_pool.disconnect(inuse_connections=False)
        await store.configure()
        assert redis.primary.client.exists("guestyard:meta")


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ordered", "frozen"])
async def test_scripts_blocking_reads_and_subscriptions_leave_a_primary_that_lives_on(sentinels, pem, how):
    redis = await sentinels(sentinels=1, pem=pem)
    await redis.can_fail_over()
    async with opened(redis.url(), redis_ca_file=pem) as store:
        backend, heard = store.backend, []
        await store.configure()
        # Or Sentinel would throw the clients out itself, some seconds later.
        redis.primary.client.execute_command("ACL", "SETUSER", "default", "-slaveof", "-replicaof")

        async def read():
            async with translated(None):
                heard.append((await backend.redis.blpop(["list"]))[1])

        def listen():
            return backend.listen("channel", lambda _, text: heard.append(text), lambda: None)

        async with background(repeat("read", read, 0), repeat("listen", listen, 0)):
            await until(lambda: redis.primary.client.pubsub_numpat())
            await until(lambda: redis.primary.client.info()["blocked_clients"])
            if how == "ordered":
                await redis.order_fail_over()
            else:
                redis.primary.signal(signal.SIGSTOP)
            await until(lambda: redis.replica.client.publish("guestyard:channel", "published"))
            redis.replica.client.rpush("list", "pushed")
            await until(lambda: sorted(heard) == ["published", "pushed"])
        await store.levers.pause()
        assert redis.replica.client.hget("guestyard:meta", "paused")
