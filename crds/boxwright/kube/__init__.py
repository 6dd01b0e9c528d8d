"""Typed access to the Kubernetes API: reads, writes, watches, Events and the reconcile queue."""

from boxwright.kube.cluster import Cluster
from boxwright.kube.errors import ApiError, ConflictError, KubeError, UnreachableError
from boxwright.kube.events import Events
from boxwright.kube.queue import ReconcileQueue
from boxwright.kube.watching import Changed, Deleted, Synced, watch

__all__ = [
    "ApiError",
    "Changed",
    "Cluster",
    "ConflictError",
    "Deleted",
    "Events",
    "KubeError",
    "ReconcileQueue",
    "Synced",
    "UnreachableError",
    "watch",
]
