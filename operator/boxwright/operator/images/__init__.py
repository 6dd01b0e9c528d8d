"""Resolving images for boxes, and the reconcilers of Image and RegistryLogin."""

from boxwright.operator.images.controller import ImageController
from boxwright.operator.images.resolver import ImageResolver, Resolution

__all__ = ["ImageController", "ImageResolver", "Resolution"]
