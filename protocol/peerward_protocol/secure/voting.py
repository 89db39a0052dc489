"""Whether a round's sum is unmasked or the round is void: never both.

With n sites and a threshold t over two thirds of n:

- A site signs one set of survivors, and a set needs t signatures, so a round has one sum at most.
- A site releases its shares of that sum, or votes the round void. Either outcome needs t sites.
- The next round starts from the same base only after t such votes. That leaves n - t shares at
  most, far too few, so a retry cannot be compared with what it replaces.
- A site that voted void may release after all once over n - t others have, since the vote can
  then no longer pass. So with every site present, one outcome always comes about.
"""

from peerward_protocol.identity import CurveKeys
from peerward_protocol.records import Publish
from peerward_protocol.secure.gathering import SecureGathering
from peerward_protocol.secure.records import Footing, Shares, Survivors, Void
from peerward_protocol.secure.retry import retry_of
from peerward_protocol.secure.sharing import unseal
from peerward_protocol.secure.supply import SecureSupply
from peerward_protocol.secure.tally import Sum
from peerward_protocol.study import Study
from peerward_protocol.supply import derivation_of
from peerward_protocol.values import SiteId


class Voting:
    def __init__(
        self,
        me: SiteId,
        keys: CurveKeys,
        study: Study,
        supply: SecureSupply,
        gathering: SecureGathering,
        publish: Publish,
    ) -> None:
        self._me = me
        self._keys = keys
        self._study = study
        self._supply = supply
        self._gathering = gathering
        self._publish = publish

    def advance(self, number: int, footing: Footing, due: bool, able: set[SiteId]) -> set[SiteId]:
        """Sign what follows for this site, and give the sites that are waited for.

        `due` is whether its own update is to come, and `able` who could train in a new round.
        """
        study, tally, live = self._study, self._study.tally(number), self._gathering.live()
        absent, needed = study.trainers - live, study.needed_in(number)
        if chosen := study.certified(number):
            self._supply.has_sum(chosen)
            if self._is_garbage(chosen):
                if self._me not in tally.found_garbage:
                    self._sign(Void(study=study.id, round=number, garbage=True))
                return study.trainers - tally.voided
        if len(live | tally.released.keys()) < needed:
            return absent
        if not tally.released and len(live - tally.voided) < needed:
            return self._void(number)
        if chosen:
            outvoted = len(study.holders) - len(tally.released) < needed
            if self._me not in tally.released and (outvoted or self._me not in tally.voided):
                self._release(chosen)
            return study.trainers - tally.released.keys() - tally.voided
        free = live - tally.signers - tally.voided
        backing = max(map(len, tally.sets.values()), default=0)
        if not tally.released and backing + len(free) < needed:
            return self._void(number)
        if self._me in study.trainers - free:
            return free or absent
        return self._choose(number, footing, due, able)  # one that does not train only fetches

    def _choose(self, number: int, footing: Footing, due: bool, able: set[SiteId]) -> set[SiteId]:
        study, tally = self._study, self._study.tally(number)
        retry = retry_of(study, self._me, number, footing.base)
        willing, fewest = study.trainers - study.abstained[number], study.needed
        if retry.bound and len(able - retry.bound) < study.needed:
            willing, fewest = willing & retry.sites, len(retry.sites)
        turnout = self._gathering.survivors(number, footing, due, willing, fewest)
        # Any set will do so long as all sign the same, so a site follows those who have signed.
        for updates in sorted(tally.sets, key=lambda each: (-len(tally.sets[each]), each)):
            chosen = tally.sum_of(updates, study.updates)
            if chosen and chosen.footing == footing and retry.allows(self._me, chosen):
                if self._supply.has_sum(chosen):
                    self._sign(Survivors(study=study.id, round=number, updates=updates))
                    return set()
                holders = tally.sets[updates] & self._gathering.live()
                if holders and not any(map(self._supply.despairs_of, chosen.updates)):
                    return {u.author for u in chosen.updates} - turnout.present
        if turnout.expected and len(turnout.updates) + len(turnout.expected) >= fewest:
            return set(turnout.expected)
        chosen = tally.sum_of(derivation_of(turnout.updates), study.updates)
        if chosen and len(chosen.updates) >= fewest and retry.allows(self._me, chosen):
            self._sign(Survivors(study=study.id, round=number, updates=chosen.derivation))
            return set()
        # A void round is spent for good, so not on sites that are only away or in trouble.
        if len(able & willing) >= fewest or len(willing) < fewest:
            return self._void(number)
        return willing - able

    def _is_garbage(self, chosen: Sum) -> bool:
        """It was unmasked in vain, or so many shares are false that it never can be."""
        study, tally = self._study, self._study.tally(chosen.round)
        if chosen.derivation in self._supply.garbage:
            return True
        if len(tally.released) < chosen.footing.threshold or self._supply.mixing is not None:
            return False
        fewest = min(map(len, tally.points(chosen).values()))
        return fewest + len(study.trainers - tally.released.keys()) < chosen.footing.threshold

    def _release(self, chosen: Sum) -> None:
        study, shares = self._study, {}
        later = study.tallied(study.last_round, chosen.round + 1)
        if any(self._me in study.tallies[number].signers for number in later):
            return  # restored to a round that it has left, and its later vote rests on that
        place = study.plan.sites.index(self._me)
        for secret, (origin, dealing) in chosen.secrets.items():
            key = study.approved[origin.dealer].key
            if key and (share := unseal(self._keys, place, key, origin, dealing)):
                shares[secret] = share
        base, sites = chosen.footing.base, tuple(sorted(chosen.partners))
        self._sign(
            Shares(study=study.id, round=chosen.round, base=base, sites=sites, shares=shares)
        )

    def _void(self, number: int) -> set[SiteId]:
        tally = self._study.tally(number)
        if self._me not in tally.voided and self._me not in tally.released:
            self._sign(Void(study=self._study.id, round=number))
        return self._study.trainers - tally.voided

    def _sign(self, body: Survivors | Shares | Void) -> None:
        if self._me in self._study.trainers:
            self._publish(body, 0)
