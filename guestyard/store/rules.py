"""The settings that live in Redis, so that every replica obeys the same ones. No secret is among them."""

from pydantic import BaseModel

from guestyard.settings import (
    ConfirmSettings,
    LimitSettings,
    RetentionSettings,
    Settings,
)
from guestyard.settings.fields import OperatingSystem
from guestyard.types.tolerance import Open


class LimitRules(LimitSettings, extra="ignore"):
    """This and the next two also take the settings of a later version."""


class ConfirmRules(ConfirmSettings, extra="ignore"):
    pass


class RetentionRules(RetentionSettings, extra="ignore"):
    pass


class ImageRule(BaseModel):
    name: str
    os: Open[OperatingSystem]
    warm: int
    warm_seconds: float
    desktop: bool
    max_guests: int | None = None


class InstanceRule(BaseModel):
    name: str
    provider: str
    max_guests: int
    images: list[ImageRule]


class Rules(BaseModel):
    lease_seconds: float
    abandon_seconds: float
    limits: LimitRules
    confirm: ConfirmRules
    retention: RetentionRules
    instances: list[InstanceRule]
    models: list[str]
    # By key name.
    webhooks: dict[str, bool]
    release_wait_seconds: float | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Rules":
        instances = [
            InstanceRule(
                name=name,
                provider=instance.provider,
                max_guests=instance.max_guests,
                images=[
                    ImageRule(name=image_name, **image.model_dump(include=set(ImageRule.model_fields)))
                    for image_name, image in instance.images.items()
                ],
            )
            for name, instance in settings.instances.items()
        ]
        return cls(
            lease_seconds=settings.worker.lease_seconds,
            abandon_seconds=settings.tool.abandon_seconds,
            limits=LimitRules(**dict(settings.limits)),
            confirm=ConfirmRules(**dict(settings.confirm)),
            retention=RetentionRules(**dict(settings.retention)),
            instances=instances,
            models=list(settings.models),
            webhooks={name: key.webhook_url is not None for name, key in settings.keys.items()},
            release_wait_seconds=settings.gitea and settings.gitea.wait_seconds,
        )

    def differences(self, other: "Rules") -> list[str]:
        """The names of the parts that differ."""
        return [name for name, value in self if value != getattr(other, name)]

    @property
    def images(self) -> dict[str, OperatingSystem]:
        return {image.name: image.os for instance in self.instances for image in instance.images}

    def has_desktop(self, name: str) -> bool:
        return any(image.desktop for each in self.instances for image in each.images if image.name == name)

    def find_image(self, wanted: str) -> str | None:
        """The image of that name in any spelling, or the only one of that operating system."""
        name = wanted.strip().lower()
        if name in self.images:
            return name
        same_system = [image for image, system in self.images.items() if system == name]
        return same_system[0] if len(same_system) == 1 else None
