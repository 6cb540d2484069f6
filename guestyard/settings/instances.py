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
    os: OperatingSystem = "linux"
    warm: Count = 0
    warm_seconds: Seconds = 6 * 3600
    max_guests: Count | None = None
    desktop: bool = False
    network: Annotated[NetworkRule, BeforeValidator(_rule)] = "internet"
    env: Mapping[VariableName, Annotated[str, matching(r"[^\0]*", "must not hold NUL characters")]] = {}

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

    @property
    def widest_network(self) -> NetworkRule:
        if isinstance(self.network, list):
            return list(dict.fromkeys(self.network + self.private_hosts))
        return self.network


class InstanceSettings(Section):
    provider: str
    max_guests: Count = 4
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
