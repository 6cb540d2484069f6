"""`image build`."""

import json
import signal
import sys
from pathlib import Path
from typing import Annotated

from pydantic import TypeAdapter, ValidationError
from typer import Argument, Option, Typer

from guestyard.settings.fields import Name
from guestyard.settings.loading import load_settings
from guestyard.settings.qemu import QemuImage, QemuSettings, default_template
from guestyard.types.errors import SetupError
from guestyard_cli.display.terminal import errors, output, plain
from guestyard_cli.options import Config

app = Typer(help="Build images for the qemu provider.", no_args_is_help=True)


@app.command()
def build(
    name: Annotated[str, Argument(help="The image's name in the settings.")] = "ubuntu",
    config: Config = None,
    desktop: Annotated[bool, Option("--desktop", help="Add X, a window manager, a terminal and Tk.")] = False,
    package: Annotated[list[str] | None, Option(help="Add a Debian package. May be repeated.")] = None,
    memory_mb: Annotated[
        int, Option(min=256, max=2**20, help="Each guest's memory. It is fixed in the saved RAM.")
    ] = 1024,
    cpus: Annotated[
        int, Option(min=1, max=64, help="Each guest's CPUs. They are fixed in the saved RAM.")
    ] = 1,
    disk_mb: Annotated[
        int, Option(min=2048, max=2**22, help="How far each guest's disk can grow on the host.")
    ] = 8192,
    mirror: Annotated[str | None, Option(help="A Debian mirror, in place of this host's sources.")] = None,
    emulate: Annotated[
        bool, Option("--emulate", help="Do not use KVM, in the build or in the image's guests.")
    ] = False,
    folder: Annotated[
        Path | None,
        Option(
            "--output",
            help="A new or empty folder, or an image. The default is the image's `template` setting.",
        ),
    ] = None,
) -> None:
    """Build a Debian VM image, boot it, and save its RAM so that guests start at once."""
    from guestyard_vmpool.providers.qemu.build.builder import Recipe, build_image

    wanted = _in_settings(config, name)
    folder = (folder or wanted.template).resolve()
    recipe = Recipe(
        desktop or wanted.desktop, tuple(package or ()), memory_mb, cpus, disk_mb, mirror, emulate
    )
    # As an exception, so that the gigabytes of work in progress are deleted.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    build_image(folder, recipe, lambda step: errors.print(plain(f"{step} ...")))
    output.print(plain(_how_to_use(name, folder, recipe.desktop)))


def _in_settings(config: Path | None, name: str) -> QemuImage:
    try:
        TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise SetupError(
            f"{name!r} is not an image's name, such as ubuntu. For a path, use --output."
        ) from None
    instances = (each for each in load_settings(config).instances.values() if isinstance(each, QemuSettings))
    unnamed = QemuImage(template=(config.parent if config else Path()) / default_template(name))
    return next((each.images[name] for each in instances if name in each.images), unnamed)


def _how_to_use(name: str, folder: Path, desktop: bool) -> str:
    return (
        "# The image is ready. These settings use it:\n"
        '[instances.local]\nprovider = "qemu"\n\n'
        f"[instances.local.images.{json.dumps(name) if '.' in name else name}]\n"
        f"template = {json.dumps(str(folder), ensure_ascii=False)}\n"
        f"desktop = {json.dumps(desktop)}"
    )
