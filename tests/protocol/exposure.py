"""What could be worked out from all the records ever sent. It shares no logic with the sites."""

from collections import defaultdict

from peerward_protocol.records import read_stored


class Exposure:
    def __init__(self):
        self.offers, self.updates, self.named = {}, {}, set()
        self.holders = defaultdict(set)
        """Of each secret, the sites whose shares are out."""
        self._seen = set()

    def watch(self, message):
        for raw in set(getattr(message, "records", ())) - self._seen:
            self._seen.add(raw)
            record = read_stored(raw)
            match record.body.kind:
                case "offer":
                    self.offers[record.id] = record
                case "update":
                    self.updates[record.id] = record
                case "survivors":
                    self.named.update(record.body.updates)
                case "shares":
                    for secret in record.body.shares:
                        self.holders[secret].add(record.author)

    def sums(self, threshold):
        """Each smallest set of updates whose masks can all be taken off.

        A curious site has one more share of every secret than was sent: its own.
        """
        known = {secret for secret, out in self.holders.items() if len(out) + 1 >= threshold}
        bare = defaultdict(list)  # by their own offer, the updates whose own mask can come off
        for update in map(self.updates.get, known & self.updates.keys()):
            partners = map(self.offers.get, update.body.masking.partners)
            own = next(offer.id for offer in partners if offer and offer.author == update.author)
            assert own not in known, "both kinds of one site's shares are out"
            bare[own].append(update)
        assert all(len(each) == 1 for each in bare.values()), "two sums of one base"
        found = set()
        for start in bare:
            needed, done = {start}, set()
            while needed - done and needed <= bare.keys():
                done.add(offer := min(needed - done))
                needed |= set(bare[offer][0].body.masking.partners) - known
            if needed == done:
                found.add(frozenset(bare[offer][0] for offer in done))
        return found

    def check(self, threshold):
        """Two sums cannot differ by one site's update if no base has two sums at all."""
        sums = self.sums(threshold)
        assert all(len(each) >= threshold for each in sums), "a sum of too few"
        bases = [next(iter(each)).body.base for each in sums]
        assert len(set(bases)) == len(bases), "two sums of one base"
        return len(sums)
