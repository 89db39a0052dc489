"""What the operator chose for this site. None of it is shared, except through the site's card."""

from pydantic import Field

from peerward_agent.store.policy import Policy
from peerward_protocol.addresses import Address, Addresses
from peerward_protocol.disclosure import MINIMUM_PATIENTS
from peerward_protocol.values import Name, SiteId, StudyId, Value


class Config(Value):
    name: Name
    listen: Address | None
    advertise: Addresses = ()
    """Where peers should dial, if that is not where the site listens: behind NAT, say."""
    proxy: Address | None = None
    """A SOCKS5 proxy to dial through."""
    bandwidth: float | None = Field(default=None, gt=0)
    """The most that blobs may take of the line, in Mbit/s, each way."""
    minimum_patients: int = Field(default=MINIMUM_PATIENTS, ge=1)
    policy: Policy = Field(default_factory=Policy)
    addresses: dict[SiteId, tuple[Address, ...]] = Field(default_factory=dict)
    excluded_patients: frozenset[str] = frozenset()
    paused: frozenset[StudyId] = frozenset()
    removed: frozenset[SiteId] = frozenset()
