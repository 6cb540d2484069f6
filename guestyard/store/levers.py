"""What an admin can do in an incident."""

from guestyard.store.backend import Backend


class Levers:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def pause(self) -> None:
        await self._pull("pause")

    async def resume(self, instance: str | None = None) -> None:
        """End a pause, or one instance's drain."""
        await self._pull("resume", instance=instance)

    async def drain(self, instance: str) -> None:
        await self._pull("drain", instance=instance)

    async def free_slot(self, guest_id: str) -> None:
        await self._pull("free_slot", guest=guest_id)

    async def purge(self, instance: str, deployment: str) -> None:
        """Ask the workers to destroy that deployment's guests, at their next survey."""
        await self._pull("purge", instance=instance, deployment=deployment)

    async def cancel(self, *, owner: str | None = None, instance: str | None = None) -> int:
        total = 0
        while cancelled := await self._pull("cancel", owner=owner, instance=instance):
            total += cancelled
        return total

    async def _pull(self, lever: str, **arguments: str | None) -> int:
        return int((await self._backend.run("lever", lever=lever, **arguments)).get("cancelled", 0))
