"""What a seed's jobs do, and what their owners do to them."""

import random
import re
import zipfile
from dataclasses import dataclass, replace

OWNERS = [f"owner-{number}" for number in range(5)]
# The other owners' keys have no webhook.
HOOKED = OWNERS[:3]
PROJECTS = ["first", "second"]
# A seed's last jobs all have a project. Redis's snapshot is taken among them.
LAST_JOBS = 8
# A folder that the guests share with their witness, and that the service knows nothing of.
MARKS = "/agent/marks"
# Of a reply of the model, and of a call of the owner's.
STAMP = re.compile(r"\bs\d+-[0-9a-f]{8}\b")
CALL_STAMP = re.compile(r"\bcall-[0-9a-f]{8}\b")
# How long a manual or a kept job lasts with nobody using it.
UNUSED_SECONDS = 8


@dataclass(frozen=True)
class Step:
    asks: bool
    thinks_for: float
    runs_for: float


@dataclass(frozen=True)
class Act:
    """Done `delay` seconds after the job's event of this number."""

    name: str
    event: int
    delay: float


@dataclass(frozen=True)
class Plan:
    number: int
    owner: str
    image: str
    project: str | None
    confirm: str
    # A task, a script, or manual. The steps of a manual job are its owner's calls.
    kind: str
    keep: str
    writes: bool
    # Whether it asks for the image, and for the model, that only the newest settings have.
    new_image: bool
    new_model: bool
    steps: list[Step]
    acts: list[Act]
    # For the choices that depend on what happens.
    seed: int

    @property
    def task(self):
        return f"Do job number {self.number}."

    def request(self, newest):
        """`newest` is the name of the image and the model that the newest settings have added."""
        script = self.command("s0-00000000", self.steps[0].runs_for)
        work = {self.kind: {"task": self.task, "script": script, "manual": True}[self.kind]}
        labels = {"number": str(self.number)}
        return work | {
            "image": newest if self.new_image else self.image,
            "model": None if self.kind != "task" else newest if self.new_model else "default",
            "project": self.project,
            "confirm": self.confirm,
            "keep": self.keep,
            "labels": labels,
        }

    def command(self, stamp, seconds):
        """Leaves a mark as it begins and ends. The stamp names the reply or the call that asked for it."""
        mark = f"echo {{}} {self.number} {stamp} $EPOCHREALTIME >> {MARKS}".format
        work = [f"echo {stamp}"]
        if self.writes:
            work.append(f"echo {self.number} {stamp} >> log")
        if seconds:
            work.append(f"sleep {seconds}")
        if self.writes:
            work.append(f"echo {stamp} > job-{self.number}-{stamp}")
        return "; ".join([mark("began"), *work, mark("ended")])


def written_by(job, stamp):
    """What a command that writes has written by its end, in the form of `work_in`."""
    return {f"log: {job} {stamp}", f"job-{job}-{stamp}: {stamp}"}


def work_in(archive):
    """Each line of each file in a zip, as "PATH: LINE". Commands only ever add to these."""
    with zipfile.ZipFile(archive) as files:
        texts = {name: files.read(name).decode(errors="replace") for name in files.namelist()}
    return [f"{name}: {line}" for name, text in texts.items() for line in text.splitlines()]


def plans(seed, count, project_share):
    chance = random.Random(f"jobs {seed}")
    made = [_plan(chance, number, project_share) for number in range(count)]
    for plan in made[-LAST_JOBS:] if project_share else ():
        owner = OWNERS[plan.number % (LAST_JOBS // 2)]
        made[plan.number] = replace(plan, owner=owner, project=PROJECTS[0], writes=True)
    return made


def _plan(chance, number, project_share):
    (kind,) = chance.choices(["task", "script", "manual"], [55, 30, 15])
    steps = [
        Step(
            asks=kind == "task" and chance.random() < 0.15,
            thinks_for=chance.choice([0, 0, 0.1, 0.5]),
            runs_for=chance.choice([0, 0, 0.3, 1]),
        )
        for _ in range(1 if kind == "script" else chance.choice([1, 1, 2, 3]))
    ]
    shares = [("cancel", 0.1), ("finish", 0.06), ("hold", 0.08), ("reconnect", 0.5), ("reconnect", 0.2)]
    shares += [("call", 0.15), *([("tell", 0.3), ("tell", 0.1)] if kind == "task" else [])]
    acts = [
        Act(name, chance.randint(1, 4 + 5 * len(steps)), chance.choice([0, chance.random() / 2]))
        for name, share in shares
        if chance.random() < share
    ]
    # These race with admission, and with the clone.
    acts += [Act("cancel", 1, chance.choice([0, chance.random()]))] if chance.random() < 0.12 else []
    project = chance.choice(PROJECTS) if chance.random() < project_share else None
    return Plan(
        number=number,
        owner=chance.choices(OWNERS, [4, 3, 3, 2, 2])[0],
        image="rare" if chance.random() < 0.12 else "common",
        project=project,
        confirm=chance.choices(["never", "if_watched", "required"], [80, 7, 13])[0],
        kind=kind,
        keep=chance.choices(["never", "on_failure", "always"], [75, 7, 18])[0],
        writes=bool(project) or chance.random() < 0.7,
        new_image=chance.random() < 0.08,
        new_model=chance.random() < 0.15,
        steps=steps,
        acts=acts,
        seed=chance.getrandbits(32),
    )
