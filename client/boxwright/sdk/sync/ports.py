# Generated from aio/ports.py by `python -m boxwright.sdk.generate`. Edit that file, not this one.
"""Reaching the servers in a box."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from boxwright.api import routes
from boxwright.api.tunnels import DEFAULT_LINK_SECONDS, LivePort, LivePorts, TunnelInfo, TunnelList
from boxwright.crds.tunnel import Protocol
from boxwright.sdk.errors import BoxwrightError, InvalidArgumentError
from boxwright.sdk.requests import Request
from boxwright.sdk.sync.session import Session

if TYPE_CHECKING:
    from boxwright.sdk.forwarding import Forward, Local


class Ports:
    """The part of a box's handle that is about ports."""

    _session: Session
    _parts: dict[str, str]

    def ports(self) -> list[LivePort]:
        """The ports that something in the box listens on now."""
        return (self._session.get(Request(routes.LIST_PORTS, self._parts), LivePorts)).ports

    def expose(
        self,
        port: int,
        *,
        protocol: Protocol = "HTTP",
        public: bool = False,
        published_port: int | None = None,
        address: str | None = None,
        link_seconds: float = DEFAULT_LINK_SECONDS,
    ) -> TunnelInfo:
        """Make a Tunnel, or find the one that an equal call made. It lasts until it is withdrawn or the box deleted.

        For private HTTP, `url` is a new signed link. A public TCP or UDP tunnel gets a port of the gateway.
        """
        body = {
            "port": port,
            "protocol": protocol,
            "visibility": "Public" if public else "Private",
            "published_port": published_port,
            "address": address,
            "link_seconds": link_seconds,
        }
        return self._session.get(Request(routes.CREATE_TUNNEL, self._parts, body=body), TunnelInfo)

    def tunnels(self) -> list[TunnelInfo]:
        return (self._session.get(Request(routes.LIST_TUNNELS, self._parts), TunnelList)).tunnels

    def link(self, tunnel: str, *, seconds: float = DEFAULT_LINK_SECONDS) -> TunnelInfo:
        """The HTTP tunnel of this name, with a new signed link as its `url`."""
        request = Request(routes.CREATE_LINK, {**self._parts, "tunnel": tunnel}, body={"link_seconds": seconds})
        return self._session.get(request, TunnelInfo)

    def withdraw(self, tunnel: str) -> None:
        """Delete the tunnel of this name, which cuts its connections and voids its links."""
        self._session.call(Request(routes.DELETE_TUNNEL, {**self._parts, "tunnel": tunnel}))

    def forward(
        self,
        port: int,
        local: "Local" = 0,
        *,
        protocol: Literal["TCP", "UDP"] = "TCP",
        address: str | None = None,
        on_error: Callable[[BoxwrightError], None] | None = None,
    ) -> "Forward":
        """Listen here for the box's port. `local` is a port on 127.0.0.1, a host and a port, or a Unix socket's path.

        Use the result in a plain `with`. `on_error` hears why a connection failed, which is otherwise logged.
        """
        from boxwright.sdk.forwarding import Forward  # It loads aiohttp.

        if not 0 < port < 1 << 16:
            raise InvalidArgumentError(f"{port} is not a port", operation="forward")
        self.ports()  # So that a missing box or right is an error now, and not at the first connection.
        request = Request(routes.CONNECT_PORT, self._parts, {"port": port, "protocol": protocol, "address": address})
        return Forward(self._session.settings, request, local, protocol, on_error)
