"""What the guest kit holds for containers inside a privileged box."""

MODPROBE = "usr/lib/boxwright/modprobe"  # On the system disk, where the kernel does not look unless it is told to.
