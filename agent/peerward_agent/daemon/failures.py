"""What the daemon says when a round's work fails."""

import logging
from collections.abc import Callable

from peerward_agent.files import describe
from peerward_agent.store.blobs import SpoiltError
from peerward_protocol import events
from peerward_protocol.values import StudyId

log = logging.getLogger("peerward")


def explain(
    job: str, study: StudyId, error: Exception, feed: Callable[[events.Event], None]
) -> str | None:
    """The reason to show. A damaged blob has none, since the site fetches it again by itself."""
    reason = describe(error) or "No memory."
    log.warning("%s failed, and will be tried again: %s", job, reason)
    if isinstance(error, SpoiltError):
        feed(events.BlobSpoilt(study, error.blob))
        return None
    return reason
