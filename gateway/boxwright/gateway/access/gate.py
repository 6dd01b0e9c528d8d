"""The one way in. Every request of every dialect is a `Caller` for as long as it is open."""

import asyncio
import time
from collections import Counter
from types import TracebackType
from typing import NoReturn, Self

from boxwright.api import limits
from boxwright.api.errors import ApiError, Reason
from boxwright.gateway.access.authentication import Authenticator, Login
from boxwright.gateway.access.authorization import Authorizer, Right
from boxwright.gateway.access.writer import Writer
from boxwright.gateway.chores import repeat
from boxwright.kube import Cluster

_RECHECK_SECONDS = 1.0


class Gate:
    def __init__(self, cluster: Cluster, authenticator: Authenticator, authorizer: Authorizer) -> None:
        self.authenticator = authenticator
        self.authorizer = authorizer
        self._cluster = cluster
        self._open: set[Caller] = set()
        self._counts: Counter[str] = Counter()
        self._paid_until: dict[str, float] = {}  # When each user's recent writes will have been made up for.

    async def admit(self, token: str) -> "Caller":
        """Use the result in a `with` at once."""
        return Caller(self, token, await self.authenticator.login(token))

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.authenticator.run())
            tasks.create_task(self.authorizer.run())
            await repeat(self._recheck, _RECHECK_SECONDS)

    def enter(self, caller: "Caller") -> None:
        if self._counts[caller.username] >= limits.REQUESTS_PER_CALLER:
            message = f"{caller.username} has {limits.REQUESTS_PER_CALLER} requests open"
            raise ApiError(Reason.TOO_MANY_REQUESTS, message)
        self._counts[caller.username] += 1
        self._open.add(caller)

    def leave(self, caller: "Caller") -> None:
        self._open.remove(caller)
        self._counts[caller.username] -= 1

    def writer(self, username: str, *, may_exec: bool, may_restore: bool = False) -> Writer:
        moment = time.monotonic()
        paid_until = max(self._paid_until.get(username, moment), moment) + 1 / limits.WRITES_PER_SECOND
        if paid_until - moment > limits.WRITE_BURST / limits.WRITES_PER_SECOND:
            message = f"{username} makes more than {limits.WRITES_PER_SECOND} changes a second"
            raise ApiError(Reason.TOO_MANY_REQUESTS, message)
        self._paid_until[username] = paid_until
        return Writer(self._cluster, username, may_exec=may_exec, may_restore=may_restore)

    async def _recheck(self) -> None:
        moment = time.monotonic()
        self._counts = +self._counts
        self._paid_until = {name: until for name, until in self._paid_until.items() if until > moment}
        for caller in list(self._open):
            await caller.recheck()


class Caller:
    """If the token or a right that was required is revoked during the `with`, its body is interrupted by ApiError."""

    def __init__(self, gate: Gate, token: str, login: Login) -> None:
        self.login = login
        self.username = login.identity.username
        self._gate = gate
        self._token = token
        self._rights: set[Right] = set()
        self._task: asyncio.Task[object] | None = None
        self._revocation: ApiError | None = None

    def __enter__(self) -> Self:
        self._gate.enter(self)
        self._task = asyncio.current_task()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        task, self._task = self._task, None
        self._gate.leave(self)
        if task and self._revocation and not task.uncancel() and isinstance(error, asyncio.CancelledError):
            raise self._revocation from None

    def again(self) -> "Caller":
        """For another request on this one's behalf, which ends no later."""
        return Caller(self._gate, self._token, self.login)

    async def may(self, right: Right) -> bool:
        return await self._gate.authorizer.allows(self.login.identity, right)

    async def require(self, right: Right) -> None:
        if not await self._gate.authorizer.allows(self.login.identity, right):
            raise ApiError(Reason.PERMISSION_DENIED, f"{self.username} may not {right}")
        self._rights.add(right)

    async def writer(self, right: Right, *, may_exec: bool = False, may_restore: bool = False) -> Writer:
        """For one write, which takes that right."""
        await self.require(right)
        return self._gate.writer(self.username, may_exec=may_exec, may_restore=may_restore)

    async def recheck(self) -> None:
        try:
            if not self.login.expired:  # A request may outlast the ticket that it began with.
                await self._gate.authenticator.login(self._token)
            for right in list(self._rights):
                await self.require(right)
        except ApiError as error:
            if self._task and not self._revocation and error.reason is not Reason.TOO_MANY_REQUESTS:
                self._revocation = error
                self._task.cancel()
