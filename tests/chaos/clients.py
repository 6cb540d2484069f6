"""Owners and an operator, who use the Python client as it ships and note what they are told."""

import asyncio
import random
import time
from contextlib import aclosing, contextmanager

from guestyard import AsyncClient
from guestyard.types.errors import ApiError, GuestyardError
from guestyard.types.transcript import Reply
from tests.chaos.layout import PATIENCE_SECONDS
from tests.chaos.reading import note_files, note_head
from tests.chaos.workload import HOOKED, OWNERS, STAMP
from tests.rig.deployment import secret

# More than the guests, so that there is a queue.
AT_ONCE = 40


class Clients:
    def __init__(self, world):
        self._world = world
        self._ended = 0
        self._changed = asyncio.Condition()
        self._clients = {
            key: [AsyncClient(url, secret(key), retry_seconds=PATIENCE_SECONDS) for url in world.urls]
            for key in [*OWNERS, "admin"]
        }
        self.admin = self._clients["admin"][0]

    async def __aenter__(self):
        # A client rides out an outage only once its API has answered.
        await asyncio.gather(*(client.jobs() for client in self._all()))
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(client.close() for client in self._all()))

    async def run(self):
        """Gives up on the jobs that are left once none has ended for a long time."""
        plans, loop = iter(self._world.plans), asyncio.get_running_loop()

        async def one_after_another():
            for plan in plans:
                await self.see_through(plan)
                await self._count(self._ended + 1)
                patience.reschedule(loop.time() + PATIENCE_SECONDS)

        try:
            async with asyncio.timeout(PATIENCE_SECONDS) as patience, asyncio.TaskGroup() as group:
                for _ in range(AT_ONCE):
                    group.create_task(one_after_another())
        except TimeoutError:
            await self._count(len(self._world.plans))

    async def see_through(self, plan):
        await _Owner(plan, self._clients, self._world.history).run(self._world.editions.newest.name)

    def of(self, owner):
        return self._clients[owner][0]

    async def progress(self, count):
        """Waits until this many jobs have ended."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._ended >= count)

    def are_done(self):
        return self._ended >= len(self._world.plans)

    async def jobs(self, state=None):
        found, cursor = [], None
        while True:
            page = await self.admin.jobs(state=state, cursor=cursor, limit=200)
            found += page.jobs
            if not (cursor := page.next):
                return found

    async def list_jobs(self):
        for job in await self.jobs():
            self._world.history.add("listed", **_view(job))

    async def _count(self, ended):
        self._ended = ended
        async with self._changed:
            self._changed.notify_all()

    def _all(self):
        return [client for pair in self._clients.values() for client in pair]


def _view(job):
    fields = job.model_dump(mode="json", include={"id", "state", "reason", "report", "guest", "release_url"})
    return fields | {"job": int(job.labels["number"]), "attempts": job.attempts}


@contextmanager
def unless_too_late():
    try:
        yield
    except ApiError as error:
        if error.status != 409:
            raise


class _Owner:
    """Sees one job through. Each call goes to either API."""

    def __init__(self, plan, clients, history):
        self._plan, self._clients, self._history = plan, clients, history
        self._chance = random.Random(plan.seed)
        self._id = None

    async def run(self, newest):
        plan, request = self._plan, self._plan.request(newest)
        wanted = {name: request[name] for name in ("project", "image", "model", "keep")}
        wanted["is_manual"] = plan.kind == "manual"
        self._note("submitted", owner=plan.owner, writes=plan.writes, hooked=plan.owner in HOOKED, **wanted)
        try:
            self._id = self._saw(await self._client().submit(**request)).id
            async with asyncio.TaskGroup() as self._acts:
                await self._watch()
                ended = self._saw(await self._client().get(self._id))
            await self._review()
            await note_files(self._history, self._client(), ended)
            if plan.project:
                await note_head(self._history, self._client(), plan.owner, plan.project)
        except* GuestyardError as group:
            self._note("failed", errors=[repr(error) for error in group.exceptions])

    async def _watch(self):
        drops, after = {act.event for act in self._plan.acts if act.name == "reconnect"}, 0
        while True:
            async with aclosing(self._client().events(self._id, after)) as events:
                async for event in events:
                    self._note("event", event=event.model_dump())
                    if event.is_final:
                        return
                    self._react(event)
                    if (after := event.id) in drops:
                        break

    def _react(self, event):
        if event.type == "ready":
            self._acts.create_task(self._drive())
        elif event.type == "question" and event.question["kind"] == "kept":
            self._acts.create_task(self._use_kept_guest(event.question))
        elif event.type == "question" and event.question["kind"] != "operator":
            self._acts.create_task(self._answer(event.question))
        for act in self._plan.acts:
            if act.event == event.id and act.name != "reconnect":
                self._acts.create_task(self._act(act))

    async def _act(self, act):
        await asyncio.sleep(act.delay)
        await (self._call() if act.name == "call" else self._steer(act.name))

    async def _steer(self, how):
        with unless_too_late():
            self._saw(await getattr(self, f"_{how}")())

    async def _call(self, seconds=None):
        """Runs a command in the job's guest, whatever the job is doing."""
        stamp, since = f"call-{self._chance.getrandbits(32):08x}", time.time()
        command = self._plan.command(stamp, self._chance.choice([0, 0.3, 1]) if seconds is None else seconds)
        self._note("calling", stamp=stamp)
        try:
            guest = self._client().guest_of(self._id)
            result = await guest.call(self._chance.choice(["exec", "shell"]), command=command)
            answer = result.model_dump(include={"status", "output", "problem"})
        except ApiError as error:
            if error.status != 409:
                raise
            answer = {"status": "refused", "output": error.detail, "problem": None}
        self._note("called", stamp=stamp, since=since, **answer)

    async def _drive(self):
        """Makes a manual job's calls, in turn or all at once. One owner in five then vanishes."""
        are_at_once = self._chance.random() < 0.5
        async with asyncio.TaskGroup() as calls:
            for step in self._plan.steps:
                call = calls.create_task(self._call(step.runs_for))
                await (asyncio.sleep(0) if are_at_once else call)
        if self._chance.random() < 0.8:
            await self._steer("finish")

    async def _use_kept_guest(self, question):
        job = await self._client().get(self._id)
        if not (job.question and job.question.id == question["id"]):
            return
        self._note(
            "kept",
            question=job.question.id,
            asked_at=job.question.asked_at,
            ending=[job.ends_as, job.reason, job.report],
            work=await note_files(self._history, self._client(), job),
        )
        for _ in range(self._chance.choice([0, 1, 1, 2])):
            await self._call()
        # Long enough, at times, for the worker to have saved and let go.
        await asyncio.sleep(self._chance.choice([0, 0, self._chance.uniform(0, 7)]))
        ways = {"finish": 45, "cancel": 20, "silence": 15, "tell": 40 * (self._plan.kind == "task")}
        if (how := self._chance.choices(list(ways), ways.values())[0]) != "silence":
            await self._steer(how)

    async def _cancel(self):
        self._note("cancelling")
        return await self._client().cancel(self._id)

    async def _finish(self):
        self._note("finishing")
        return await self._client().finish(self._id)

    async def _tell(self):
        note = f"note-{self._chance.getrandbits(32)}"
        job = await self._client().tell(self._id, f"Mind {note}, please.")
        self._note("told", note=note)
        return job

    async def _hold(self):
        self._saw(await self._client("admin").hold(self._id))
        await asyncio.sleep(self._chance.uniform(0, 2))
        return await self._client("admin").release(self._id)

    async def _answer(self, question):
        decisions = {"run": 85, "cancel": 5, "silence": 5, "change": 5 * (question["kind"] == "confirm")}
        (decision,) = self._chance.choices(list(decisions), decisions.values())
        await asyncio.sleep(self._chance.choice([0, self._chance.random()]))
        # A job saves before it asks, and a later save must hold all of this one.
        if question["kind"] == "ask":
            await note_files(self._history, self._client(), await self._client().get(self._id))
            # This wakes the guest, or finds it on its way to being paused.
            if self._chance.random() < 0.5:
                await self._call()
        if decision == "cancel":
            self._note("cancelling")
        self._note("answering", decision=decision)
        if decision != "silence":
            with unless_too_late():
                self._saw(await self._client().answer(self._id, question["id"], "Yes.", decision=decision))
                self._note("answered", question=question["id"])

    async def _review(self):
        """Reads the job's whole record afresh, to hold against what was seen as it happened."""
        events = [event.model_dump() async for event in self._client().events(self._id)]
        replies = (await self._client().transcript(self._id)).every(Reply)
        stamps = [STAMP.search(reply.model_dump_json()) for reply in replies]
        self._note("reviewed", events=events, replies=[stamp[0] for stamp in stamps if stamp])

    def _client(self, key=None):
        return self._chance.choice(self._clients[key or self._plan.owner])

    def _saw(self, job):
        self._history.add("seen", **_view(job))
        return job

    def _note(self, kind, **fields):
        self._history.add(kind, job=self._plan.number, **fields)
