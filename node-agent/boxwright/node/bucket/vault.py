"""One namespace's objects, encrypted."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from boxwright.aio.waiting import in_thread
from boxwright.bucket import Objects
from boxwright.crds.bucket_settings import BucketGrant
from boxwright.node.damage import SaveError

PART_SIZE = 16 << 20

_NONCE_SIZE = 12
_PARTS_AHEAD = 3


class Vault:
    """Each object is sealed together with its key. So none can stand in for another, or a part for a later one."""

    def __init__(self, grant: BucketGrant) -> None:
        self.objects = Objects(grant)
        key = bytes.fromhex(grant.key)
        self._cipher = AESGCM(blake3(key, derive_key_context="boxwright bucket 1 objects").digest())
        self._naming_key = blake3(key, derive_key_context="boxwright bucket 1 names").digest()

    def blind(self, checksum: str) -> str:
        """A name that does not tell which file it is."""
        return blake3(checksum.encode(), key=self._naming_key).hexdigest(16)

    async def put(self, key: str, content: bytes) -> None:
        nonce = secrets.token_bytes(_NONCE_SIZE)
        await self.objects.put(key, nonce + await in_thread(self._cipher.encrypt, nonce, content, key.encode()))

    async def get(self, key: str) -> bytes:
        if (sealed := await self.objects.get(key)) is None:
            raise SaveError(f"the bucket lacks its object {key}")
        nonce, content = sealed[:_NONCE_SIZE], memoryview(sealed)[_NONCE_SIZE:]
        try:
            return await in_thread(self._cipher.decrypt, nonce, content, key.encode())
        except (InvalidTag, ValueError):
            raise SaveError(f"its object {key} in the bucket is damaged, or the encryption key has changed") from None

    async def put_parts(self, folder: str, pieces: AsyncIterable[bytes]) -> int:
        """Returns how many there are. Each is sent while the next is packed."""
        count, part = 0, bytearray()
        sending: deque[asyncio.Task[None]] = deque()

        async def send() -> None:
            nonlocal count
            if len(sending) >= _PARTS_AHEAD:
                await sending[0]
                sending.popleft()
            sending.append(asyncio.create_task(self.put(f"{folder}/{count}", bytes(part))))
            count += 1
            part.clear()

        try:
            async for piece in pieces:
                if len(part) >= PART_SIZE:
                    await send()
                part += piece
            await send()
            await asyncio.gather(*sending)
        finally:
            await _abandon(*sending)
        return count

    async def get_parts(self, folder: str, count: int) -> AsyncGenerator[bytes]:
        fetching: deque[asyncio.Task[bytes]] = deque()
        try:
            for number in range(count):
                for ahead in range(number + len(fetching), min(number + _PARTS_AHEAD, count)):
                    fetching.append(asyncio.create_task(self.get(f"{folder}/{ahead}")))
                yield await fetching[0]
                fetching.popleft()
        finally:
            await _abandon(*fetching)


async def _abandon(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
