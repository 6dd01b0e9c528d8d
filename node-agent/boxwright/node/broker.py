"""The node's client of the operator's broker, its only road to the values of Secrets and ConfigMaps."""

import ssl
from pathlib import Path

import aiohttp

from boxwright.crds.box import Box
from boxwright.crds.broker import CA_KEY, CA_NAME, REFUSED, Part, Refusal, Refused, path_to
from boxwright.crds.core import ConfigMap
from boxwright.crds.image import Image
from boxwright.crds.image_source import ImageSource
from boxwright.crds.inputs import BoxInputs, local_inputs
from boxwright.crds.settings import Settings
from boxwright.kube import Cluster, KubeError

__all__ = ["Broker", "BrokerUnavailableError", "Refused"]

_TIMEOUT = aiohttp.ClientTimeout(total=60)


class BrokerUnavailableError(Exception):
    """The broker gave no verdict. It is nothing that the box's owner can fix, so try again later."""


class Broker:
    """Each call raises `Refused` or `BrokerUnavailableError`."""

    def __init__(self, cluster: Cluster, settings: Settings, token_file: Path) -> None:
        self._cluster = cluster
        self._settings = settings
        self._token_file = token_file
        self._session: aiohttp.ClientSession | None = None
        self._tls: ssl.SSLContext | None = None

    async def inputs(self, box: Box) -> BoxInputs:
        """Asks the broker only if the box refers to a Secret or ConfigMap."""
        return local_inputs(box) or BoxInputs.model_validate_json(await self._ask(box, "inputs"))

    async def source(self, user: Box | Image) -> ImageSource:
        return ImageSource.model_validate_json(await self._ask(user, "source"))

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _ask(self, obj: Box | Image, part: Part) -> bytes:
        url = self._settings.broker.url
        self._session = self._session or aiohttp.ClientSession(timeout=_TIMEOUT)
        try:
            self._tls = self._tls or await self._trust_broker()
            async with self._session.get(
                url + path_to(obj, part),
                params={"uid": obj.uid, "resourceVersion": obj.metadata.resource_version},
                headers={"Authorization": f"Bearer {self._token_file.read_text().strip()}"},  # read anew: it rotates
                ssl=self._tls,
                allow_redirects=False,
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, KubeError, OSError) as error:
            self._tls = None  # The broker may have a new CA.
            raise BrokerUnavailableError(f"cannot reach the operator at {url}: {str(error) or 'timed out'}") from error
        if response.status == REFUSED:
            refusal = Refusal.model_validate_json(body)
            raise Refused(refusal.reason, refusal.message)
        if not response.ok:
            raise BrokerUnavailableError(f"the operator at {url} answered: {body.decode(errors='replace')}")
        return body

    async def _trust_broker(self) -> ssl.SSLContext:
        published = await self._cluster.get(ConfigMap, CA_NAME, self._settings.system_namespace)
        if not published or not published.data.get(CA_KEY):
            raise BrokerUnavailableError(f"the operator has not yet published its CA in the ConfigMap {CA_NAME}")
        return ssl.create_default_context(cadata=published.data[CA_KEY])
