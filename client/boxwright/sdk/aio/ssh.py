"""Who may log in to a box over SSH."""

from collections.abc import Mapping, Sequence
from typing import Any

from boxwright.api import routes
from boxwright.api.ssh import SshStatus
from boxwright.sdk.aio.session import AsyncSession
from boxwright.sdk.requests import Request
from boxwright.sdk.transport.asynchronous import offload


class AsyncSsh:
    def __init__(self, session: AsyncSession, box: str) -> None:
        self._session = session
        self._parts = {"box": box}

    async def configure(
        self,
        accounts: Sequence[Mapping[str, Any]] = (),
        *,
        host_private_key: str | None = None,
        host_key_secret: str | None = None,
    ) -> SshStatus:
        """Replace the accounts and the host key, and enable SSH. Sessions stay open if their key stays.

        An account has a `login`, optionally a `user`, and `authorized_keys` or `ca={"public_key": …, "principal": …}`.
        """
        body = {
            "accounts": [dict(account) for account in accounts],
            "host_private_key": host_private_key,
            "host_key_secret": host_key_secret,
        }
        return await self._session.get(Request(routes.CONFIGURE_SSH, self._parts, body=body), SshStatus)

    async def status(self) -> SshStatus:
        return await self._session.get(Request(routes.GET_SSH, self._parts), SshStatus)

    async def disable(self) -> SshStatus:
        """Refuse all SSH and cut what is open. The accounts are kept."""
        return await self._session.get(Request(routes.DISABLE_SSH, self._parts), SshStatus)

    async def enable(self) -> SshStatus:
        return await self._session.get(Request(routes.ENABLE_SSH, self._parts), SshStatus)

    async def proxy(self, source: int, sink: int) -> None:
        """Carry one SSH connection between two file descriptors and the box, until it ends."""
        from boxwright.sdk.pipe import pipe  # It loads aiohttp, which the blocking client otherwise does without.

        await offload(pipe, self._session.settings, Request(routes.CONNECT_SSH, self._parts), source, sink)
