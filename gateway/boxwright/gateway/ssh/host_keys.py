"""Host keys. They come from the operator's broker, since a gateway may read no Secret."""

import asyncssh

from boxwright.api.errors import ApiError, Reason
from boxwright.crds.box import Box
from boxwright.crds.broker import Refused
from boxwright.crds.ssh import BOX_KEY_ROUTE, INSTALLATION_KEY_ROUTE, HostKey
from boxwright.kube.broker_client import BrokerClient, BrokerUnavailableError


class HostKeys:
    def __init__(self, broker: BrokerClient) -> None:
        self._broker = broker
        self._installations: asyncssh.SSHKey | None = None

    async def installations(self) -> asyncssh.SSHKey:
        """Kept once known, so that logins go on while the operator is away."""
        self._installations = self._installations or await self._fetch(INSTALLATION_KEY_ROUTE)
        return self._installations

    async def of(self, box: Box) -> asyncssh.SSHKey:
        if box.spec.ssh and box.spec.ssh.host_key_secret_ref:
            return await self._fetch(BOX_KEY_ROUTE.format(namespace=box.namespace, name=box.name))
        return await self.installations()

    async def _fetch(self, path: str) -> asyncssh.SSHKey:
        try:
            answer = HostKey.model_validate_json(await self._broker.request("GET", path))
        except Refused as refusal:
            raise ApiError(Reason.INVALID_STATE, refusal.message) from None
        except BrokerUnavailableError as error:
            raise ApiError(Reason.UNAVAILABLE, f"cannot get the SSH host key: {error}") from None
        return private_key(answer.private_key, Reason.INVALID_STATE)


def private_key(text: str, blame: Reason) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(text)
    except ValueError:
        raise ApiError(blame, "the host key is not a private key in OpenSSH or PEM form with no passphrase") from None


def public_line(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key().decode(errors="replace").split()[:2])
