"""One round of masking with no network: the real records, shares and masks."""

import random

import numpy as np

from peerward_protocol import codecs, effects
from peerward_protocol.identity import Identity
from peerward_protocol.plan import Blob, Plan
from peerward_protocol.privacy_settings import smallest_sum
from peerward_protocol.records import Update, sign
from peerward_protocol.secure import masking, sharing
from peerward_protocol.secure.records import Footing, Shares
from peerward_protocol.secure.tally import Tally
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest

STUDY = "5" * 64


class MaskedRound:
    def __init__(self, layout, samples, base=None, seed=0, **tables):
        self.draw = random.Random(seed)
        self.sites = [Identity(self.draw.randbytes(32)) for _ in samples]
        self.samples, self.blobs, self.updates = samples, {}, {}
        self.base = np.zeros(layout.size, np.float32) if base is None else base
        privacy = {"secure_aggregation": True} | tables.pop("privacy", {})
        self.plan = Plan(
            settings=StudySettings(name="s", classes=("x", "y"), privacy=privacy, **tables),
            sites=tuple(site.site for site in self.sites),
            layout=layout,
            first_model=self.keep(self.base.tobytes()).id,
            fixed=self.keep(b"fixed"),
            nonce="0" * 64,
        )
        self.footing = Footing(
            base=self.plan.first_model, threshold=smallest_sum(len(samples)), samples=sum(samples)
        )
        self.keys = {site.site: sharing.sealing_keys(site, STUDY) for site in self.sites}
        self.holders = [keys.public for keys in self.keys.values()]
        self.tally = Tally(1, self.plan.sites)
        for site in self.sites:
            offer = sharing.make_offer(site, STUDY, 1, self.footing, self.holders, self.nonce())
            self.tally.add(sign(site, offer))

    def nonce(self):
        return self.draw.randbytes(32).hex()

    def keep(self, data):
        self.blobs[digest(data)] = data
        return Blob(id=digest(data), size=len(data))

    def mask(self, place, delta):
        order = effects.Mask(
            STUDY, 1, "0" * 64, self.samples[place], self.tally.offers, self.holders
        )
        data, fresh = codecs.encode_dense(delta), (self.draw.randbytes(16), self.nonce())
        return masking.mask(self.sites[place], self.plan, order, data, *fresh)

    def send(self, place, delta, tamper=lambda words: words):
        """Gives the masked words."""
        how, pieces = self.mask(place, delta)
        words = tamper(np.frombuffer(b"".join(pieces), masking.WORD).copy())
        update = Update(
            study=STUDY,
            round=1,
            base=self.footing.base,
            derivation=(),
            delta=self.keep(words.tobytes()),
            samples=self.samples[place],
            loss=None,
            seconds=0,
            masking=how,
        )
        record = sign(self.sites[place], update)
        self.updates[record.id] = record
        return words

    def release(self):
        """Of all that were sent."""
        chosen = self.tally.sum_of(tuple(sorted(self.updates)), self.updates)
        for place, site in enumerate(self.sites[: self.footing.threshold]):
            shares = {
                secret: sharing.unseal(
                    self.keys[site.site], place, self.keys[by.dealer].public, by, dealing
                )
                for secret, (by, dealing) in chosen.secrets.items()
            }
            summed = {"base": self.footing.base, "sites": tuple(chosen.partners)}
            self.tally.add(sign(site, Shares(study=STUDY, round=1, shares=shares, **summed)))
        return effects.Unmask(STUDY, chosen, self.tally.points(chosen))

    def unmask(self):
        return masking.unmask(self.plan, self.release(), self.blobs.__getitem__)
