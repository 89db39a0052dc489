"""The same faults under secure aggregation, and what must never be exposed by them."""

from peerward_protocol import messages
from peerward_protocol.privacy_settings import smallest_sum
from tests.protocol.exposure import Exposure
from tests.protocol.schedules import Schedule


class SecureSchedule(Schedule):
    secure = True

    def __init__(self, seed, sites=None):
        self.exposure = Exposure()
        super().__init__(seed, sites)
        self.fine |= {"void"} if "abstained" in self.fine else set()
        self.threshold = smallest_sum(sum(bool(node.samples) for node in self.nodes))

    def run(self):
        try:
            return super().run()
        finally:
            self.faults["sums"] += self.exposure.check(self.threshold)
            voids = max(self.staying, key=lambda node: len(node.disk.records))
            if voids.site:
                self.faults["void rounds"] += sum(map(voids.study.is_void, voids.study.tallies))

    def restore(self, node):
        """A site that has forgotten its votes is as good as a liar, and four sites stand one."""
        return self.restored <= {node} and super().restore(node)

    def vanish(self, node):
        """Where others abstain, a sum may need this site, and is then rightly waited for."""
        return "abstained" not in self.fine and super().vanish(node)

    def loses_a_result(self, node, spared):
        """Nor the last copy of any round's model, or of a delta in a set that was signed."""
        named = filter(None, map(self.exposure.updates.get, self.exposure.named))
        needed = {update.body.delta.id for update in named}
        needed |= {each.disk.position.base for each in self.nodes if each.disk.position}
        elsewhere = [each.disk.blobs for each in self.staying if each is not node]
        return bool((needed & node.disk.blobs.keys()).difference(spared, *elsewhere))

    def check_message(self, sender, receiver, message):
        super().check_message(sender, receiver, message)
        self.exposure.watch(message)
        if isinstance(message, messages.Chunk | messages.Want):
            assert message.blob not in self.net.unmasked, "an unmasked delta is known"
