"""What an Inspect task may say about its guests."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from guestyard.settings.fields import Section
from guestyard.types.errors import SetupError
from guestyard.types.requests import explain

CONFIG_FILE = "guestyard-sandbox.toml"


class GuestyardConfig(Section):
    """Inspect writes this into its logs, so it holds neither the API key nor the value of a secret."""

    image: str | None = None
    network: str | list[str] | None = None
    setup: list[str] = []
    env: dict[str, str] = {}
    # The names of variables in Inspect's own environment.
    secrets: list[str] = []
    seconds: Annotated[float, Field(gt=0)] | None = None
    # Who runs the commands that name no user.
    user: str | None = None
    # Whether the project folder is saved when a sample ends.
    save: bool = False

    def __hash__(self) -> int:
        # Inspect uses a configuration as the key of a dictionary.
        return hash((self.image, *self.setup))

    def job_options(self) -> dict[str, Any]:
        """For `AsyncClient.submit`."""
        if missing := [name for name in self.secrets if name not in os.environ]:
            raise SetupError(f"The sandbox's secret {missing[0]} is not set in the environment.")
        return self.model_dump(include={"image", "network", "setup", "env"}) | {
            "secrets": {name: os.environ[name] for name in self.secrets},
            "limits": {"seconds": self.seconds},
        }


def config_from(given: BaseModel | str | None) -> GuestyardConfig:
    """A string is the path of a TOML file, or the name of an image."""
    if given is None or isinstance(given, GuestyardConfig):
        return given or GuestyardConfig()
    if not isinstance(given, str) or given.endswith((".yaml", ".yml", "Dockerfile")):
        raise SetupError(
            "The guestyard sandbox takes the name of an image, a .toml file or a GuestyardConfig. "
            "It cannot use a Dockerfile or a Compose file."
        )
    if not given.endswith(".toml"):
        # Inspect turns the name into a path if the task's folder has an entry of that name.
        return GuestyardConfig(image=Path(given).name)
    try:
        return GuestyardConfig.model_validate(tomllib.loads(Path(given).read_text("utf-8-sig")))
    except ValidationError as error:
        why = ": ".join(filter(None, explain(error.errors()[0], "setting")))
    except (OSError, ValueError) as error:
        why = str(error)
    raise SetupError(f"Cannot use {given}: {why}")
