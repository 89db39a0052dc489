"""The peers as they are reached, and how fast bytes move to and from each."""

from dataclasses import dataclass
from typing import Any, Literal

from peerward_agent.imaging.notes import some
from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.quantities import NONE, size
from peerward_gui.theme.tokens import Tone

MOVING = 5000
"""Bytes a second. Less than this is only the sites keeping in touch."""
COLUMNS = (
    Column("Site"),
    Column("Status", 96),
    Column("Reached"),
    Column("Sending", 80, True),
    Column("Receiving", 80, True),
)

Reach = Literal["online", "relayed", "offline"]
TONES: dict[Reach, Tone] = {"online": "good", "relayed": "accent", "offline": "neutral"}


@dataclass(frozen=True)
class Peer:
    said: dict[str, Any]
    """As in `status`."""
    sending: float
    receiving: float

    @property
    def name(self) -> str:
        return str(self.said["name"])

    @property
    def reach(self) -> Reach:
        return "online" if self.said["online"] else "relayed" if self.said["relays"] else "offline"

    @property
    def route(self) -> str:
        if self.reach == "online":
            return f"At {self.said['dialled']}" if self.said["dialled"] else "It dials this site"
        if self.reach == "relayed":
            return f"Through {some(self.said['relays'], 1)}"
        return "No answer" if self.said["addresses"] else "It has not dialled in"

    def facts(self) -> list[str]:
        said = self.said
        return [
            f"Key {said['id'][:12]}. Compare it by telephone to be sure who this is.",
            f"Listens at {', '.join(said['addresses'])}."
            if said["addresses"]
            else "Only dials out.",
            f"Sent {size(said['bytes_sent'])} and received {size(said['bytes_received'])} since"
            " this site started.",
            *([f"Something from it was dropped: {said['complaint']}."] * bool(said["complaint"])),
        ]


class Network:
    def __init__(self) -> None:
        self.peers: dict[str, Peer] = {}
        self._at = 0.0

    def take(self, peers: list[dict[str, Any]], now: float) -> None:
        before, seconds = self.peers, now - self._at
        if [peer.said for peer in before.values()] == peers and seconds < 0.5:
            return

        def rate(peer: dict[str, Any], count: str) -> float:
            """A daemon that starts again counts from zero."""
            known = before.get(peer["id"]) if 0 < seconds < 10 else None
            return max(0.0, (peer[count] - known.said[count]) / seconds) if known else 0.0

        self._at = now
        self.peers = {
            p["id"]: Peer(p, rate(p, "bytes_sent"), rate(p, "bytes_received")) for p in peers
        }

    def rows(self) -> Rows:
        return {
            key: [
                Cell(peer.name, strong=True),
                Cell(peer.reach.capitalize(), TONES[peer.reach]),
                Cell(peer.route, muted=True),
                *map(_speed, (peer.sending, peer.receiving)),
            ]
            for key, peer in self.peers.items()
        }


def _speed(rate: float) -> Cell:
    return Cell(f"{size(rate)}/s") if rate >= MOVING else Cell(NONE, muted=True)
