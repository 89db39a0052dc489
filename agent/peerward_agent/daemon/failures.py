"""What the daemon says when a round's work fails."""

import logging
from collections.abc import Callable
from typing import Literal

from peerward_agent.files import describe
from peerward_agent.store.blobs import SpoiltError
from peerward_protocol import events
from peerward_protocol.values import StudyId

log = logging.getLogger("peerward")

Work = Literal["Training", "Mixing", "Masking", "Unmasking"]
"""The shareable log keeps these words because they stand in this file."""


def explain(
    work: Work, study: StudyId, error: Exception, feed: Callable[[events.Event], None]
) -> str | None:
    """The reason to show. A damaged blob has none, since the site fetches it again by itself."""
    reason = describe(error) or "No memory."
    log.warning("%s failed, and will be tried again: %s", work, reason)
    if isinstance(error, SpoiltError):
        feed(events.BlobSpoilt(study, error.blob))
        return None
    return reason
