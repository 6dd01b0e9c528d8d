"""From what a Box names to an exact image that its namespace may read."""

from boxwright.crds.box import Box, ResolvedImage
from boxwright.crds.image import Image, ImageVersion
from boxwright.crds.image_source import ImageDestination, ImageSource
from boxwright.crds.resource import Key
from boxwright.crds.settings import PresetOptions, Settings
from boxwright.crds.shape import Size
from boxwright.crds.warmth import Start
from boxwright.operator.images.access import Access
from boxwright.operator.images.lookups import Lookups
from boxwright.operator.images.planner import unavailable
from boxwright.operator.view import View
from boxwright.registry.errors import Reason, RegistryError


class Resolution(ImageVersion):
    """A version, with what its Image settles for new boxes."""

    start: Start | None = None
    min_size: Size | None = None

    def for_architecture(self, architecture: str) -> ResolvedImage | None:
        image = super().for_architecture(architecture)
        return image and image.replace(start=self.start, min_size=self.min_size)


class ImageResolver:
    """Its methods raise RegistryError. Asking again after the cause is fixed succeeds."""

    def __init__(self, view: View, settings: Settings, access: Access, lookups: Lookups) -> None:
        self._view = view
        self._settings = settings
        self._access = access
        self._lookups = lookups

    async def resolve(self, box: Box, *, fresh: bool = False) -> Resolution:
        """This is the access check: nodes serve their caches to whatever it returns."""
        name, system = box.spec.image_name, self._settings.system_namespace
        if name is None:
            assert box.spec.image is not None
            look_up = self._lookups.fresh if fresh else self._lookups.recent
            return Resolution(**vars(await look_up(box.namespace, box.spec.image)))
        image = self._view.images.get(Key(box.namespace, name)) or self._view.images.get(Key(system, name))
        options = image.spec if image else self._settings.preset_options.get(name) or PresetOptions()
        version = await self._version_of(name, image, box.namespace)
        return Resolution(**vars(version), start=options.start, min_size=options.min_size)

    async def _version_of(self, name: str, image: Image | None, namespace: str) -> ImageVersion:
        system = self._settings.system_namespace
        if image is None:
            if name in self._settings.presets:  # Its Image is about to be created.
                return await self._lookups.recent(system, self._settings.presets[name])
            presets = ", ".join(sorted(preset.name for preset in self._view.images.in_namespace(system))) or "none"
            message = f"there is no Image {name} in namespace {namespace}, nor such a preset (presets: {presets})"
            raise RegistryError(Reason.NOT_FOUND, message)
        if image.spec.build:  # During a rebuild, and after one that failed, that is the last good image.
            if image.status.current is None:
                raise unavailable(image)
            return image.status.current
        if (current := image.status.current) is None:
            return await self._lookups.recent(image.namespace, image.pinned_reference or image.reference)
        if image.pinned_reference or image.status.observed_generation == image.metadata.generation:
            return current
        # Applied together with a change to its Image, the box must get the new version.
        return await self._lookups.fresh(image.namespace, image.reference)

    async def source(self, namespace: str, image: ResolvedImage | ImageVersion) -> ImageSource:
        """Where a node gets the image of a Box or an Image of that namespace, with the passwords for it."""
        return await self._access.source(image.repository, self._access.logins_for_pull(namespace, image))

    async def destination(self, namespace: str, reference: str) -> ImageDestination:
        return await self._access.destination(namespace, reference)
