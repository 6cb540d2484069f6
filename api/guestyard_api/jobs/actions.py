"""Submitting and answering: the checks that every route shares."""

from functools import partial
from typing import get_args

from guestyard.settings import Settings
from guestyard.store.jobs import Once
from guestyard.store.rules import Rules
from guestyard.types.errors import ConflictError, InvalidRequestError, StaleQuestionError
from guestyard.types.jobs import HELD, PLAN_OPTIONS, Job
from guestyard.types.masks import Masks
from guestyard.types.requests import AnswerRequest, ConfirmMode, JobLimits, JobOptions, JobRequest
from guestyard.types.spec import JobSource, JobSpec, Limits
from guestyard_api.jobs import origins
from guestyard_api.jobs.pasted_secrets import hidden, refuse_in_names
from guestyard_api.jobs.result_schemas import check_schema
from guestyard_api.web.auth import Caller
from guestyard_api.web.services import Services

DEFAULT_IMAGE = "ubuntu"
DEFAULT_MODEL = "default"


def image_named(wanted: str | None, rules: Rules) -> str:
    if wanted is None:
        return DEFAULT_IMAGE if DEFAULT_IMAGE in rules.images else next(iter(rules.images))
    if image := rules.find_image(wanted):
        return image
    raise InvalidRequestError("image", f"there is no such image; use one of: {', '.join(rules.images)}")


def _model(wanted: str | None, rules: Rules) -> str:
    if not rules.models:
        raise InvalidRequestError("model", "a task needs a model, and none is set; add [models.default]")
    name = wanted.strip().lower() if wanted else rules.models[0] if len(rules.models) == 1 else DEFAULT_MODEL
    if name not in rules.models:
        raise InvalidRequestError("model", f"there is no such model; use one of: {', '.join(rules.models)}")
    return name


def _limits(wanted: JobLimits, rules: Rules) -> Limits:
    most = rules.limits
    for name, asked, allowed in (
        ("seconds", wanted.seconds, most.job_seconds),
        ("steps", wanted.steps, most.job_steps),
    ):
        if asked and asked > allowed:
            raise InvalidRequestError(f"limits.{name}", f"this deployment allows at most {allowed:g}")
    return Limits(
        seconds=wanted.seconds or most.job_seconds,
        steps=wanted.steps or most.job_steps,
        tokens=wanted.tokens,
        cost=wanted.cost,
    )


def _check_waits(spec: JobSpec) -> None:
    if spec.plan and spec.kind != "task":
        raise InvalidRequestError("plan", "only a task has an agent to make one; leave it out")
    if spec.unattended and spec.plan:
        raise InvalidRequestError("plan", "a plan waits for a person, and this job is unattended")
    if spec.unattended and spec.confirm != "never":
        raise InvalidRequestError("unattended", "this job or its key asks a person to confirm; leave it out")


def job_spec(request: JobRequest, least_confirm: ConfirmMode, rules: Rules, settings: Settings) -> JobSpec:
    """All but the files, which belong to an owner."""
    spec = JobSpec(
        **request.model_dump(include=set(JobOptions.model_fields)),
        kind=request.kind,
        image=image_named(request.image, rules),
        model=_model(request.model, rules) if request.task else None,
        confirm=max(request.confirm, least_confirm, key=get_args(ConfirmMode).index),
        limits=_limits(request.limits, rules),
        source=JobSource(**dict(request.source)) if request.source else None,
        secret_names=sorted(request.secrets),
    )
    _check_waits(spec)
    if spec.result_schema is not None and spec.kind != "task":
        raise InvalidRequestError("result_schema", "only a task has an agent to give a result; leave it out")
    if why := settings.network_refusal(spec.image, spec.network):
        raise InvalidRequestError("network", why)
    if request.calls and len(request.calls) > spec.limits.steps:
        raise InvalidRequestError("calls", f"each is a step, and the limit is {spec.limits.steps}")
    return spec


async def submit(
    services: Services, caller: Caller, request: JobRequest, once: Once | None = None, chat: str | None = None
) -> Job:
    rules = await services.store.rules()
    followed = await origins.followed_job(services, caller, request)
    masks = Masks(request.secrets.items())
    request = hidden(origins.inheriting(request, followed), masks)
    spec = job_spec(request, caller.key.confirm, rules, services.settings)
    spec.files = await services.store.uploads.resolve(caller.owner, request.files)
    spec.owner_email = caller.email
    refuse_in_names(spec, masks)
    await check_schema(services, spec.result_schema)
    if request.source and request.source.upload is not None:
        await origins.check_upload(services, caller, request.source.upload)
    calls, secrets = request.calls or (), request.secrets
    store = partial(
        services.store.jobs.submit, caller.owner, spec, calls, once, chat, None, secret_values=secrets
    )
    return await origins.submit_after(services, followed, spec, store, masks)


async def answer(services: Services, job: Job, request: AnswerRequest) -> Job:
    if job.question is None or job.question.id != request.question_id:
        raise StaleQuestionError
    if job.question.kind == "confirm" and request.decision is None:
        raise InvalidRequestError("decision", "a confirmation needs one: run, change or cancel")
    if job.question.kind == "operator":
        raise ConflictError(HELD)
    text = request.text if request.text and request.text.strip() else None
    if job.question.plan and request.decision == "run":
        text = PLAN_OPTIONS[0]
    if job.question.kind == "ask" and request.decision != "cancel" and text is None:
        raise InvalidRequestError("text", "the agent's question needs an answer in words")
    if request.decision == "change":
        text = text or "The person asked for a change, and did not say which."
    text = (await services.store.secrets.masks_of(job)).hide(text)
    return await services.store.jobs.answer(job.id, request.question_id, request.decision, text)
