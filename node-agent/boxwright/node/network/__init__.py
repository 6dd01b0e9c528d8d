"""Each box's network namespace, and the relay workers that are its only way out."""

from boxwright.node.network.egress import Egress, GuestNetwork
from boxwright.node.network.namespace import TAP, prepare_namespace
from boxwright.node.network.process import stop_workers
from boxwright.node.network.supervisor import EgressError

__all__ = ["TAP", "Egress", "EgressError", "GuestNetwork", "prepare_namespace", "stop_workers"]
