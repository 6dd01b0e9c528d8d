"""Calls to skopeo, which sees only what an Endpoint says and none of this host's registry settings."""

import asyncio
import base64
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from boxwright.aio.programs import ProgramError, run_program
from boxwright.crds.image_source import Endpoint
from boxwright.registry.errors import Reason, RegistryError

COPY_TAG = "image"
LOOKUP_SECONDS = 30.0
INHERITED_VARIABLES = {"PATH", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}

_STATUS = r"(status|code|HTTP|from registry):? "
# skopeo has one exit code for everything, so its words decide. The first match wins.
_FAILURES = [
    (r"x509: ", Reason.BAD_CERTIFICATE, "the registry's certificate is not trusted; give its CA in a RegistryLogin"),
    (
        r"HTTP response to HTTPS client",
        Reason.BAD_CERTIFICATE,
        "the registry does not speak HTTPS; allow plain HTTP with a RegistryLogin that has `transport: http`",
    ),
    (r"dial tcp |pinging container registry |connection reset", Reason.UNREACHABLE, "the registry does not answer"),
    (r"toomanyrequests: |too many requests", Reason.UNREACHABLE, "the registry limits requests"),
    (rf"{_STATUS}5\d\d\b", Reason.UNREACHABLE, "the registry has a fault"),
    (
        rf"unauthorized|denied|authentication required|invalid username|getting username|{_STATUS}40[13]\b",
        Reason.UNAUTHORIZED,
        "the registry refused access",
    ),
    (rf"(manifest|name) unknown|not found|{_STATUS}404\b", Reason.NOT_FOUND, "there is no such image"),
]

Result = TypeVar("Result")


async def read_manifest(endpoint: Endpoint, version: str) -> bytes:
    """The exact bytes of the manifest or index that a tag or digest names."""
    return await _look_up(endpoint, "inspect", "--raw", _address(endpoint, version))


async def read_config(endpoint: Endpoint, digest: str) -> bytes:
    return await _look_up(endpoint, "inspect", "--raw", "--config", _address(endpoint, digest))


async def copy_image(endpoint: Endpoint, digest: str, layout: Path) -> None:
    """Download one platform's image into an OCI layout, skipping the blobs that are there. Callers set the deadline."""
    options = ["--quiet", "--retry-times=2", "--remove-signatures", "--dest-oci-accept-uncompressed-layers"]
    places = _address(endpoint, digest), f"oci:{layout.name}:{COPY_TAG}"
    await _run(endpoint, "copy", *options, *places, side="src-", cwd=layout.parent)


async def push_image(layout: Path, endpoint: Endpoint, tag: str) -> str:
    """Upload a layout's image, and return the digest that it has in the registry. Callers set the deadline."""
    digest_file = layout.with_name("digest")
    options = ["--quiet", "--retry-times=2", f"--digestfile={digest_file}"]
    places = f"oci:{layout.name}:{COPY_TAG}", _address(endpoint, tag)
    await _run(endpoint, "copy", *options, *places, side="dest-", cwd=layout.parent)
    return digest_file.read_text().strip()


async def check_login(endpoint: Endpoint) -> None:
    """Raise unless the registry answers and accepts the endpoint's credentials, if it has any."""
    try:
        # `skopeo login` blames every failure on the password, so first see that the registry is there at all.
        await read_manifest(endpoint.model_copy(update={"username": None, "password": None}), "latest")
    except RegistryError as error:
        if error.reason not in (Reason.NOT_FOUND, Reason.UNAUTHORIZED):
            raise
    if endpoint.username is not None:
        await _look_up(endpoint, "login", endpoint.host)


async def try_in_order(endpoints: Sequence[Endpoint], attempt: Callable[[Endpoint], Awaitable[Result]]) -> Result:
    """Return the first success. Otherwise the reason is that of the last endpoint: the registry, after its mirrors."""
    errors = []
    for endpoint in endpoints:
        try:
            return await attempt(endpoint)
        except RegistryError as error:
            errors.append(error)
    *mirrors, origin = errors
    raise RegistryError(origin.reason, "; mirror ".join(error.message for error in (origin, *mirrors)))


