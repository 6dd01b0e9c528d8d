"""The node's side of taking an image in as an archive, and of handing one out."""

import asyncio
from functools import partial

from boxwright.crds.image import Image, ImageSpec
from boxwright.crds.node_link import (
    Loaded,
    LoadImage,
    Opened,
    PublishImage,
    SaveImage,
    as_line,
    read_pieces,
    write_pieces,
)
from boxwright.crds.resource import Metadata
from boxwright.node.broker import Broker, BrokerUnavailableError, Refused
from boxwright.node.images import ImageStore
from boxwright.node.images.load import load_image
from boxwright.node.images.save import saved_image
from boxwright.registry.errors import Reason, RegistryError


class ImageFiles:
    """If the broker is away, these hang up with no answer, and the gateway tries again."""

    def __init__(self, store: ImageStore, broker: Broker) -> None:
        self._store = store
        self._broker = broker

    async def load(
        self, request: LoadImage | PublishImage, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            destination = await self._broker.destination(_image(request)) if isinstance(request, PublishImage) else None
            outcome = Loaded(
                reference=await load_image(self._store, request.namespace, read_pieces(reader), destination)
            )
        except (RegistryError, Refused) as error:
            outcome = Loaded(reason=error.reason, message=error.message)
        except (OSError, EOFError) as error:
            outcome = Loaded(reason=Reason.PULL_FAILED, message=f"the node could not take the archive: {error!r}")
        except BrokerUnavailableError:
            writer.transport.abort()
            return
        if not writer.is_closing():
            writer.write(as_line(outcome))

    async def save(self, request: SaveImage, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        source = partial(self._broker.base, _image(request), request.version)
        try:
            async with saved_image(self._store, request.version, source) as archive:
                writer.write(as_line(Opened()))
                await write_pieces(archive, writer)
        except (RegistryError, Refused) as error:
            writer.write(as_line(Opened(refusal=error.message)))
        except BrokerUnavailableError:
            writer.transport.abort()


def _image(request: PublishImage | SaveImage) -> Image:
    """As much of it as the broker needs to find it."""
    return Image(metadata=Metadata(namespace=request.namespace, name=request.name, uid=request.uid), spec=ImageSpec())
