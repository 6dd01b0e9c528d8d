"""How each namespace reaches registries: through its own logins, and the installation's mirrors and layouts."""

from collections.abc import Hashable

from boxwright.crds.box import ResolvedImage
from boxwright.crds.core import Secret
from boxwright.crds.image import ImageVersion, is_in_bucket, is_loaded
from boxwright.crds.image_source import Endpoint, ImageDestination, ImageSource
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import READY
from boxwright.crds.settings import Settings
from boxwright.kube.cluster import Cluster
from boxwright.operator.view import View
from boxwright.registry.credentials import read_credentials
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.logins import best_login, endpoints_of
from boxwright.registry.references import DOCKER_HUB, parse_reference


class Access:
    def __init__(self, cluster: Cluster, view: View, settings: Settings) -> None:
        self._cluster = cluster
        self._view = view
        self._settings = settings
        self._fingerprints: dict[str, Hashable] = {}
        view.logins.subscribe(self._login_changed)

    def fingerprint(self, namespace: str) -> Hashable:
        """Changes whenever the namespace may have gained or lost access to something."""
        return self._fingerprints.get(namespace)

    def logins(self, namespace: str) -> list[RegistryLogin]:
        """Those that grant access. One that is being deleted only serves the boxes that it was granted to."""
        return [login for login in self._view.logins.in_namespace(namespace) if not login.deleting]

    def logins_for_pull(self, namespace: str, image: ResolvedImage | ImageVersion) -> list[RegistryLogin]:
        """A preset is offered to every namespace, so it is pulled with the logins of its own."""
        is_preset = any(
            preset.status.current and preset.status.has_had(image)
            for preset in self._view.images.in_namespace(self._settings.system_namespace)
        )
        return self._view.logins.in_namespace(self._settings.system_namespace if is_preset else namespace)

    def routes(self, repository: str, logins: list[RegistryLogin]) -> list[tuple[Endpoint, RegistryLogin | None]]:
        """Each place to try, with the login for that very host: a registry's password never goes to its mirror."""
        if repository in self._settings.layouts or is_loaded(repository) or is_in_bucket(repository):
            return []
        endpoints = endpoints_of(repository, self._settings.registry_mirrors)
        return [(endpoint, best_login(logins, endpoint.repository)) for endpoint in endpoints]

    async def source(self, repository: str, logins: list[RegistryLogin]) -> ImageSource:
        endpoints = [
            logged_in(endpoint, login, await self.secret_of(login)) if login else endpoint
            for endpoint, login in self.routes(repository, logins)
        ]
        return ImageSource(endpoints=endpoints, layout=self._settings.layouts.get(repository))

    async def destination(self, namespace: str, text: str) -> ImageDestination:
        """A password that was given for pulls may be good for pushes too, so a login must opt in."""
        reference = parse_reference(text)
        if reference.digest:
            raise RegistryError(Reason.INVALID_REFERENCE, f"{text} has a digest, and a push takes a tag")
        reference = reference if reference.host else reference.under(DOCKER_HUB)
        if not (login := best_login((each for each in self.logins(namespace) if each.spec.push), reference.repository)):
            message = f"a push to {reference.repository} needs a RegistryLogin for it that has `push: true`"
            raise RegistryError(Reason.PUSH_REFUSED, message)
        (endpoint,) = endpoints_of(reference.repository, {})
        return ImageDestination(endpoint=logged_in(endpoint, login, await self.secret_of(login)), tag=reference.version)

    async def secret_of(self, login: RegistryLogin) -> Secret | None:
        if login.spec.secret_ref is None:
            return None
        name = login.spec.secret_ref.name
        if secret := await self._cluster.get(Secret, name, login.namespace):
            return secret
        raise RegistryError(Reason.SECRET_MISSING, f"Secret {name}, which RegistryLogin {login.name} names, is missing")

    def _login_changed(self, old: RegistryLogin | None, new: RegistryLogin | None) -> None:
        login = new or old
        assert login
        marks = frozenset(
            (each.uid, each.metadata.generation, each.status.secret_version, each.status.holds(READY))
            for each in self.logins(login.namespace)
        )
        self._fingerprints[login.namespace] = marks
        if not marks:
            del self._fingerprints[login.namespace]


def logged_in(endpoint: Endpoint, login: RegistryLogin, secret: Secret | None) -> Endpoint:
    username, password = read_credentials(secret, endpoint.repository) if secret else (None, None)
    transport = "http" if "http" in (endpoint.transport, login.spec.transport) else "https"
    return endpoint.replace(transport=transport, ca=login.spec.ca, username=username, password=password)
