"""A node's images: pulled, packed into read-only disks, and evicted when unused."""

from boxwright.node.images.store import ImageStore
from boxwright.node.images.stored import ImageConfig, StoredImage

__all__ = ["ImageConfig", "ImageStore", "StoredImage"]