def _address(endpoint: Endpoint, version: str) -> str:
    return f"docker://{endpoint.repository}{'@' if ':' in version else ':'}{version}"


async def _look_up(endpoint: Endpoint, *arguments: str) -> bytes:
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            return await _run(endpoint, *arguments)
    except TimeoutError:
        message = f"{endpoint.host}: the registry did not answer within {LOOKUP_SECONDS:g} s"
        raise RegistryError(Reason.UNREACHABLE, message) from None


async def _run(endpoint: Endpoint, verb: str, *arguments: str, side: str = "", cwd: Path | None = None) -> bytes:
    inherited = {name: value for name, value in os.environ.items() if name.upper() in INHERITED_VARIABLES}
    with _private_home(endpoint) as home, _auth_file(endpoint) as auth_file:
        try:
            return await run_program(
                *("setpriv", "--pdeathsig=KILL", "skopeo", "--insecure-policy", f"--registries.d={home}", verb),
                f"--{side}authfile={auth_file}",
                f"--{side}cert-dir={home}",
                f"--{side}tls-verify={endpoint.transport == 'https'}",
                *arguments,
                env={**inherited, "HOME": str(home)},
                cwd=cwd,
            )
        except ProgramError as error:
            raise explain_failure(endpoint, error.stderr or str(error)) from None


@contextmanager
def _private_home(endpoint: Endpoint) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="boxwright-skopeo-") as name:
        home = Path(name)
        # Unlike --registries-conf, a user's own file also turns off /etc/containers/registries.conf.d.
        (home / ".config/containers").mkdir(parents=True)
        (home / ".config/containers/registries.conf").touch()
        if endpoint.ca:
            (home / "ca.crt").write_text(endpoint.ca)
        yield home


@contextmanager
def _auth_file(endpoint: Endpoint) -> Iterator[str]:
    """The file lives in memory, so not even a crash leaves a password on disk."""
    logins = {} if endpoint.username is None else {endpoint.host: {"auth": _basic_token(endpoint)}}
    with open(os.memfd_create("auth.json"), "w") as file:
        json.dump({"auths": logins}, file)
        file.flush()
        yield f"/proc/{os.getpid()}/fd/{file.fileno()}"


def _basic_token(endpoint: Endpoint) -> str:
    return base64.b64encode(f"{endpoint.username}:{endpoint.password}".encode()).decode()


def explain_failure(endpoint: Endpoint, stderr: str) -> RegistryError:
    """Only our own words and the network's reach users: what a server sent may echo a password or an internal page."""
    logged = stderr.rpartition("level=fatal")[2]
    logged = re.sub(rf"\S*{re.escape(endpoint.repository)}\S*|manifest \S+ in ", "", logged)  # Names may mislead.
    for pattern, reason, explanation in _FAILURES:
        if re.search(pattern, logged, re.IGNORECASE):
            if reason is Reason.UNAUTHORIZED and endpoint.username is None:
                explanation += "; either there is no such image, or this namespace needs a RegistryLogin for it"
            elif reason is Reason.UNAUTHORIZED:
                explanation += "; check the user name and password in the RegistryLogin's Secret"
            return RegistryError(reason, f"{endpoint.host}: {explanation}{_known_cause(logged)}")
    return RegistryError(
        Reason.PULL_FAILED, f"{endpoint.host}: the registry's answer is unusable{_known_cause(logged)}"
    )


def _known_cause(logged: str) -> str:
    causes = (
        r"connection (refused|reset)|no such host|i/o timeout|network is unreachable|no route to host|unexpected EOF"
        r"|no space left on device|digest did not match|blob unknown"
        r"|certificate (signed by unknown authority|has expired or is not yet valid|is valid for [\w.*, -]{1,200})"
    )
    found = re.search(causes, logged, re.IGNORECASE)
    return f" ({found[0]})" if found else ""
