"""A request's field is declared once, and reaches only those who may see it."""

from typing import Annotated, Literal

import pytest
from pydantic import Field, ValidationError

from guestyard.store.views import job_from_view
from guestyard.types.audiences import FOR_LINKS, FOR_WEBHOOKS, shown
from guestyard.types.jobs import Job
from guestyard.types.requests import Body, JobOptions, ShortText
from guestyard.types.spec import JobSource, JobSpec, Limits
from guestyard.types.tolerance import as_record

SPEC = {"kind": "task", "image": "ubuntu", "limits": {"seconds": 9, "steps": 9}, "source": {"upload": "u"}}
STATE = {"id": "j", "owner": "ann", "state": "queued", "created_at": 1}


def test_a_stored_option_keeps_its_type_and_default_and_loses_the_requests_checks():
    class Mount(Body):
        mode: Literal["read", "write"] = "read"

    class Options(JobOptions):
        mounts: Annotated[dict[ShortText, Mount], Field(max_length=1)] | None = None

    later = {"mounts": {"a" * 300: {"mode": "copy", "size": 1}, "b": {}}, "checks": ["true"] * 21}
    with pytest.raises(ValidationError):
        Options(**later)

    stored = as_record(Options)(**later)
    assert [mount.mode for mount in stored.mounts.values()] == ["copy", "read"]
    assert (len(stored.checks), stored.plan) == (21, False)
    with pytest.raises(ValidationError):
        as_record(Options)(checks="true")


def test_a_field_of_the_spec_alone_is_not_in_the_job():
    class Spec(JobSpec):
        password: str

    stored = Spec(**SPEC, task="Go.", password="private").model_dump_json()
    job = job_from_view({"record": STATE, "spec": stored, "seconds": 0})

    assert job.task == "Go."
    assert "private" not in job.model_dump_json()


@pytest.mark.parametrize("allowed", [FOR_LINKS, FOR_WEBHOOKS])
def test_a_new_field_is_hidden_until_it_is_allowed(allowed):
    class NewLimits(Limits):
        memory: str = "private"

    class NewSource(JobSource):
        mirror: str = "private"

    class NewJob(Job):
        greeting: str = "private"
        limits: NewLimits
        source: NewSource

    job = NewJob(**SPEC, **STATE, status="Queued")

    assert "private" not in str(shown(job, allowed))
    assert shown(job, allowed)["limits"]["steps"] == 9
    assert str(shown(job, [*allowed, "greeting", "limits.memory", "source.mirror"])).count("private") == 3


def test_all_that_is_allowed_exists():
    whole = Job(**SPEC, **STATE, status="Queued").model_dump()
    paths = {*whole, *(f"{name}.{inner}" for name in ("limits", "source") for inner in whole[name])}
    assert {*FOR_LINKS, *FOR_WEBHOOKS} <= paths
