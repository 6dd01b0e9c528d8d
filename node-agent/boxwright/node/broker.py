"""The node's client of the operator's broker, its only road to the values of Secrets and ConfigMaps."""

from boxwright.crds.box import Box
from boxwright.crds.broker import Part, Refused, path_to
from boxwright.crds.bucket_settings import BucketGrant
from boxwright.crds.image import Image, ImageVersion
from boxwright.crds.image_source import ImageDestination, ImageSource
from boxwright.crds.inputs import BoxInputs, local_inputs, narrowed
from boxwright.crds.network import ResolvedSecrets
from boxwright.crds.resource import Resource
from boxwright.crds.snapshot import Snapshot
from boxwright.crds.volume import BucketAccess
from boxwright.kube.broker_client import BrokerClient, BrokerUnavailableError

__all__ = ["Broker", "BrokerUnavailableError", "Refused"]


class Broker(BrokerClient):
    """Each call raises `Refused` or `BrokerUnavailableError`."""

    async def inputs(self, box: Box, only: str) -> BoxInputs:
        """Of one part, as in `narrowed`. It asks the broker only if that refers to a Secret or ConfigMap."""
        inputs = local_inputs(narrowed(box, only))
        return inputs or BoxInputs.model_validate_json(await self._ask(box, "inputs", only=only))

    async def secrets(self, box: Box) -> ResolvedSecrets:
        return ResolvedSecrets.model_validate_json(await self._ask(box, "secrets"))

    async def bucket(self, box: Box, volume: str) -> BucketAccess:
        return BucketAccess.model_validate_json(await self._ask(box, "bucket-keys", volume=volume))

    async def source(self, user: Box | Image) -> ImageSource:
        return ImageSource.model_validate_json(await self._ask(user, "source"))

    async def base(self, image: Image, base: ImageVersion) -> ImageSource:
        return ImageSource.model_validate_json(await self._ask(image, "base", base=f"{base.repository}@{base.digest}"))

    async def destination(self, image: Image) -> ImageDestination:
        return ImageDestination.model_validate_json(await self._ask(image, "destination"))

    async def grant(self, holder: Box | Snapshot) -> BucketGrant:
        return BucketGrant.model_validate_json(await self._ask(holder, "saves"))

    async def _ask(self, obj: Resource, part: Part, **query: str) -> bytes:
        query |= {"uid": obj.uid, "resourceVersion": obj.metadata.resource_version}
        return await self.request("GET", path_to(obj, part), params=query)
