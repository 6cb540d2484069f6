"""The pages that `make docs` writes."""

import re

import pytest
import typer

from guestyard.settings.fields import Section
from guestyard.settings.loading import load_settings
from ops.reference import commands, settings
from ops.reference.descriptions import all_tables, describe, table_in


class Unfinished(Section):
    described: int = 1
    """How many."""
    bare: int = 2


@pytest.mark.parametrize("page", [settings, commands])
def test_the_page_is_up_to_date(page):
    assert page.FILE.read_text() == page.current(), "Run `make docs`."


def test_every_setting_of_every_provider_is_on_the_page():
    page = settings.FILE.read_text()
    for table in all_tables().values():
        for name, field in table.model_fields.items():
            if not table_in(field.annotation):
                assert f"**`{name}`**: {describe(table, name)[:15]}" in page


def test_the_variables_on_the_page_set_their_settings():
    page = settings.FILE.read_text().partition("\n## models")[0]
    found = re.findall(r"Type: integer.* Default: `(\d+)`\. Variable: `(\w+)`", page)
    loaded = load_settings(environ={variable: str(int(default) + 1) for default, variable in found})
    assert len(found) > 20
    for default, variable in found:
        table, name = variable.removeprefix("GUESTYARD_").lower().split("__")
        assert getattr(getattr(loaded, table), name) == int(default) + 1


def test_a_setting_with_no_description_is_refused():
    assert describe(Unfinished, "described") == "How many."
    with pytest.raises(ValueError, match=r"Unfinished\.bare needs a docstring"):
        describe(Unfinished, "bare")


def test_an_option_with_no_help_is_refused(monkeypatch):
    app = typer.Typer()

    @app.command()
    def greet(loudly: bool = False):
        """Say hello."""

    monkeypatch.setattr(
        commands.app, "registered_commands", commands.app.registered_commands + app.registered_commands
    )
    with pytest.raises(ValueError, match="'loudly' needs a help text"):
        commands.current()
