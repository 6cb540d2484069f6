"""Builds the provider that an instance's settings name."""

from importlib import import_module

from guestyard.settings.instances import InstanceSettings
from guestyard_vmpool.providers.interface import Provider, ProviderContext


def build_provider(settings: InstanceSettings, context: ProviderContext) -> Provider:
    # Imported by name, so that a worker loads only the libraries of the providers that it has.
    module = import_module(f"{__package__}.{settings.provider}.provider")
    provider: Provider = getattr(module, f"{settings.provider.title()}Provider")(settings, context)
    return provider
