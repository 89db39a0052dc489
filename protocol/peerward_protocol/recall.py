"""The home may be an old backup, so a site first gets what its peers say that it signed."""

from peerward_protocol.ledger import work
from peerward_protocol.study import Study
from peerward_protocol.sync import Sync

RECALL_FOR = 10.0
UNHEARD = "It goes on once another of its sites has confirmed what this one has signed."


def is_guarded(study: Study) -> bool:
    """Whether signing a round twice would cost privacy, and not just that round."""
    return study.masked or study.plan.settings.privacy.private


class Recall:
    def __init__(self, sync: Sync) -> None:
        self._sync = sync
        self._known = {s.id for s in sync.ledger.studies.values() if sync.ledger.me in s.members}
        self._over: set[str] = set()

    def __contains__(self, study: Study) -> bool:
        return study.id in self._over

    def is_over(self, study: Study, seconds_up: float) -> bool:
        """In a guarded study no time-out stands in for a peer's word.

        That goes for one that is new since the start too: the backup may be older than the
        approval, which has then come back from a peer.
        """
        if study.id not in self._over:
            sync, scope, overdue = self._sync, work(study.id), seconds_up > RECALL_FOR
            excused = not is_guarded(study) and (overdue or study.id not in self._known)
            if excused or (sync.confirmed(scope) and (overdue or sync.caught_up(scope))):
                self._over.add(study.id)
        return study.id in self._over
