import re
import subprocess
import sys

import pytest

from tests.rig.basics import ROOT, need

# Real VMs have no tiny size.
NAMES = sorted({path.stem for path in (ROOT / "ops/bench/measures").glob("[a-z]*.py")} - {"vms"})


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_every_measure_runs_at_a_tiny_size_and_prints_figures():
    need("bwrap")
    command = [sys.executable, "-m", "ops.bench", "--tiny", *NAMES]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert re.findall(r"^(\w+): .*\n  [^(].*\d", run.stdout, re.MULTILINE) == NAMES
    assert not re.search(r"\binf\b", run.stdout)
