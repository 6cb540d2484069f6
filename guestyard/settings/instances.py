"""What every instance and image has, whatever its provider."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from guestyard.settings.fields import Count, Name, OperatingSystem, Seconds, Section


class ImageSettings(Section):
    os: OperatingSystem = "linux"
    warm: Count = 0
    warm_seconds: Seconds = 6 * 3600
    max_guests: Count | None = None
    desktop: bool = False


class InstanceSettings(Section):
    provider: str
    max_guests: Count = 4
    images: Mapping[Name, ImageSettings]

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
