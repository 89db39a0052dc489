"""Hands each message of a peer to the machine that it is for, unless the peer sends too many."""

from collections import defaultdict
from collections.abc import Mapping

from peerward_protocol.allowance import Allowance
from peerward_protocol.effects import Complain, Emit, Send
from peerward_protocol.errors import PeerError
from peerward_protocol.messages import Chunk, Lack, Ping, Records, Summary, Want, decode
from peerward_protocol.participation import Participation
from peerward_protocol.pings import Pings
from peerward_protocol.sync import Sync
from peerward_protocol.values import SiteId, StudyId

PEER_BYTES_A_SECOND = 2_000_000
"""What a peer may send, and make this site answer, besides the chunks that were asked for."""
BURST_SECONDS = 20.0
MESSAGE_COST = 1000


class Reception:
    def __init__(
        self, sync: Sync, pings: Pings, parts: Mapping[StudyId, Participation], emit: Emit
    ) -> None:
        self._sync = sync
        self._pings = pings
        self._parts = parts
        self._emit = emit
        self._allowances: defaultdict[SiteId, Allowance] = defaultdict(
            lambda: Allowance(PEER_BYTES_A_SECOND, BURST_SECONDS)
        )

    def receive(self, peer: SiteId, data: bytes, now: float) -> bool:
        """False if what follows from the message can wait for the next tick."""
        allowance, cost, urgent = self._allowances[peer], MESSAGE_COST + len(data), False
        try:
            if allowance.wait(now):
                cost = 0
                raise PeerError("it sends more than any site needs to")
            match message := decode(data):
                case Ping():
                    self._pings.hear(peer, message)
                case Summary():
                    cost += self._sync.repair(peer, message)
                case Records():
                    urgent = self._sync.accept(peer, message.records, message.more)
                case Want():
                    urgent = self._serve(peer, message)
                case Lack() | Chunk():
                    part = self._shared_part(message.study, peer)
                    if part and part.transfer.receive(peer, message):
                        cost, urgent = 0, True
                case _:
                    raise PeerError("a site on the roster sent a message that is for joining")
        except PeerError as error:
            self._emit(Complain(peer, str(error)))
        allowance.spend(cost, now)
        return urgent

    def _serve(self, peer: SiteId, want: Want) -> bool:
        """True if the blob may have to be fetched on the peer's behalf."""
        if part := self._shared_part(want.study, peer):
            part.serve(peer, want)
            return want.blob not in part.transfer.held
        if want.study in self._parts and peer in self._parts[want.study].study.undecided:
            # Its approval is on the way here. Told no, it asks again sooner than if told nothing.
            self._emit(Send(peer, want.lack))
        return False

    def _shared_part(self, study: StudyId, peer: SiteId) -> Participation | None:
        return self._parts.get(study) if self._sync.ledger.works_with(peer, study) else None
