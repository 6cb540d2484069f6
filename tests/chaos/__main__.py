"""`make chaos`: runs seeds one at a time, and adds up the figures of all that the output folder holds."""

import argparse
import asyncio
import json
import shutil
import signal
import sys
import time
from pathlib import Path

from tests.chaos.figures import added_up, figures_of
from tests.chaos.history import History
from tests.chaos.layout import Layout
from tests.chaos.promises import broken
from tests.chaos.run import run_seed

SHOWN = 10


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser("make chaos ARGS=", description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=range(1, 21), help="default: 1 to 20")
    parser.add_argument("--jobs", type=positive, default=500, help="for each seed (default: %(default)s)")
    parser.add_argument("--faults", type=int, default=50, help="for each seed (default: %(default)s)")
    parser.add_argument("--out", type=Path, default=Path(".chaos"), help="default: %(default)s")
    parser.add_argument("--keep", action="store_true", help="the history and logs of a good seed too")
    return parser.parse_args()


async def stoppable(run):
    """SIGTERM cancels it as Ctrl-C does, so that no process is left behind."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    await run


def holds(seed, arguments):
    folder, figures = arguments.out.resolve() / f"seed-{seed}", arguments.out / f"seed-{seed}.json"
    shutil.rmtree(folder, ignore_errors=True)
    figures.unlink(missing_ok=True)
    folder.mkdir(parents=True)
    history, started = History(), time.monotonic()
    asyncio.run(stoppable(run_seed(folder, history, seed, jobs=arguments.jobs, faults=arguments.faults)))
    findings, seconds = broken(history), time.monotonic() - started
    figures.write_text(json.dumps(figures_of(history, Layout.of(seed), findings, seconds)))
    verdict = f"Seed {seed} ({Layout.of(seed)}): {len(findings)} breaches in {seconds:.0f} s"
    print(verdict, *findings[:SHOWN], sep="\n  ", flush=True)
    if findings:
        print(f"  Its history and logs are in {folder}", flush=True)
    elif not arguments.keep:
        shutil.rmtree(folder)
    return not findings


def main():
    arguments = parse_arguments()
    verdicts = [holds(seed, arguments) for seed in arguments.seeds]
    print(f"\nAll seeds in {arguments.out}\n\n{added_up(sorted(arguments.out.glob('seed-*.json')))}")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
