"""Tells whether each RegistryLogin works, and keeps one from going while boxes depend on it."""

import time
from collections.abc import Hashable
from dataclasses import dataclass

from boxwright.crds.core import Secret
from boxwright.crds.image_source import Endpoint
from boxwright.crds.registry_login import LOGIN_FINALIZER, RegistryLogin, RegistryLoginStatus
from boxwright.crds.resource import Condition, Key, ready, reconciling, stalled
from boxwright.kube.cluster import Cluster
from boxwright.kube.events import Events
from boxwright.kube.queue import ReconcileQueue
from boxwright.operator.images.access import Access, logged_in
from boxwright.operator.images.status import report
from boxwright.operator.view import View
from boxwright.registry import skopeo
from boxwright.registry.errors import Reason, RegistryError
from boxwright.registry.logins import scope_of

SECRET_POLL_SECONDS = 5.0  # The operator has no right to watch Secrets.
DELETION_POLL_SECONDS = 1.0
# When the registry is asked again though nothing changed. Trying a bad password often could lock the account.
ACCEPTED_SECONDS, REFUSED_SECONDS, FAILED_SECONDS = 300.0, 60.0, 10.0
BOXES_NAMED = 5


@dataclass(frozen=True)
class _Check:
    inputs: Hashable
    next_at: float
    conditions: list[Condition]


class LoginReconciler:
    def __init__(self, cluster: Cluster, view: View, events: Events, access: Access) -> None:
        self._cluster = cluster
        self._view = view
        self._events = events
        self._access = access
        self._checks: dict[Key, _Check] = {}
        self.queue: ReconcileQueue[Key] = ReconcileQueue(self._reconcile)
        view.logins.subscribe(self._login_changed)

    def _login_changed(self, old: RegistryLogin | None, new: RegistryLogin | None) -> None:
        if (login := new or old) and not (old and new and old.metadata.generation == new.metadata.generation):
            self.queue.add(login.key)

    async def _reconcile(self, key: Key) -> float | None:
        login = self._view.logins.get(key)
        if login and not login.deleting:
            login = await self._cluster.add_finalizer(login, LOGIN_FINALIZER)
            self._view.logins.wrote(login)
        if login is None:
            self._checks.pop(key, None)
            return None
        if not login.deleting:
            await report(self._cluster, self._events, self._view.logins, login, await self._status(login))
            return SECRET_POLL_SECONDS
        if boxes := self._boxes_pulling_through(login):
            more = f" and {len(boxes) - BOXES_NAMED} more" if len(boxes) > BOXES_NAMED else ""
            message = (
                f"deletion waits for the boxes that pull through this login: {', '.join(boxes[:BOXES_NAMED])}{more}"
            )
            status = login.status.replace(conditions=reconciling("InUse", message))
            await report(self._cluster, self._events, self._view.logins, login, status)
            return DELETION_POLL_SECONDS
        if LOGIN_FINALIZER in login.metadata.finalizers:
            await self._cluster.remove_finalizer(login, LOGIN_FINALIZER)
        return None

    async def _status(self, login: RegistryLogin) -> RegistryLoginStatus:
        try:
            secret = await self._access.secret_of(login)
        except RegistryError as error:
            return RegistryLoginStatus(conditions=stalled(error.reason, error.message))
        secret_version = secret.metadata.resource_version if secret else None
        inputs = (login.uid, login.metadata.generation, secret_version)
        check = self._checks.get(login.key)
        if check is None or check.inputs != inputs or check.next_at <= time.monotonic():
            conditions, seconds = await _try_login(login, secret)
            check = self._checks[login.key] = _Check(inputs, time.monotonic() + seconds, conditions)
        return RegistryLoginStatus(conditions=check.conditions, secret_version=secret_version)

    def _boxes_pulling_through(self, login: RegistryLogin) -> list[str]:
        """A running box counts too: once stopped, it may have to pull its image again."""
        return sorted(
            box.name if box.namespace == login.namespace else str(box.key)
            for box in self._view.boxes
            if (image := box.status.image) and not box.deleting
            if any(
                used and used.uid == login.uid
                for _, used in self._access.routes(image.repository, self._access.logins_for_pull(box.namespace, image))
            )
        )


async def _try_login(login: RegistryLogin, secret: Secret | None) -> tuple[list[Condition], float]:
    """Return the conditions, and the seconds for which they stand."""
    host, _, path = f"{scope_of(login)}/boxwright-login-check".partition("/")
    try:
        await skopeo.check_login(logged_in(Endpoint(host=host, path=path), login, secret))
    except RegistryError as error:
        seconds = REFUSED_SECONDS if error.reason is Reason.UNAUTHORIZED else FAILED_SECONDS
        return stalled(error.reason, error.message), seconds
    if secret:
        return ready("LoggedIn", f"{host} accepts the login"), ACCEPTED_SECONDS
    return ready("Reachable", f"{host} answers; no password is set"), ACCEPTED_SECONDS
