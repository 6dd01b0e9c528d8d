"""Where the guest agent listens: on vsock, or under QEMU on a link of its own that the workload cannot see."""

PORT = 1024
GUEST_CID = 3

GUEST_ADDRESS = "169.254.77.2"
HOST_ADDRESS = "169.254.77.1"
GUEST_MAC = "02:b0:00:00:00:02"
HOST_MAC = "02:b0:00:00:00:01"
MTU = 65000
