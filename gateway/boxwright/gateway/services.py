"""What every dialect builds on."""

from dataclasses import dataclass

from boxwright.gateway.access.gate import Gate
from boxwright.gateway.approvals.service import Approvals
from boxwright.gateway.boxes.directory import Directory
from boxwright.gateway.boxes.service import Boxes
from boxwright.gateway.boxes.transitions import Transitions
from boxwright.gateway.builds.service import Builds
from boxwright.gateway.images.catalog import Catalog
from boxwright.gateway.images.logins import Logins
from boxwright.gateway.named_secrets import NamedSecrets
from boxwright.gateway.signing import Signer
from boxwright.gateway.snapshot_files import SnapshotFiles
from boxwright.gateway.snapshots import Snapshots
from boxwright.gateway.ssh.service import Ssh
from boxwright.gateway.tools.loopback import Loopback
from boxwright.gateway.tunnels.service import Tunnels
from boxwright.gateway.volumes.service import Volumes


@dataclass(frozen=True)
class Services:
    gate: Gate
    signer: Signer
    directory: Directory
    boxes: Boxes
    approvals: Approvals
    transitions: Transitions
    snapshots: Snapshots
    snapshot_files: SnapshotFiles
    secrets: NamedSecrets
    images: Catalog
    builds: Builds
    logins: Logins
    loopback: Loopback
    ssh: Ssh
    tunnels: Tunnels
    volumes: Volumes
