"""The workload's link to the outside. It is the same in every box, so a clone needs no new addresses."""

GUEST_MAC = "02:b0:00:00:01:02"
GATEWAY_MAC = "02:b0:00:00:01:01"

# 192.0.0.0/24 is never routed, so these hide no address that a box could want.
GUEST_IPV4 = "192.0.0.2"
GATEWAY_IPV4 = "192.0.0.1"
IPV4_PREFIX = 30
RESOLVER = "192.0.0.53"

GUEST_IPV6 = "fd62:6f78::2"
GATEWAY_IPV6 = "fd62:6f78::1"
IPV6_PREFIX = 64

# The relay ends each connection and opens another, so the node's own MTU does not matter here.
MTU = 65000

RESOLV_CONF = f"nameserver {RESOLVER}\noptions edns0\n"
