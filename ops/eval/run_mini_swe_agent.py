"""Runs mini-swe-agent on one task, with its text-based settings, in an environment that has only peer.txt.

peer.py sends the order on standard input, and names a folder. That gets work.json and harness/work.tar.
"""

import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from litellm.exceptions import ContextWindowExceededError
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.extra.bubblewrap import BubblewrapEnvironment
from minisweagent.models.litellm_textbased_model import LitellmTextbasedModel

SETTINGS = yaml.safe_load((package_dir / "config/mini_textbased.yaml").read_text("utf-8"))
# Like a Guestyard sandbox: the host's programs, `python`, an ordinary user, and a home. There is no network.
_BUBBLEWRAP = [
    *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--cap-drop", "ALL"),
    *("--die-with-parent", "--new-session", "--clearenv", "--proc", "/proc", "--dev", "/dev"),
    *(
        word
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives")
        for word in ("--ro-bind-try", path, path)
    ),
    *("--symlink", "/usr/bin/python3", "/home/agent/bin/python"),
    *("--setenv", "HOME", "/home/agent", "--setenv", "LANG", "C.UTF-8"),
    *("--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin:/home/agent/bin"),
]


def _sandbox(project: Path, scratch: Path) -> BubblewrapEnvironment:
    """Each command gets a new sandbox, and these two folders last from one to the next."""
    scratch.mkdir()
    arguments = [*_BUBBLEWRAP, "--bind", str(scratch), "/tmp"]
    return BubblewrapEnvironment(cwd=str(project), wrapper_args=arguments, **SETTINGS["environment"])


def _run(sandbox: BubblewrapEnvironment, script: str) -> None:
    if (result := sandbox.execute({"command": script}))["returncode"]:
        sys.exit(f"A script of the harness failed: {result['output']}")


def _work(order: dict[str, Any], sandbox: BubblewrapEnvironment) -> dict[str, Any]:
    request = SETTINGS["model"]["model_kwargs"] | order["request"]
    model = LitellmTextbasedModel(
        **SETTINGS["model"] | {"model_kwargs": request},
        model_name=f"openai/{order['model']}",
        cost_tracking="ignore_errors",
    )
    agent = DefaultAgent(model, sandbox, **SETTINGS["agent"] | {"step_limit": order["steps"]})
    began = time.monotonic()
    with suppress(ContextWindowExceededError):
        agent.run(order["task"])
    ending = agent.messages[-1]["extra"]
    responses = [each["extra"]["response"] for each in agent.messages if "response" in each.get("extra", {})]
    replies = [each["choices"][0]["message"]["content"] or "" for each in responses]
    return {
        # It writes no report, so an answer counts in whichever of its replies it stands.
        "reports": [ending["submission"], *reversed(replies)],
        "steps": len(responses),
        "tokens": sum(each["usage"]["total_tokens"] for each in responses),
        "seconds": time.monotonic() - began,
        "ended": ending["exit_status"],
        "transcript": json.dumps(agent.messages, indent=1),
    }


def main(folder: Path) -> None:
    order, project = json.load(sys.stdin), folder / "project"
    project.mkdir()
    harness = _sandbox(project, folder / "harness")
    _run(harness, order["setup"])
    work = _work(order, _sandbox(project, folder / "scratch"))
    _run(harness, "tar cf /tmp/work.tar --ignore-failed-read .")
    (folder / "work.json").write_text(json.dumps(work), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
