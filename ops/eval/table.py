"""The table of results."""

from collections.abc import Sequence

from ops.eval.suite import Trial

_ROW = "{:<17}{:<8}{:>6}{:>9}{:>9}  {}"


class Table:
    """Prints each row at once, and the totals on leaving. That includes Ctrl-C: a slow model takes hours."""

    def __init__(self) -> None:
        self._trials: list[Trial] = []

    def __enter__(self) -> "Table":
        print(_ROW.format("task", "result", "steps", "tokens", "seconds", "ended"), flush=True)
        return self

    def add(self, trial: Trial) -> None:
        self._trials.append(trial)
        _print_row(trial.task.name, "pass" if trial.passed else "FAIL", [trial], trial.work.ended)

    def __exit__(self, *_: object) -> None:
        for group in sorted({trial.task.group for trial in self._trials}):
            _print_total(group, [trial for trial in self._trials if trial.task.group == group])
        _print_total("total", self._trials)


def _print_total(name: str, trials: Sequence[Trial]) -> None:
    _print_row(name, f"{sum(trial.passed for trial in trials)}/{len(trials)}", trials)


def _print_row(name: str, result: str, trials: Sequence[Trial], note: str = "") -> None:
    steps = sum(trial.work.steps for trial in trials)
    tokens = sum(trial.work.tokens for trial in trials)
    seconds = round(sum(trial.work.seconds for trial in trials))
    print(_ROW.format(name, result, steps, tokens, seconds, note).rstrip(), flush=True)
