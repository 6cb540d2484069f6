"""Clients, workers, admins and the clock act on the store's scripts in any order, on a real Redis."""

import asyncio
import functools
import itertools
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from guestyard.store.backend import connect
from guestyard.types.errors import ConflictError, LeaseLostError, NotFoundError, StaleQuestionError
from guestyard.types.jobs import Message, Outcome, Question
from guestyard.types.transcript import Reply
from tests.core.store.conftest import StoreDriver
from tests.system.properties.seeded import examples

INSTANCES = {
    "a": {
        "provider": "sandbox",
        "max_guests": 2,
        "images": {"ubuntu": {"warm": 1}, "big": {"max_guests": 1}},
    },
    "b": {"provider": "sandbox", "max_guests": 3, "images": {"ubuntu": {}}},
}
LIMITS = {"guests": 4, "guests_per_owner": 2}
ENDS = {"done", "failed", "cancelled"}
MOVES = {
    None: {"confirming", "queued"},
    "confirming": {"queued"} | ENDS,
    "queued": {"starting"} | ENDS,
    "starting": {"running", "queued", "stopping"},
    "running": {"waiting", "stopping"},
    "waiting": {"running", "waiting", "stopping"},
    "stopping": ENDS,
}
LASTING_KEYS = {"meta", "ready", "metrics", "owners", "instance:a", "instance:b"}

# Counted back from the newest, where most happens.
which = st.integers(0, 4)
workers = st.sampled_from(["w1", "w2"])
instances = st.sampled_from(list(INSTANCES))


def pick(items, index):
    return items[-1 - index % len(items)]


def on_loop(method):
    @functools.wraps(method)
    def run(self, **arguments):
        with suppress(ConflictError, LeaseLostError, NotFoundError, StaleQuestionError):
            self.loop.run(method(self, **arguments))

    return run


