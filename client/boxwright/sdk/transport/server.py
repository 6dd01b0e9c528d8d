"""Where a server is, and how reaching it can fail."""

import socket
import ssl
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from boxwright.sdk.errors import ConfigurationError

CONNECT_SECONDS = 30
IDLE_CONNECTIONS = 32
# Commands may be silent for hours, so it is TCP that notices a dead peer: after a minute.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 15, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 3}


class TransportError(Exception):
    """The connection broke, and the server may have acted on the request."""


class NotSentError(TransportError):
    """No connection came about."""


@dataclass(frozen=True)
class Server:
    url: SplitResult
    tls: ssl.SSLContext | None
    tls_name: str | None
    proxy: SplitResult | None

    @classmethod
    def at(
        cls, url: str, tls: ssl.SSLContext | None = None, *, tls_name: str | None = None, proxy: str | None = None
    ) -> "Server":
        parts = _parse(url.rstrip("/"), ("https", "http"))
        if not proxy and parts.hostname not in ("localhost", "127.0.0.1", "::1"):
            proxy = None if proxy_bypass_environment(parts.netloc) else getproxies_environment().get(parts.scheme)
        via = _parse(proxy if "://" in proxy else f"http://{proxy}", ("http",)) if proxy else None
        return cls(parts, (tls or ssl.create_default_context()) if parts.scheme == "https" else None, tls_name, via)

    def __str__(self) -> str:
        return self.url.geturl()


def _parse(url: str, schemes: tuple[str, ...]) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    shown = url.rpartition("@")[2]
    raise ConfigurationError(f"{shown!r} is not a usable URL", suggestion=f"Write it as {schemes[0]}://HOST:PORT.")


def keep_alive(connection: socket.socket) -> socket.socket:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return connection
