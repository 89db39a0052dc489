"""A site's own part in a sum: its offer, then its delta masked. Both are made outside."""

from peerward_protocol.effects import Emit, MakeOffer, Mask
from peerward_protocol.events import Masked, Offered, Trained
from peerward_protocol.secure.records import Footing, Offer
from peerward_protocol.secure.tally import Partners
from peerward_protocol.study import Study


class Contribution:
    """For one round and one footing. What comes back for any other is dropped."""

    def __init__(self, study: Study, number: int, footing: Footing, emit: Emit) -> None:
        self.number = number
        self.footing = footing
        self.trained: Trained | None = None
        self._study = study
        self._emit = emit
        self._offering = False
        self._offer: Offer | None = None
        self._masking: Mask | None = None
        self._masked: Masked | None = None

    def offer(self) -> Offer | None:
        if not self._offering:
            self._offering, study = True, self._study
            self._emit(MakeOffer(study.id, self.number, self.footing, study.sealing_keys))
        return self._offer

    def masked(self, partners: Partners, samples: int) -> Masked | None:
        if self._masking is None and self.trained and self.trained.delta:
            study, delta = self._study, self.trained.delta.id
            self._masking = Mask(
                study.id, self.number, delta, samples, partners, study.sealing_keys
            )
            self._emit(self._masking)
        return self._masked

    @property
    def begun_masking(self) -> bool:
        return self._masking is not None

    def take(self, event: Offered | Masked) -> None:
        if isinstance(event, Masked):
            self._masked = event if event.order is self._masking else self._masked
        elif (event.offer.round, event.offer.footing) == (self.number, self.footing):
            self._offer = event.offer

    def drop_delta(self) -> None:
        self.trained = self._masking = self._masked = None
