"""Finding what a peer lacks of a scope: its summary, and the records that answer it."""

from collections.abc import Iterator

from peerward_protocol.ledger import Ledger
from peerward_protocol.messages import Records, Summary
from peerward_protocol.records import MAX_RECORD

RECENT = 64
"""Buckets. The older ones seldom differ, so a summary lists them only once they are known to."""
ANSWER_BYTES = 2 << 20


def summarise(ledger: Ledger, scope: str, whole: bool) -> Summary:
    buckets = ledger.buckets[scope]
    since = 0 if whole else max(0, max(buckets, default=0) - RECENT)
    numbers, older = _split(ledger, scope, since)
    listed = tuple((number, buckets[number].digest) for number in numbers)
    return Summary(scope=scope, buckets=listed, since=since, older=older)


def answer(ledger: Ledger, summary: Summary) -> Iterator[Records]:
    """The buckets that differ, up to a limit."""
    theirs, buckets = dict(summary.buckets), ledger.buckets[summary.scope]
    numbers, older = _split(ledger, summary.scope, summary.since)
    batch: list[bytes] = []
    size, sent, more = 0, 0, older != summary.older
    for number in numbers:
        if theirs.get(number) == buckets[number].digest:
            continue
        if sent > ANSWER_BYTES:
            more = True
            break
        for raw in buckets[number].records:
            if batch and size + len(raw) > MAX_RECORD:
                yield Records(records=tuple(batch))
                batch, size = [], 0
            batch.append(raw)
            size, sent = size + len(raw), sent + len(raw)
    if batch or more:
        yield Records(records=tuple(batch), more=summary.scope if more else None)


def _split(ledger: Ledger, scope: str, since: int) -> tuple[list[int], int]:
    """The buckets to go through one by one, and the digest of all the others.

    Bucket 0 comes first and then the newest, or a site that is far behind would start on rounds
    whose blobs are gone.
    """
    buckets, older = ledger.buckets[scope], ledger.digests[scope]
    numbers = [0] * (0 in buckets)
    numbers += sorted(filter(max(1, since).__le__, buckets), reverse=True)
    for number in numbers:
        older ^= buckets[number].digest
    return numbers, older
