"""What the records of one round of secure aggregation add up to, in whatever order they came."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import cast

from peerward_protocol.records import Derivation, Record, Update
from peerward_protocol.secure.records import Dealing, Footing, Offer, Shares, Step, Survivors, Void
from peerward_protocol.secure.sharing import Origin, Points, is_dealt
from peerward_protocol.values import RecordId, SiteId

Partners = dict[SiteId, Record[Offer]]


@dataclass(frozen=True)
class Sum:
    """Updates whose pairwise masks cancel, but for those with the sites that dropped out."""

    round: int
    footing: Footing
    updates: tuple[Record[Update], ...]
    partners: Mapping[SiteId, Partners]
    """Of each of their authors."""
    secrets: Mapping[RecordId, tuple[Origin, Dealing]]
    """What unmasks it, with the origin of each: never both the key and the seed of one site."""

    @property
    def derivation(self) -> Derivation:
        return tuple(update.id for update in self.updates)


class Tally:
    def __init__(self, number: int, sites: Sequence[SiteId]) -> None:
        self.offers: Partners = {}
        """Of a site that signed several, the one with the lowest id."""
        self.sets: defaultdict[Derivation, set[SiteId]] = defaultdict(set)
        self.signers: set[SiteId] = set()
        """The sites that have signed any set."""
        self.released: defaultdict[SiteId, dict[RecordId, str]] = defaultdict(dict)
        self.releases: dict[SiteId, Shares] = {}
        """Each site's own word on the sum of which it released shares."""
        self.thresholds: defaultdict[int, set[SiteId]] = defaultdict(set)
        """The sites that made an offer with each."""
        self.voided: set[SiteId] = set()
        self.found_garbage: set[SiteId] = set()
        self._number = number
        self._sites = sites
        self._all_offers: dict[RecordId, Record[Offer]] = {}
        self._partners: dict[RecordId, Partners] = {}
        self._sums: dict[Derivation, Sum] = {}

    def add(self, record: Record[Step]) -> None:
        match body := record.body:
            case Offer():
                offer = self._all_offers[record.id] = cast(Record[Offer], record)
                known = self.offers.get(record.author, offer)
                self.offers[record.author] = min(known, offer, key=lambda each: each.id)
                self.thresholds[body.footing.threshold].add(record.author)
            case Survivors():
                self.sets[body.updates].add(record.author)
                self.signers.add(record.author)
            case Shares():
                self.releases.setdefault(record.author, body)
                self.released[record.author] = body.shares | self.released[record.author]
            case Void():
                self.voided.add(record.author)
                self.found_garbage |= {record.author} if body.garbage else set()

    def partners(self, update: Record[Update]) -> Partners | None:
        """None while an offer that it names is missing. Empty if they make no sense."""
        if update.id not in self._partners:
            assert update.body.masking
            named = update.body.masking.partners
            if not self._all_offers.keys() >= set(named):
                return None
            offers = {self._all_offers[each].author: self._all_offers[each] for each in named}
            footing, *others = {offer.body.footing for offer in offers.values()} or [None]
            sound = footing and not others and footing.base == update.body.base
            sound = sound and len(offers) == len(named) and update.author in offers
            self._partners[update.id] = offers if sound else {}
        return self._partners[update.id]

    def sum_of(
        self, derivation: Derivation, known: Mapping[RecordId, Record[Update]]
    ) -> Sum | None:
        """None if a record is missing, or if these are no set that may be unmasked."""
        if derivation in self._sums or not known.keys() >= set(derivation):
            return self._sums.get(derivation)
        updates = tuple(known[each] for each in sorted(derivation))
        partners = {
            update.author: offers
            for update in updates
            if update.body.round == self._number and (offers := self.partners(update))
        }
        own = {site: offers[site] for site, offers in partners.items()}
        if not own or len(own) != len(updates) or sorted(derivation) != list(derivation):
            return None
        footing = next(iter(own.values())).body.footing
        if (
            len(updates) < footing.threshold
            or sum(update.body.samples for update in updates) > footing.samples
            or not all(own.items() <= offers.items() for offers in partners.values())
        ):
            return None
        study, number = updates[0].body.study, self._number
        secrets = {
            u.id: (Origin(u.author, study, number, "seed"), u.body.masking.dealing)
            for u in updates
            if u.body.masking
        }
        for offers in partners.values():
            secrets |= {
                o.id: (Origin(o.author, study, number, "offer"), o.body.dealing)
                for o in offers.values()
                if o.author not in own
            }
        self._sums[derivation] = Sum(self._number, footing, updates, partners, secrets)
        return self._sums[derivation]

    def points(self, chosen: Sum) -> dict[RecordId, Points]:
        """For each secret of the sum, as many true shares as it takes, or as there are."""

        def true(secret: RecordId, dealing: Dealing) -> Points:
            given = (
                (place, share)
                for place, site in enumerate(self._sites)
                if (share := self.released.get(site, {}).get(secret))
                and is_dealt(dealing, place, share)
            )
            return list(islice(given, chosen.footing.threshold))

        return {secret: true(secret, dealing) for secret, (_, dealing) in chosen.secrets.items()}
