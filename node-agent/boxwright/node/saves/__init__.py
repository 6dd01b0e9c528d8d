"""Saved state: the one form that paused boxes, snapshots and forks share. docs/saved-state.md has its format."""

from boxwright.node.damage import SaveError
from boxwright.node.saves.folders import CopyBox, empty_folder
from boxwright.node.saves.manifest import Manifest, Memory
from boxwright.node.saves.save import Save

__all__ = ["CopyBox", "Manifest", "Memory", "Save", "SaveError", "empty_folder"]
