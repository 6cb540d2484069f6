"""Follows a job to its end: progress, questions, Ctrl-C and the report."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import typer

from guestyard.client.async_client import AsyncClient
from guestyard.common.tasks import background, cancel_all
from guestyard.types.errors import GuestyardError
from guestyard.types.jobs import Event, Job, Question, State
from guestyard_cli.display import keeping, questions
from guestyard_cli.display.progress import Progress
from guestyard_cli.display.render import print_ending, question_text
from guestyard_cli.display.terminal import notice, print_json

LOOK_SECONDS = 3


@dataclass
class Follower:
    client: AsyncClient
    job_id: str
    # Cancels the job when it is set.
    interrupted: asyncio.Event = field(default_factory=asyncio.Event)
    # No other client can reach the service, so a question that gets no answer here never will.
    only_client: bool = False
    _progress: Progress = field(default_factory=Progress, init=False)
    _asking: list[asyncio.Task[None]] = field(default_factory=list, init=False)

    async def to_the_end(self) -> Job:
        """On a service it also returns once the job is kept, since the guest stays without this command."""
        with self._progress.shown():
            async with background(self._cancel_if_interrupted(), self._watch_obstacles()):
                try:
                    await self._draw_events()
                finally:
                    await cancel_all(self._asking)
        return await self.client.get(self.job_id)

    async def _draw_events(self) -> None:
        async with aclosing(self.client.events(self.job_id)) as events:
            async for event in events:
                if event.type == "state":
                    # The question may have been answered elsewhere, or have run out of time.
                    await cancel_all(self._asking)
                if event.type == "state" and not event.is_final:
                    await self._look_for_obstacle()
                self._progress.draw(event)
                if not (question := await open_question(self.client, event)):
                    continue
                if question.kind == "kept" and not self.only_client:
                    return
                self._consider(question)

    async def _watch_obstacles(self) -> None:
        """No event says that a job's worker has died, or that all workers are full."""
        while True:
            await asyncio.sleep(LOOK_SECONDS)
            await self._look_for_obstacle()

    async def _look_for_obstacle(self) -> None:
        # The event stream reports an outage that lasts.
        with suppress(GuestyardError):
            self._progress.show_obstacle(await self.client.get(self.job_id))

    def _consider(self, question: Question) -> None:
        if question.kind == "operator":
            notice(question_text(question))
        else:
            asking = self._stay_with_guest() if question.kind == "kept" else self._ask(question)
            self._asking = [asyncio.create_task(asking)]

    async def _stay_with_guest(self) -> None:
        with self._progress.paused():
            await keeping.stay_with_guest(self.client, self.job_id)

    async def _ask(self, question: Question) -> None:
        with self._progress.paused():
            if await questions.ask(self.client, self.job_id, question):
                return
        if self.only_client:
            notice("Input has ended, so nobody can answer. Cancelling the job.")
            await self.client.cancel(self.job_id)
        else:
            notice(f"Input has ended. Answer with: guestyard answer {self.job_id} TEXT")

    async def _cancel_if_interrupted(self) -> None:
        await self.interrupted.wait()
        # This restores the terminal's mode before a second Ctrl-C can end the process.
        await cancel_all(self._asking)
        # After a hang-up there is no terminal to tell.
        with suppress(OSError):
            notice("Cancelling the job and saving its work. Press Ctrl-C again to leave without waiting.")
        await self.client.cancel(self.job_id)


async def open_question(client: AsyncClient, event: Event) -> Question | None:
    """The question of this event, as it stands now, unless it has closed."""
    if event.type != "question":
        return None
    question = (await client.get(event.job_id)).question
    return question if question and question.id == event.model_dump()["question"]["id"] else None


def succeeded(job: Job) -> bool:
    return job.outcome is State.DONE and job.acceptance != "unaccepted"


def exit_for(job: Job) -> typer.Exit:
    return typer.Exit(0 if succeeded(job) else 1)


def report(job: Job, as_json: bool) -> None:
    if as_json:
        print_json(job)
    else:
        print_ending(job)
