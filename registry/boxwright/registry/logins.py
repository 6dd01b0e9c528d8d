"""Which RegistryLogins and mirrors apply to an image."""

from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import urlsplit

from boxwright.crds.image_source import Endpoint
from boxwright.crds.registry_login import RegistryLogin
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.references import DOCKER_HUB, Reference, normalize_host, parse_reference


def scope_of(login: RegistryLogin) -> str:
    """`host` or `host/prefix`."""
    return f"{normalize_host(login.spec.host)}/{login.spec.repository_prefix.strip('/')}".rstrip("/")


def covers(scope: str, repository: str) -> bool:
    """Only whole parts of a path match: `host/team` covers `host/team/app`, and not `host/teammate`."""
    return f"{repository}/".startswith(f"{scope}/")


def best_login(logins: Iterable[RegistryLogin], repository: str) -> RegistryLogin | None:
    """The longest match. Among equals, one that is not being deleted, and then the first by name."""
    matches = (login for login in logins if covers(scope_of(login), repository))
    return min(matches, key=lambda login: (-len(scope_of(login)), login.deleting, login.name), default=None)


def candidates(reference: Reference, logins: Iterable[RegistryLogin]) -> list[Reference]:
    """The full names to try, in order.

    Docker Hub is no fallback behind searched registries, or a stranger could publish a private image's name there.
    """
    if reference.host:
        return [reference]
    searched = sorted((login for login in logins if login.spec.search), key=lambda login: login.name)
    found = [reference.under(login.spec.host, login.spec.repository_prefix.strip("/")) for login in searched]
    return list(dict.fromkeys(found)) or [reference.under(DOCKER_HUB)]


def endpoints_of(repository: str, mirrors: Mapping[str, Sequence[str]]) -> list[Endpoint]:
    """The mirrors of the repository's registry and then the registry itself, with no login applied yet."""
    host, _, path = repository.partition("/")
    urls = [url for mirrored, urls in mirrors.items() if normalize_host(mirrored) == host for url in urls]
    return [*(_mirror(url, path) for url in urls), Endpoint(host=host, path=path)]


def _mirror(url: str, path: str) -> Endpoint:
    parts = urlsplit(url if "://" in url else f"https://{url}")
    reference = parse_reference(f"{parts.netloc}{parts.path.rstrip('/')}/{path}")
    if reference.host is None or parts.scheme not in ("http", "https"):
        message = f"the setting registryMirrors has {url!r}; write a URL such as https://mirror.example.com"
        raise RegistryError(Reason.INVALID_REFERENCE, message)
    return Endpoint(host=reference.host, path=reference.path, transport="http" if parts.scheme == "http" else "https")
