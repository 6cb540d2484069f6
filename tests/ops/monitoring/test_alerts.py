import re
import shlex

import pytest
from typer.main import get_command

from guestyard_cli.main import app
from tests.ops.monitoring.prometheus import ALERTS, ROOT, promtool

CASES = ROOT / "ops/alerts_test.yaml"
RUNBOOK = (ROOT / "docs/reference/runbook.md").read_text()
NAMES = re.findall(r"- alert: (\w+)", ALERTS.read_text())


@pytest.mark.slow
@pytest.mark.timeout(120)
def test_the_rules_are_valid_and_their_cases_pass():
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", CASES)


def test_every_alert_has_a_case_that_fires_it_and_one_that_does_not():
    cases = CASES.read_text()
    assert set(re.findall(r"alertname: (\w+)\s+exp_alerts:\s+- exp_labels", cases)) == set(NAMES)
    assert set(re.findall(r"alertname: (\w+)\s+exp_alerts: \[\]", cases)) == set(NAMES)


def test_every_alert_links_to_its_own_heading_in_the_runbook():
    assert re.findall(r"^### (\w+)$", RUNBOOK, re.MULTILINE) == NAMES != []
    assert re.findall(r"docs/reference/runbook.md#(\w+)", ALERTS.read_text()) == [
        name.lower() for name in NAMES
    ]


def test_the_runbooks_commands_and_options_exist():
    lines = re.findall(r"`guestyard ([^`]+)`", RUNBOOK)
    assert lines
    for line in lines:
        command, words = get_command(app), shlex.split(line.partition("|")[0])
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options, line
