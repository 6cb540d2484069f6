import subprocess
import sys

import pytest

PROGRAM = """
import atexit, os, sys
from guestyard_cli.leaving import leaving_without_teardown

class AbortsInTeardown:
    def __del__(self, abort=os.abort):
        abort()

left = AbortsInTeardown()
with leaving_without_teardown():
    atexit.register(print, "cleaned up", end="")
    {ending}
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("sys.exit()", 0), ("sys.exit(3)", 3), ("sys.exit('No')", 1), ("1 / 0", 1)],
)
def test_the_status_and_the_output_survive_whatever_the_teardown_would_do(ending, status):
    ran = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(ending=ending)], capture_output=True, check=False
    )

    assert (ran.returncode, ran.stdout) == (status, b"cleaned up")
