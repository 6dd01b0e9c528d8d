"""The guest kit: a kernel, an initramfs, and a system disk that holds Python and the guest agent."""

from boxwright.node.kit.build import INITRAMFS, KERNEL, SYSTEM_DISK, ensure_kit

__all__ = ["INITRAMFS", "KERNEL", "SYSTEM_DISK", "ensure_kit"]