class StoreMachine(RuleBasedStateMachine):
    def __init__(self, url, seen):
        super().__init__()
        self.loop, self.driver, self.seen = asyncio.Runner(), StoreDriver(connect(url)), seen
        self.loop.run(
            self.driver.configure(instances=INSTANCES, limits=LIMITS, worker={"lease_seconds": 1000})
        )
        self.store, self.redis, self.key = self.driver.store, self.driver.redis, self.driver.store.backend.key
        self.ids, self.deliveries, self.attempts, self.in_upkeep, self.keyed = [], [], [], [], []
        self.steps, self.served, self.ended = Counter(), {}, {}
        self.submit(owner="ann", image="ubuntu", project=None, confirm="never")

    @rule(
        owner=st.sampled_from(["ann", "bob", "cy"]),
        image=st.sampled_from(["ubuntu", "big"]),
        project=st.sampled_from([None, "site"]),
        confirm=st.sampled_from(["never", "never", "never", "if_watched", "required"]),
        priority=st.sampled_from(["normal", "high", "low"]),
    )
    @on_loop
    async def submit(self, **fields):
        self.ids.append((await self.driver.submit(seconds=10_000, **fields)).id)

    @rule(
        index=which,
        how=st.sampled_from(["cancel", "key", "finish", "hold", "release", "tell", "visit", "visit"]),
    )
    @on_loop
    async def steer(self, index, how):
        job, steering = pick(self.ids, index), self.store.steering
        self.keyed.append(job)
        await {
            "cancel": lambda: self.store.jobs.cancel(job),
            "key": lambda: self.redis.set(self.key("cancel", job), 1),
            "finish": lambda: steering.finish(job),
            "hold": lambda: steering.hold(job, "Why."),
            "release": lambda: steering.end_hold(job),
            "tell": lambda: steering.tell(job, Message(text="Hi.")),
            "visit": lambda: steering.visit(job),
        }[how]()

    @rule(index=which, decision=st.sampled_from(["run", "run", "change", "cancel"]))
    @on_loop
    async def answer(self, index, decision):
        if asking := [job for job in await self.jobs() if job.question and job.question.kind != "operator"]:
            job = pick(asking, index)
            await self.store.jobs.answer(job.id, job.question.id, decision, "So.")

    @rule(worker=workers, silence=st.booleans(), at_once=st.booleans())
    @on_loop
    async def take_jobs(self, worker, silence, at_once):
        intake = self.store.intake(worker)
        for entry in await self.redis.xpending_range(self.key("ready"), "workers", "-", "+", 1) * silence:
            await self.redis.xclaim(
                self.key("ready"), "workers", entry["consumer"], 0, [entry["message_id"]], idle=10**7
            )
        self.deliveries += [(intake, each) for each in await intake.claim(2) + await intake.read(2, 0.001)]
        while at_once and self.deliveries:
            await self.write(await self.begin_delivery(0))

    @rule(index=which)
    @on_loop
    async def begin_late(self, index):
        if self.deliveries:
            await self.begin_delivery(index)

    @rule(
        index=which,
        how=st.sampled_from(["step", "ask", "keep", "finish", "crashed", "guest_lost", "instance_down"]),
        stay=st.booleans(),
    )
    @on_loop
    async def act_as_any_attempt_there_has_been(self, index, how, stay):
        if not self.attempts:
            return
        attempt = pick(self.attempts, index)
        done = Outcome(state="done", reason="completed", report="Did it.")
        if how in ("crashed", "guest_lost", "instance_down"):
            await getattr(attempt, how)("Because.")
        elif attempt.job.state == "waiting":
            await (attempt.visits() if stay else attempt.end_visits(1))
        elif attempt.job.ends_as:
            await attempt.end_keeping()
        elif how == "finish":
            await attempt.finish(done)
        else:
            await self.write(attempt)
            if how != "step":
                question = Question(id=attempt.token, kind="ask" if how == "ask" else "kept", text="Hm?")
                await attempt.ask(question, kept=done if how == "keep" else None, stay=stay)
        self.assert_newest(attempt)

    @rule(
        owner=st.sampled_from(["ann", "bob"]),
        how=st.sampled_from(["step", "ask", "keep", "finish"]),
        stay=st.booleans(),
    )
    def bring_a_job_far(self, owner, how, stay):
        """By single moves, few would get past their start."""
        self.submit(owner=owner, image="ubuntu", project=None, confirm="never")
        self.take_jobs(worker="w1", silence=False, at_once=True)
        self.act_as_any_attempt_there_has_been(index=0, how=how, stay=stay)
        self.do_upkeep(done=4, fails=False)

    @rule(worker=workers)
    @on_loop
    async def leave(self, worker):
        await self.store.intake(worker).leave()

    @rule(done=st.integers(0, 4), fails=st.sampled_from([False, False, True]))
    @on_loop
    async def do_upkeep(self, done, fails):
        token = f"upkeep-{len(self.ids)}-{len(self.in_upkeep)}"
        self.in_upkeep += [(guest, token) for guest in await self.store.guests.take_upkeep(token, 9, [])]
        for guest, token in [self.in_upkeep.pop(0) for _ in self.in_upkeep[:done]]:
            change = "failed" if fails else {"starting": "made", "paused": "paused"}.get(guest.state, "gone")
            with suppress(LeaseLostError):
                await self.store.guests.report(guest.id, token, change)

    @rule(instance=instances, found=st.sampled_from(["well", "well", "problem", "dead"]))
    @on_loop
    async def survey(self, instance, found):
        ours = [guest.id for guest in (await self.store.guests.records())[1] if guest.instance == instance]
        await self.driver.survey(
            instance, problem="Away." if found == "problem" else None, dead=ours * (found == "dead")
        )

    @rule(index=which)
    @on_loop
    async def reach_a_deadline(self, index):
        await self.sweep_after(f"state:{pick(self.ids, index)}")

    @invariant()
    def every_promise_holds(self):
        jobs = self.loop.run(self.jobs())
        self.loop.run(self.check_caps(jobs))
        for job in jobs:
            self.seen[job.state] += 1
            self.seen["kept"] += job.is_kept
            assert job.steps == self.steps[job.id]
            assert job.ends_as is None or job.report.startswith("Did it.")
            assert job.waiting_for != "turn", "a job waits although there is room"
            if job.guest and job.started_at:
                assert self.served.setdefault(job.guest.id, job.id) == job.id
            if job.state.is_final or job.id in self.ended:
                assert self.ended.setdefault(job.id, (job.state, job.reason)) == (job.state, job.reason)
                assert job.guest is None or job.guest.state in ("stopped", "stop_pending")

    def teardown(self):
        try:
            self.loop.run(self.check_the_end())
        finally:
            self.loop.run(self.redis.aclose())
            self.loop.close()

    async def jobs(self):
        # A look obeys a cancel key, which moves other jobs on.
        while self.keyed:
            await self.store.jobs.get(self.keyed.pop())
        return (await self.store.jobs.page(limit=200)).jobs

    async def begin_delivery(self, index):
        intake, delivery = self.deliveries.pop(-1 - index % len(self.deliveries))
        self.attempts.append(await intake.begin(delivery))
        return self.attempts[-1]

    async def write(self, attempt):
        await self.store.guests.report(attempt.guest.id, attempt.token, "made")
        await attempt.record([Reply(text="A step.")])
        self.steps[attempt.job.id] += 1
        self.assert_newest(attempt)

    def assert_newest(self, attempt):
        assert attempt is [each for each in self.attempts if each.job.id == attempt.job.id][-1]
        assert attempt.job.id not in self.ended

    async def sweep_after(self, *timers):
        await self.redis.zadd(self.key("timers"), dict.fromkeys(timers, 0), xx=True)
        await self.redis.hdel(self.key("meta"), "swept_at")
        await self.store.sweep()

    async def check_caps(self, jobs):
        _, guests = await self.store.guests.records()
        holding = [job for job in jobs if job.guest and not job.state.is_final]
        assert len(guests) <= LIMITS["guests"]
        assert sum(guest.image == "big" for guest in guests) <= 1
        for name, instance in INSTANCES.items():
            assert sum(guest.instance == name for guest in guests) <= instance["max_guests"]
        assert max(Counter(job.owner for job in holding).values(), default=0) <= LIMITS["guests_per_owner"]
        assert max(Counter(job.owner for job in holding if job.project).values(), default=0) <= 1
        ready = [fields["job"] for _, fields in await self.redis.xrange(self.key("ready"))]
        visited = {job.id for job in jobs if job.state == "waiting" and job.question.kind != "operator"}
        working = {job.id for job in jobs if job.state in ("starting", "running")}
        assert len(ready) == len(set(ready))
        assert working <= set(ready) <= working | visited
        for job in holding:
            is_parked = job.state == "waiting" and not (job.is_kept or job.id in ready)
            assert (job.guest.state == "paused") == is_parked

    async def check_the_end(self):
        await self.driver.configure(instances={name: {"provider": "sandbox"} for name in INSTANCES})
        for job in self.ids:
            await self.store.jobs.cancel(job)
        while (await self.store.guests.records())[1]:
            await self.sweep_after("none")
            due = await self.redis.zrange(self.key("chores"), 0, -1)
            assert due, "a guest is left that nobody will destroy"
            await self.redis.zadd(self.key("chores"), dict.fromkeys(due, 0))
            await self.driver.upkeep()
        for job in self.ids:
            events = (await self.store.jobs.events(job, 0)).events
            states = [event["state"] for event in events if event["type"] == "state"]
            assert [event["id"] for event in events] == list(range(1, len(events) + 1))
            assert all(new in MOVES[old] for old, new in itertools.pairwise([None, *states])), states
            assert events[-1].get("state") in ENDS
        await self.sweep_after(*await self.redis.zrange(self.key("timers"), 0, -1))
        removed = []
        while removed := await self.driver.store.expired(removed):
            pass
        assert {key for key in await self.driver.keys() if not key.startswith("usage:")} <= LASTING_KEYS


@pytest.mark.slow
def test_no_order_of_events_breaks_a_promise(redis_server):
    seen = Counter()
    machine = functools.partial(StoreMachine, redis_server.url, seen)
    run_state_machine_as_test(machine, settings=examples(25, stateful_step_count=40))

    assert set(+seen) == {"kept"} | ENDS | set(MOVES) - {None}
