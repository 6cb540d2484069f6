"""Reads the tasks from tasks.toml."""

import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Task:
    name: str
    group: str
    task: str
    check: str
    solution: str
    setup: str = "true"
    checks: list[str] = field(default_factory=list)

    @property
    def reads_report(self) -> bool:
        return "$REPORT" in self.check

    def setup_script(self) -> str:
        return f"set -e\n{self.setup}"

    def check_script(self, report: str) -> str:
        return f"set -e\nREPORT={shlex.quote(report)}\n{self.check}"


def load_tasks() -> dict[str, Task]:
    tables = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text("utf-8"))
    return {name: Task(name, **table) for name, table in tables.items()}


def choose_tasks(names: Sequence[str]) -> list[Task]:
    """Each name is that of a task or of a group. With no name, all tasks. Raises ValueError."""
    tasks = load_tasks()
    known = [*dict.fromkeys(task.group for task in tasks.values()), *tasks]
    if unknown := sorted(set(names) - set(known)):
        raise ValueError(f"There is no task or group {', '.join(unknown)}. There are: {', '.join(known)}.")
    chosen = {task.name: task for name in names for task in tasks.values() if name in (task.name, task.group)}
    return list((chosen or tasks).values())
