"""What the server of an S3 volume reads from its standard input, where no other process sees it."""

from boxwright.crds.network_settings import NetworkSettings
from boxwright.crds.resource import Model
from boxwright.crds.volume import BucketAccess


class BucketOrder(Model):
    access: BucketAccess
    network: NetworkSettings
    probe: bool  # Whether to fail unless the bucket answers.
    patience: float = 60  # Seconds for the last uploads, beyond what their size needs.
