"""Keeps one running box under its egress policy, with the present values of its secrets."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

from boxwright.aio.waiting import wait_for_event
from boxwright.crds.box import Box
from boxwright.crds.network import BoxSecret, NetworkSpec, ResolvedSecrets
from boxwright.node.boxes.problems import Problem, explain
from boxwright.node.broker import Broker, BrokerUnavailableError, Refused
from boxwright.node.network import Egress, EgressError, GuestNetwork
from boxwright.node.vm import Vm

_REFRESH_SECONDS = 5


class NetworkKeeper:
    """It has a task of its own, so that a guest that is slow to answer cannot put off a stricter policy."""

    def __init__(self, box: Box, vm: Vm, egress: Egress, broker: Broker, on_change: Callable[[], None]) -> None:
        self._box = box
        self._vm = vm
        self._egress = egress
        self._broker = broker
        self._on_change = on_change
        self._applied: tuple[NetworkSpec, ResolvedSecrets | None] | None = None
        self._secrets: ResolvedSecrets | None = None
        self._entries: list[BoxSecret] = []  # What `_secrets` was read for.
        self._outcome: GuestNetwork | Problem | None = None
        self._edited = asyncio.Event()
        self._stirred = asyncio.Event()  # By an edit, or the broker's answer.
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def update(self, box: Box) -> None:
        before, self._box = self._box.spec, box
        if (before.network, before.secrets) != (box.spec.network, box.spec.secrets):
            self._settled.clear()
            self._edited.set()
            self._stirred.set()

    async def settled(self) -> GuestNetwork:
        """What the guest must be told, once the newest spec is in force."""
        await self._settled.wait()
        assert self._outcome is not None
        if isinstance(self._outcome, Problem):
            raise self._outcome.with_traceback(None)
        return self._outcome

    async def close(self) -> None:
        """The relay goes on serving the box."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> NoReturn:
        while True:
            self._edited.clear()
            box, before = self._box, self._outcome
            try:
                self._outcome = await self._sync(box)
            except EgressError as error:
                self._outcome = Problem("NetworkFailed", str(error))
            except Exception as error:
                self._outcome = explain(error)
            if not self._edited.is_set():
                self._settled.set()
            if before is not None and self._outcome != before:
                self._on_change()
            is_final = not box.spec.secrets and not isinstance(self._outcome, Problem)
            await wait_for_event(self._edited, None if is_final else _REFRESH_SECONDS)

    async def _sync(self, box: Box) -> GuestNetwork:
        if self._applied or not box.spec.secrets:
            await self._apply()
        if box.spec.secrets:
            await self._read_secrets(box)
        return self._egress.guest_network(self._secrets)

    async def _read_secrets(self, box: Box) -> None:
        try:
            self._secrets, self._entries = await self._ask_broker(box), box.spec.secrets
        except Refused:  # A Secret that is deleted, or opts out, is no longer sent.
            self._secrets, self._entries = None, []
            raise
        except BrokerUnavailableError:
            if self._entries != box.spec.secrets:
                self._keep_only(lambda entry: entry in box.spec.secrets)
                raise
        finally:
            if not self._task.cancelling():
                await self._apply()

    async def _ask_broker(self, box: Box) -> ResolvedSecrets:
        """It may hang, so edits are applied meanwhile. They do not restart it, or they could put off a revocation."""
        asking = asyncio.create_task(self._broker.secrets(box))
        asking.add_done_callback(lambda _: self._stirred.set())
        try:
            while not asking.done():
                self._stirred.clear()
                if self._applied:
                    await self._apply()
                await self._stirred.wait()
            return asking.result()
        finally:
            asking.cancel()

    async def _apply(self) -> None:
        """What the newest spec takes away goes at once. A value that it only replaces serves until the next is read."""
        spec = self._box.spec
        uses = [(entry.env, entry.hosts) for entry in spec.secrets]
        self._keep_only(lambda entry: (entry.env, entry.hosts) in uses)
        if not uses:
            self._secrets = None
        wanted = spec.network, self._secrets
        if wanted != self._applied and self._vm.jail.pidfd is not None:
            await self._egress.apply(self._box.uid, self._vm.jail.pidfd, *wanted)
            self._applied = wanted

    def _keep_only(self, is_kept: Callable[[BoxSecret], bool]) -> None:
        self._entries = list(filter(is_kept, self._entries))
        if self._secrets:
            kept = {entry.env for entry in self._entries}
            self._secrets = self._secrets.replace(secrets=[each for each in self._secrets.secrets if each.env in kept])
