"""What the parts that serve one box share. A change to its spec replaces fields here, and so applies at once."""

from dataclasses import dataclass, field

from boxwright.egress.limits import Rate, Refusals
from boxwright.egress.policy import Policy
from boxwright.egress.poller import Poller
from boxwright.egress.swap import Secrets
from boxwright.egress.upstream import Upstream


@dataclass
class BoxState:
    policy: Policy
    secrets: Secrets
    upstream: Upstream
    most_flows: int
    connections: Rate
    lookups: Rate
    refusals: Refusals = field(default_factory=Refusals)
    poller: Poller = field(default_factory=Poller)
