"""Who is let in: this site, and whoever a site on the roster has vouched for."""

from collections import defaultdict

from peerward_protocol.errors import InputError, PeerError
from peerward_protocol.plan import MAX_SITES
from peerward_protocol.records import Admission, Card
from peerward_protocol.values import CurveKey, SiteId


class Roster:
    def __init__(self, me: SiteId) -> None:
        self.me = me
        self.sites = {me}
        self.removed: set[SiteId] = set()
        """Keys that this site refuses, whoever vouches for them."""
        self.cards: dict[SiteId, Card] = {}
        self.admitted_by: dict[CurveKey, SiteId] = {}
        """The site that this one admitted with each invitation."""
        self._by_curve: dict[CurveKey, SiteId] = {}
        self._by_name: defaultdict[str, set[SiteId]] = defaultdict(set)

    @property
    def peers(self) -> list[SiteId]:
        return sorted(self.cards.keys() - self.removed - {self.me})

    @property
    def full(self) -> bool:
        return len(self.sites) >= MAX_SITES

    def admit(self, author: SiteId, admission: Admission) -> None:
        if self.full and admission.site not in self.sites:
            raise PeerError(f"it admitted a site to a roster that has {MAX_SITES} already")
        self.sites.add(admission.site)
        if author == self.me:
            self.admitted_by.setdefault(admission.invitation, admission.site)

    def update(self, author: SiteId, card: Card) -> None:
        if self._by_curve.get(card.curve, author) != author:
            raise PeerError("it claims another site's link key")
        known = self.cards.get(author)
        if known is None or _precedence(card) > _precedence(known):
            self._by_name[(known or card).name.casefold()].discard(author)
            self._by_name[card.name.casefold()].add(author)
            self.cards[author] = card
        self._by_curve[card.curve] = author

    def site_of(self, curve: CurveKey) -> SiteId | None:
        site = self._by_curve.get(curve)
        return None if site in self.removed else site

    def named(self, name: str) -> set[SiteId]:
        return self._by_name.get(name.casefold(), set()) - self.removed

    def label(self, site: SiteId) -> str:
        """The site's name, with the start of its key where the name alone would mislead."""
        if site not in self.cards:
            return site[:8]
        name = self.cards[site].name
        return name if self.named(name) == {site} else f"{name}#{site[:8]}"

    def find(self, label: str) -> SiteId:
        labels = {self.label(site).casefold(): site for site in (self.me, *self.peers)}
        try:
            return labels[label.strip().casefold()]
        except KeyError:
            known = ", ".join(sorted(map(self.label, labels.values())))
            raise InputError(f'No site is called "{label}". The roster has: {known}.') from None


def _precedence(card: Card) -> tuple[int, str]:
    """A home restored from a backup may use a serial twice; all sites must still pick one."""
    return card.serial, card.model_dump_json()
