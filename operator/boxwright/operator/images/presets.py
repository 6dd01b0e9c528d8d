"""Keeps an Image in the system namespace for each preset in the settings."""

import logging

from boxwright.crds.image import Image, ImageSpec
from boxwright.crds.resource import GROUP, Key, Metadata
from boxwright.crds.settings import PresetOptions, Settings
from boxwright.kube.cluster import Cluster
from boxwright.kube.queue import ReconcileQueue
from boxwright.operator.images.status import MANAGER
from boxwright.operator.view import View

PRESET_LABEL = f"{GROUP}/preset"

log = logging.getLogger(__name__)


class PresetReconciler:
    def __init__(self, cluster: Cluster, view: View, settings: Settings) -> None:
        self._cluster = cluster
        self._view = view
        self._settings = settings
        self.queue: ReconcileQueue[str] = ReconcileQueue(self._reconcile, concurrency=1)
        view.images.subscribe(self._image_changed)
        for name in settings.presets:
            self.queue.add(name)
        for name in settings.preset_options.keys() - settings.presets.keys():
            log.warning("The setting presetOptions names %s, which is no preset", name)

    def _image_changed(self, old: Image | None, new: Image | None) -> None:
        if (image := new or old) and image.namespace == self._settings.system_namespace:
            self.queue.add(image.name)

    async def _reconcile(self, name: str) -> None:
        namespace, reference = self._settings.system_namespace, self._settings.presets.get(name)
        image = self._view.images.get(Key(namespace, name))
        if reference is None:
            if image and PRESET_LABEL in image.metadata.labels:  # An administrator's own Images stay.
                await self._cluster.delete(image)
            return
        options = self._settings.preset_options.get(name) or PresetOptions()
        spec = ImageSpec(reference=reference, start=options.start, warm=options.warm, min_size=options.min_size)
        if image is None or image.spec.replace(refresh_interval=None, refresh_token=None) != spec:
            metadata = Metadata(name=name, namespace=namespace, labels={PRESET_LABEL: "true"})
            await self._cluster.apply(Image(metadata=metadata, spec=spec), manager=MANAGER)
