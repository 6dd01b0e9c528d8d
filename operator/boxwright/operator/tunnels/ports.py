"""Which of the gateway's ports a tunnel is published on. No I/O happens here."""

import random
from collections.abc import Iterable

from boxwright.crds.tunnel import Tunnel
from boxwright.crds.tunnel_settings import TunnelSettings


class NoPortError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def choose_port(tunnel: Tunnel, tunnels: Iterable[Tunnel], settings: TunnelSettings) -> int:
    """Whoever holds a port keeps it."""
    ports, span = range(settings.first_port, settings.last_port + 1), f"{settings.first_port} to {settings.last_port}"
    holders = {other.status.published_port: other for other in tunnels if other.uid != tunnel.uid}
    if chosen := tunnel.spec.published_port:
        if chosen not in ports:
            raise NoPortError("PortOutOfRange", f"port {chosen} is not among those for tunnels, {span}")
        if holder := holders.get(chosen):
            near = holder.namespace == tunnel.namespace
            who = f"the Tunnel {holder.name}" if near else "a Tunnel in another namespace"
            raise NoPortError("PortInUse", f"port {chosen} is held by {who}")
        return chosen
    if (held := tunnel.status.published_port) and held in ports and held not in holders:
        return held
    if not (free := [port for port in ports if port not in holders]):
        raise NoPortError("NoFreePort", f"every port for tunnels, {span}, is held")
    return random.choice(free)  # Not the lowest, or a withdrawn tunnel's clients would reach the very next one.
