import json
import subprocess
import sys

PROGRAM = """
import logging, structlog
from guestyard.common.logs import MASKS, configure_logs
from guestyard.types.masks import Masks
configure_logs("debug")
logging.getLogger("websockets.client").debug("> Authorization: PVEAPIToken=hunter2")
logging.getLogger("proxmoxer.core").info("POST hunter2")
logging.getLogger("uvicorn").warning("theirs")
MASKS.set(Masks([("PASSWORD", "hunter2")]))
structlog.get_logger().debug("ours", text="a\\nb\\x1b hunter2", exc_info=ValueError("hunter2"))
"""


def test_even_at_debug_no_library_logs_a_request_and_each_record_is_one_json_line():
    lines = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr

    assert [json.loads(line)["event"] for line in lines.splitlines()] == ["theirs", "ours"]
    assert (lines.count("[secret:PASSWORD]"), "hunter2" in lines) == (2, False)
