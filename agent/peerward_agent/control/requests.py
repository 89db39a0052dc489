"""What a daemon can be asked. Each is safe to ask twice, so a client may retry."""

import secrets
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from peerward_agent.imaging.source import DataSource
from peerward_agent.variants import Variant
from peerward_protocol.addresses import Address
from peerward_protocol.records import Terms
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import Count, Hex32, Value


class Status(Value):
    kind: Literal["status"] = "status"


class Stop(Value):
    """End the daemon. Its studies go on when it is started again."""

    kind: Literal["stop"] = "stop"


class Doctor(Value):
    kind: Literal["doctor"] = "doctor"


class Invite(Value):
    kind: Literal["invite"] = "invite"
    hours: float = 72


class Join(Value):
    kind: Literal["join"] = "join"
    code: str
    config: dict[str, Any] = Field(default_factory=dict)
    """Changes to the site's name and addresses, for a site that has no peers yet."""
    via: Address | None = None
    """Where to dial the inviter, in place of the invitation's addresses."""


class AddAddress(Value):
    kind: Literal["add-address"] = "add-address"
    peer: str
    address: Address


class ListColumns(Value):
    """A source's columns and words for labels, as they are understood so far."""

    kind: Literal["list-columns"] = "list-columns"
    source: DataSource
    study: str | None = None


class CheckData(Value):
    """As `data check`, with the settings of a study if one is named."""

    kind: Literal["check-data"] = "check-data"
    source: DataSource
    study: str | None = None


class EstimateTime(Value):
    """Time a few steps on this machine. Of a study, or else of the settings."""

    kind: Literal["estimate-time"] = "estimate-time"
    settings: StudySettings
    source: DataSource
    study: str | None = None


class Rehearse(Value):
    """What proposing would mean. Nothing is signed."""

    kind: Literal["rehearse"] = "rehearse"
    settings: StudySettings
    source: DataSource | None
    sites: tuple[str, ...] = ()
    test_sites: tuple[str, ...] = ()


class WarmUp(Value):
    """Load PyTorch and the network, ahead of a study."""

    kind: Literal["warm-up"] = "warm-up"
    settings: StudySettings


class Propose(Value):
    """Proposing a study also approves it."""

    kind: Literal["propose"] = "propose"
    settings: StudySettings
    source: DataSource | None
    sites: tuple[str, ...] = ()
    test_sites: tuple[str, ...] = ()
    terms: Terms = Field(default_factory=Terms)
    nonce: Hex32 = Field(default_factory=lambda: secrets.token_hex(32))


class Show(Value):
    kind: Literal["show"] = "show"
    study: str
    last: Count | None = None
    """Of the history, only so many rounds."""


class Follow(Value):
    """What each site of a study is doing, and its curves from the round `since` on."""

    kind: Literal["follow"] = "follow"
    study: str
    since: int = Field(default=0, ge=0)


class Review(Value):
    """What approving would mean. Nothing is signed."""

    kind: Literal["review"] = "review"
    study: str
    source: DataSource | None
    """None for a site that only passes updates on."""
    test_only: bool = False


class Approve(Value):
    kind: Literal["approve"] = "approve"
    study: str
    source: DataSource | None
    """None for a site that only passes updates on."""
    test_only: bool = False
    terms: Terms = Field(default_factory=Terms)


class Decline(Value):
    kind: Literal["decline"] = "decline"
    study: str


class Leave(Value):
    kind: Literal["leave"] = "leave"
    study: str


class Pause(Value):
    kind: Literal["pause"] = "pause"
    study: str
    paused: bool


class Amend(Value):
    """Propose that a study go on, from this site's model, among other sites."""

    kind: Literal["amend"] = "amend"
    study: str
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    nonce: Hex32 = Field(default_factory=lambda: secrets.token_hex(32))


class Purge(Value):
    kind: Literal["purge"] = "purge"
    study: str


class RemovePeer(Value):
    kind: Literal["remove-peer"] = "remove-peer"
    peer: str


class Export(Value):
    kind: Literal["export"] = "export"
    study: str
    out: Path
    variant: Variant = "federated"
    recalibrate: bool = True
    """On this site's validation patients."""


class Score(Value):
    """Answered once the study's model has been scored on this site's patients."""

    kind: Literal["score"] = "score"
    study: str


class Results(Value):
    """How a finished study's model does on this site's test patients, case by case."""

    kind: Literal["results"] = "results"
    study: str
    compare: bool = False
    """Train this site alone to compare with, if that has not been done."""


class Report(Value):
    kind: Literal["report"] = "report"
    study: str
    out: Path
    compare: bool = True


class Exclude(Value):
    kind: Literal["exclude"] = "exclude"
    patients: tuple[str, ...]


class ShowPrivacy(Value):
    """The site's policy and ledger, and the membership audit of a study if one is named."""

    kind: Literal["show-privacy"] = "show-privacy"
    study: str | None = None
    patient: str | None = None


class SetPolicy(Value):
    kind: Literal["set-policy"] = "set-policy"
    changes: dict[str, Any]


class ShowAudit(Value):
    kind: Literal["show-audit"] = "show-audit"
    study: str | None = None
    last: Count | None = None
    """Only the newest so many of those between the two numbers below, both exclusive."""
    after: Count = 0
    before: Count | None = None


class VerifyAudit(Value):
    kind: Literal["verify-audit"] = "verify-audit"


Request = (
    Status
    | Stop
    | Doctor
    | Invite
    | Join
    | AddAddress
    | ListColumns
    | CheckData
    | EstimateTime
    | Rehearse
    | WarmUp
    | Propose
    | Show
    | Follow
    | Review
    | Approve
    | Decline
    | Leave
    | Pause
    | Amend
    | Purge
    | RemovePeer
    | Export
    | Score
    | Results
    | Report
    | Exclude
    | ShowPrivacy
    | SetPolicy
    | ShowAudit
    | VerifyAudit
)


class Envelope(Value):
    request: Annotated[Request, Field(discriminator="kind")]
