"""What every instance and image has, whatever its provider."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BeforeValidator, model_validator

from guestyard.settings.fields import Count, Name, OperatingSystem, Seconds, Section, comma_list
from guestyard.types.network import Hosts, NetworkRule, fits_within, rule_from_text, rule_in_words
from guestyard.types.requests import matching
from guestyard.types.variables import VariableName


def _rule(value: object) -> object:
    # A word with no dot is more likely a misspelt rule than a host.
    return rule_from_text(value) if isinstance(value, str) and "." in value else value


class ImageSettings(Section):
    """An image is what a guest starts as. A job asks for one by its name."""

    os: OperatingSystem = "linux"
    """The guest's operating system."""
    warm: Count = 0
    """How many guests are kept started and ready for a job."""
    warm_seconds: Seconds = 6 * 3600
    """The age at which an unused warm guest is replaced."""
    max_guests: Count | None = None
    """The most guests of this image at this instance. Default: no limit of its own."""
    desktop: bool = False
    """Whether the guest has a screen for the agent to use. The image must have been built with one. See
    docs/reference/desktop.md."""
    network: Annotated[NetworkRule, BeforeValidator(_rule)] = "internet"
    """What guests may reach: `internet`, `none` or a list of hosts. This is the default for the image's jobs,
    and a job may only narrow it. See docs/reference/network.md."""
    env: Mapping[VariableName, Annotated[str, matching(r"[^\0]*", "must not hold NUL characters")]] = {}
    """Environment variables for every command of the image's jobs."""

    @property
    def widest_network(self) -> NetworkRule:
        """The rule of a job that names none."""
        return self.network

    def network_refusal(self, rule: NetworkRule) -> str | None:
        """Why a job cannot have this rule here, as a sentence, or None if it can."""
        if fits_within(rule, self.widest_network):
            return None
        return f"A job may only narrow its image's rule, which reaches {rule_in_words(self.widest_network)}."


class LocalImage(ImageSettings):
    """An image whose guests run on the worker's host, behind a proxy."""

    private_hosts: Annotated[Hosts, BeforeValidator(comma_list)] = []
    """Hosts on your own network that guests may reach. See docs/reference/network.md."""

    @property
    def widest_network(self) -> NetworkRule:
        if isinstance(self.network, list):
            return list(dict.fromkeys(self.network + self.private_hosts))
        return self.network


class InstanceSettings(Section):
    """An instance is a place where guests run, such as this host or a Proxmox cluster. If none is set, there
    is one called `local`, with up to four sandboxes of the image `ubuntu`."""

    provider: str
    """What makes the guests: `sandbox`, `qemu` or `proxmox`. Each has more settings of its own."""
    max_guests: Count = 4
    """The most guests at this instance. 0 drains it."""
    images: Mapping[Name, ImageSettings]

    def network_refusal(self, image: str, rule: NetworkRule | None) -> str | None:
        """Why a job cannot have this rule with one of these images. None stands for the image's own rule."""
        settings = self.images[image]
        return settings.network_refusal(rule or settings.widest_network)

    @model_validator(mode="after")
    def _warm_guests_fit(self) -> Self:
        if not self.images:
            raise ValueError("images: an instance needs at least one")
        for name, image in self.images.items():
            if image.max_guests is not None and image.warm > image.max_guests:
                raise ValueError(f"images.{name}.warm is more than images.{name}.max_guests")
        if 0 < self.max_guests < sum(image.warm for image in self.images.values()):
            raise ValueError("the images' warm guests add up to more than max_guests")
        return self
