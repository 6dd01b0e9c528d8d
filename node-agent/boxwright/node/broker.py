"""The node's client of the operator's broker, its only road to the values of Secrets and ConfigMaps."""

from boxwright.crds.box import Box
from boxwright.crds.broker import Part, Refused, path_to
from boxwright.crds.image import Image
from boxwright.crds.image_source import ImageSource
from boxwright.crds.inputs import BoxInputs, local_inputs
from boxwright.crds.network import ResolvedSecrets
from boxwright.kube.broker_client import BrokerClient, BrokerUnavailableError

__all__ = ["Broker", "BrokerUnavailableError", "Refused"]


class Broker(BrokerClient):
    """Each call raises `Refused` or `BrokerUnavailableError`."""

    async def inputs(self, box: Box) -> BoxInputs:
        """Asks the broker only if the box refers to a Secret or ConfigMap."""
        return local_inputs(box) or BoxInputs.model_validate_json(await self._ask(box, "inputs"))

    async def secrets(self, box: Box) -> ResolvedSecrets:
        return ResolvedSecrets.model_validate_json(await self._ask(box, "secrets"))

    async def source(self, user: Box | Image) -> ImageSource:
        return ImageSource.model_validate_json(await self._ask(user, "source"))

    async def _ask(self, obj: Box | Image, part: Part) -> bytes:
        query = {"uid": obj.uid, "resourceVersion": obj.metadata.resource_version}
        return await self.request("GET", path_to(obj, part), params=query)
