"""Image references, with the grammar and the defaults that Docker gave them."""

import re
from dataclasses import dataclass, replace

from boxwright.registry.errors import Reason, RegistryError

DOCKER_HUB = "docker.io"
DOCKER_HUB_ALIASES = {"index.docker.io", "registry-1.docker.io"}
MAX_NAME_LENGTH = 255

_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?")
_COMPONENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_PATH = re.compile(rf"{_COMPONENT}(?:/{_COMPONENT})*")
_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Reference:
    """`host/path:tag@digest`. A short name has no host. The digest, if any, wins over the tag."""

    host: str | None
    path: str
    tag: str | None = None
    digest: str | None = None

    @property
    def repository(self) -> str:
        return f"{self.host}/{self.path}" if self.host else self.path

    @property
    def version(self) -> str:
        return self.digest or self.tag or "latest"

    def under(self, host: str, prefix: str = "") -> "Reference":
        """The same name in a registry, or in one folder of it."""
        host = normalize_host(host)
        path = f"{prefix}/{self.path}" if prefix else self.path
        if host == DOCKER_HUB and "/" not in path:
            path = f"library/{path}"
        return replace(self, host=host, path=path)

    def __str__(self) -> str:
        return self.repository + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")


def normalize_host(host: str) -> str:
    host = host.lower()
    return DOCKER_HUB if host in DOCKER_HUB_ALIASES else host


def parse_reference(text: str) -> Reference:
    def invalid(why: str) -> RegistryError:
        # Whatever stands before a misplaced @ may be a password.
        shown = re.sub(r"^.*@(?!sha\d+:)", "…@", text, flags=re.DOTALL)
        return RegistryError(Reason.INVALID_REFERENCE, f"{shown!r} is not an image reference: {why}")

    if "://" in text:
        raise invalid("leave out the scheme; for plain HTTP, make a RegistryLogin with `transport: http`")
    name, at, digest = text.partition("@")
    if at and not DIGEST.fullmatch(digest):
        raise invalid("@ must be followed by sha256: and 64 lower-case hex digits")
    folder, slash, last = name.rpartition("/")
    last, colon, tag = last.partition(":")
    if colon and not _TAG.fullmatch(tag):
        raise invalid("a tag is up to 128 letters, digits, `_`, `.` and `-`, and does not start with `.` or `-`")
    name = folder + slash + last
    if len(name) > MAX_NAME_LENGTH:
        raise invalid(f"the name is longer than {MAX_NAME_LENGTH} characters")
    first, slash, rest = name.partition("/")
    host, path = (first, rest) if slash and ("." in first or ":" in first or first == "localhost") else (None, name)
    if host and not (host.isascii() and _HOST.fullmatch(host.lower())):
        raise invalid("the registry is not a host name with an optional port")
    if not _PATH.fullmatch(path):
        raise invalid("a name is lower-case letters and digits, joined by `.`, `_`, `-` or `/`")
    reference = Reference(None, path, tag or (None if digest else "latest"), digest or None)
    return reference.under(host) if host else reference
