"""Registry logins, each with a Secret of its own that the gateway can write but not read."""

import asyncio
import hashlib

from boxwright.api.errors import ApiError, Reason
from boxwright.api.images import CreateRegistry
from boxwright.crds.core import Secret
from boxwright.crds.registry_login import RegistryLogin
from boxwright.crds.resource import GROUP
from boxwright.gateway.access.authorization import Right
from boxwright.gateway.access.gate import Caller
from boxwright.gateway.boxes.service import new_token
from boxwright.gateway.failures import is_name
from boxwright.kube import Cluster
from boxwright.registry.credentials import HOSTS_ANNOTATION

USERNAME_ANNOTATION = f"{GROUP}/username"

_SECRET_PREFIX = "boxwright-login-"  # An admission policy allows the gateway no other.


class Logins:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def list(self, caller: Caller, namespace: str) -> list[RegistryLogin]:
        await caller.require(Right("list", RegistryLogin.plural, namespace))
        return [login for login in await self._cluster.list(RegistryLogin, namespace) if not login.deleting]

    async def create(self, caller: Caller, namespace: str, wanted: CreateRegistry) -> RegistryLogin:
        writer = await caller.writer(Right("create", RegistryLogin.plural, namespace))
        if (wanted.username is None) != (wanted.password is None):
            raise ApiError(Reason.INVALID_ARGUMENT, "give both a username and a password, or neither")
        scope = f"{wanted.registry_host.lower()}/{wanted.repository_prefix.strip('/')}"
        name = f"login-{_short_hash(scope)}"  # So that a second login for the same place is a conflict.
        spec = {
            "host": wanted.registry_host,
            "repositoryPrefix": wanted.repository_prefix,
            **wanted.model_dump(include={"transport", "ca", "search", "push"}, exclude_none=True),
        }
        if wanted.username is None:
            return await writer.create(RegistryLogin, namespace, {"metadata": {"name": name}, "spec": spec})

        secret_writer = await caller.writer(Right("create", Secret.plural, namespace, group=""))
        secret_name = _SECRET_PREFIX + _short_hash(new_token())
        metadata = {"name": name, "annotations": {USERNAME_ANNOTATION: wanted.username}}
        login = await writer.create(
            RegistryLogin, namespace, {"metadata": metadata, "spec": spec | {"secretRef": {"name": secret_name}}}
        )
        secret = {
            "metadata": {
                "name": secret_name,
                "annotations": {HOSTS_ANNOTATION: wanted.registry_host},
                "ownerReferences": [login.as_owner()],  # Kubernetes deletes it with the login.
            },
            "type": "kubernetes.io/basic-auth",
            "stringData": {"username": wanted.username, "password": wanted.password},
        }
        try:
            await secret_writer.create(Secret, namespace, secret)
        except BaseException:
            await asyncio.shield(writer.delete(login))
            raise
        return login

    async def delete(self, caller: Caller, namespace: str, name: str) -> None:
        writer = await caller.writer(Right("delete", RegistryLogin.plural, namespace, name))
        if not (is_name(name) and (login := await self._cluster.get(RegistryLogin, name, namespace))):
            raise ApiError(Reason.NOT_FOUND, f"there is no registry login {name!r} in the namespace {namespace}")
        await writer.delete(login)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
