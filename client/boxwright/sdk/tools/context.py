"""What a tool works with."""

from dataclasses import dataclass

from boxwright.sdk.aio.box import AsyncBox
from boxwright.sdk.aio.client import AsyncClient


@dataclass(frozen=True)
class Context:
    client: AsyncClient

    async def box(self, name: str) -> AsyncBox:
        """Tools reach boxes only through this, since it decides which ones the model may use."""
        return await self.client.boxes.get(name)
