import asyncio

from boxwright.crds.image import Image, ImageSpec, ImageStatus, ImageVersion
from boxwright.crds.resource import Metadata
from boxwright.kube.cluster import Cluster
from boxwright.node.images.prefetch import prefetch_images
from tests.support import images
from tests.support.waiting import eventually_async
from tests.test_images.conftest import source_of


async def test_a_node_pulls_prepares_and_pins_its_own_images(control_plane, namespace, store, publish):
    first, second, elsewhere = (publish(images.Image([[images.file(name)]]), name=name) for name in ("a", "b", "c"))
    passwords = iter([{"password": "wrong"}])  # The first try fails.
    prepared = []

    class Broker:
        async def source(self, image):
            return await source_of(image.status.current, **next(passwords, {}))()

    async def prepare(stored):
        prepared.append(stored.folder)

    async def assign(name, resolved, node):
        spec = ImageSpec(reference=resolved.reference)
        image = await cluster.apply(Image(metadata=Metadata(name=name, namespace=namespace), spec=spec), manager="test")
        version = ImageVersion(**resolved.model_dump(), manifests={images.HOST_ARCHITECTURE: resolved.manifest_digest})
        status = ImageStatus(digest=version.digest, versions=[version], node_name=node)
        return await cluster.apply_status(image, status, manager="test")

    async with await Cluster.connect(control_plane.kubeconfig) as cluster:
        prefetching = asyncio.create_task(prefetch_images(cluster, namespace, store, Broker(), prepare))
        await assign("other", elsewhere, "another-node")
        await assign("app", first, namespace)
        await eventually_async(lambda: prepared)
        assert store.pinned() == {store.get(first).folder}

        image = await assign("app", second, namespace)
        await eventually_async(lambda: len(prepared) == 2)
        assert store.pinned() == {store.get(second).folder}

        await cluster.delete(image)
        await eventually_async(lambda: not store.pinned())
        assert prepared == [store.folder_of(first), store.folder_of(second)]
        prefetching.cancel()
        await asyncio.wait([prefetching])
