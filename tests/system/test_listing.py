"""What a list of jobs costs Redis."""

from guestyard import links


async def test_listing_jobs_with_files_reads_the_link_secret_once_and_writes_nothing(
    deploy, own_redis, monkeypatch
):
    monkeypatch.setattr("guestyard.store.SWEEP_SECONDS", 3600)
    monkeypatch.setattr(links, "SECRET_SECONDS", 3600)
    yard = await deploy(own_redis.url, worker={"lease_seconds": 3600}).serve(worker=False)
    for _ in range(5):
        job = await yard.client().submit(script="true")
        own_redis.client.hset(yard.key("job", job.id), "saved", '{"id":"s","commit":"c","files":1,"size":1}')
    before = [job.files_url for job in (await yard.client().jobs()).jobs]
    own_redis.client.config_resetstat()

    assert [job.files_url for job in (await yard.client().jobs()).jobs] == before
    used = own_redis.client.info("commandstats")
    writes = {f"cmdstat_{name}" for name in own_redis.client.acl_cat("write")}
    assert (len(set(before)), used["cmdstat_evalsha"]["calls"], writes & set(used)) == (5, 2, set())


async def test_links_that_live_long_take_up_the_new_secret_of_a_flushed_redis(deploy, own_redis, monkeypatch):
    monkeypatch.setattr(links, "SECRET_SECONDS", 0)
    yard = await deploy(own_redis.url).serve(worker=False)
    job, signer = await yard.client().submit(script="true"), links.Links(yard.settings, yard.store, yard.url)
    old, _ = await signer.token("view", job, "")
    own_redis.client.flushall()

    new, expires = await signer.token("view", job, "")
    assert new != old
    assert await links.Links(yard.settings, yard.store, yard.url).verify(new, "view", job.id, "") == expires
