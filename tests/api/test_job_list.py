"""The filters of GET /v1/jobs."""

import asyncio
from datetime import UTC, datetime, timedelta, timezone

import pytest


@pytest.fixture
async def api(deploy):
    return await deploy().serve(worker=False)


async def test_filters_narrow_the_list_together(api):
    client, admin = api.client(), api.client("admin")
    first = await client.submit(script="echo Apples", labels={"batch": "a=b", "n": "1"}, project="fruit")
    await asyncio.sleep(0.002)
    second = await client.submit(script="echo pears", labels={"batch": "a=b", "n": "2"})
    others = await admin.submit(script="echo apples")
    await client.cancel(second.id)
    moment = datetime.fromtimestamp(second.created_at, timezone(timedelta(hours=2)))

    for who, filters, expected in (
        (client, {"q": "APPLE echo"}, [first]),
        (client, {"q": " "}, [second, first]),
        (client, {"label": "batch=a=b"}, [second, first]),
        (client, {"label": {"batch": "a=b", "n": "1"}}, [first]),
        (client, {"label": "batch=a"}, []),
        (client, {"project": "fruit"}, [first]),
        (client, {"project": "fruit", "q": "pears"}, []),
        (client, {"q": "echo", "state": "cancelled"}, [second]),
        (client, {"acceptance": "accepted"}, []),
        (client, {"since": second.created_at}, [second]),
        (client, {"since": moment}, [second]),
        (client, {"since": moment.isoformat()}, [second]),
        (client, {"since": moment.astimezone(UTC).replace(tzinfo=None).isoformat()}, [second]),
        (client, {"since": "2001-01-01"}, [second, first]),
        (client, {"since": "29990101"}, []),
        (client, {"since": 0.0}, [second, first]),
        (client, {"id_prefix": first.id[:10]}, [first]),
        (client, {"id_prefix": others.id[:10]}, []),
        (client, {"owner": others.owner}, []),
        (admin, {"q": "apples"}, [others, first]),
        (admin, {"q": "apples", "owner": first.owner}, [first]),
    ):
        page = await who.jobs(**filters)
        assert ([job.id for job in page.jobs], page.next) == ([job.id for job in expected], None), filters


async def test_a_filter_that_cannot_be_understood_is_refused(api):
    bad = "label=batch project=No_Such acceptance=ok since=today since=nan since=1e13 owner= id_prefix=xyz"
    for query in bad.split():
        response = await api.http().get(f"/v1/jobs?{query}")
        assert (response.status_code, response.json()["field"]) == (422, query.partition("=")[0])
