"""A worker's boxes, and its conversation with whichever node agent is running."""

import asyncio
import contextlib
import os
import select
import socket
from functools import partial

from boxwright.crds.boundary import Boundary
from boxwright.egress import messages
from boxwright.egress.box import Attachment, BoxRelay
from boxwright.egress.limits import Rate
from boxwright.egress.messages import Apply, Collect, Configure, Remove, Reply, Request
from boxwright.egress.policy import Policy
from boxwright.egress.poller import Poller
from boxwright.egress.splice import Pipe
from boxwright.egress.state import BoxState
from boxwright.egress.swap import Secrets
from boxwright.egress.upstream import Upstream
from boxwright.linux.routing import Routing

_LONELY_SECONDS = 60
_BOXES_A_REPORT = 40  # Keeps a reply within the socket's buffer. The others wait for the next.


class Worker:
    _configuration: Configure
    _boundary: Boundary
    _upstream: Upstream

    def __init__(self, system_roots: str) -> None:
        self._system_roots = system_roots
        self._routing = Routing()
        self._pipe = Pipe()
        self._poller = Poller()
        self._boxes: dict[str, BoxRelay] = {}
        self._namespaces: dict[str, int] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        """Returns once it has had neither an agent nor a box for a while."""
        listener.setblocking(False)
        while True:
            try:
                async with asyncio.timeout(_LONELY_SECONDS):
                    await self._poller.first_ready(select.EPOLLIN, listener)
            except TimeoutError:
                if not self._boxes:
                    return
                continue
            with contextlib.suppress(ConnectionError), listener.accept()[0] as agent:
                await self._converse(agent)

    async def _converse(self, agent: socket.socket) -> None:
        agent.setblocking(False)
        while True:
            await self._poller.first_ready(select.EPOLLIN, agent)
            data, descriptors, _, _ = socket.recv_fds(agent, messages.LONGEST_MESSAGE, len(Attachment._fields))
            if not data:
                return
            reply = await self._answer(Request.model_validate_json(data), descriptors)
            agent.send(reply.model_dump_json().encode())

    async def _answer(self, request: Request, descriptors: list[int]) -> Reply:
        match request.body:
            case Configure() as configuration:
                self._configure(configuration)
                return Reply(namespaces=self._namespaces)
            case Apply() as wanted:
                try:
                    self._apply(wanted, descriptors)
                except (OSError, ValueError) as error:
                    for descriptor in descriptors:
                        os.close(descriptor)
                    await self._remove(wanted.uid)  # Better no network than one under the rules of before.
                    return Reply(problem=str(error))
            case Remove(uid=uid):
                last = {uid: box.state.refusals.drain()} if (box := self._boxes.get(uid)) and box.state.refusals else {}
                await self._remove(uid)
                return Reply(refusals=last)
            case Collect():
                return self._collect()
        return Reply()

    def _configure(self, configuration: Configure) -> None:
        """Boxes get the new settings with the next `Apply` for each."""
        self._configuration = configuration
        self._boundary = Boundary(configuration.settings, self._routing.ends_here)
        self._upstream = Upstream(configuration.settings, self._boundary, self._system_roots)

    def _apply(self, wanted: Apply, descriptors: list[int]) -> None:
        policy, secrets = Policy(wanted.egress, self._boundary), Secrets(wanted.secrets)
        limits = self._configuration.settings.limits
        if not descriptors and self._namespaces.get(wanted.uid) != wanted.namespace:
            self._pass_on(wanted.namespace, wanted.uid)
        if descriptors:
            if len(descriptors) != len(Attachment._fields):
                raise OSError("the relay has run out of file descriptors")
            self._drop(wanted.uid)
            rates = Rate(limits.connections_per_second), Rate(limits.lookups_per_second)
            state = BoxState(policy, secrets, self._upstream, limits.connections, *rates)
            resolver, on_end = self._configuration.resolver, partial(self._drop_namespace, wanted.namespace)
            self._boxes[wanted.uid] = BoxRelay(state, Attachment(*descriptors), resolver, self._pipe, on_end)
            self._namespaces[wanted.uid] = wanted.namespace
        elif box := self._boxes.get(wanted.uid):
            state = box.state
            state.policy, state.secrets, state.upstream = policy, secrets, self._upstream
            state.most_flows = limits.connections
            state.connections.per_second = limits.connections_per_second
            state.lookups.per_second = limits.lookups_per_second
            box.enforce()

    def _user_of(self, namespace: int) -> str:
        return next((uid for uid, each in self._namespaces.items() if each == namespace), "")

    def _pass_on(self, namespace: int, uid: str) -> None:
        """From a spare to its box, which is not to blame for what was refused before."""
        if former := self._user_of(namespace):
            self._drop(uid)
            self._boxes[uid], self._namespaces[uid] = self._boxes.pop(former), self._namespaces.pop(former)
            self._boxes[uid].state.refusals.drain()

    def _drop_namespace(self, namespace: int) -> None:
        self._drop(self._user_of(namespace))

    def _drop(self, uid: str) -> None:
        if box := self._boxes.pop(uid, None):
            del self._namespaces[uid]
            box.stop()
            self._closing.add(task := asyncio.create_task(box.close()))
            task.add_done_callback(self._closing.discard)

    async def _remove(self, uid: str) -> None:
        """Returns when the box's tun is free to be opened again."""
        self._drop(uid)
        await asyncio.gather(*self._closing)

    def _collect(self) -> Reply:
        due = [uid for uid, box in self._boxes.items() if box.state.refusals][:_BOXES_A_REPORT]
        for uid in due:
            self._boxes[uid] = self._boxes.pop(uid)  # To the back of the line.
        return Reply(refusals={uid: self._boxes[uid].state.refusals.drain() for uid in due})
