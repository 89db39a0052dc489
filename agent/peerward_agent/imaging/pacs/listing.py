"""All of a PACS's exams in a range of dates, although it gives only so many to one query."""

from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

from peerward_agent.imaging.pacs.link import STUDY, Answer, Match, is_uid
from peerward_agent.imaging.pacs.lookup import ACCESSION, EXAM_SIZE, MODALITIES, PATIENT
from peerward_agent.imaging.pacs.session import Session
from peerward_protocol.errors import PeerwardError

DATE, TIME, DESCRIPTION = "StudyDate", "StudyTime", "StudyDescription"
_WANTED = STUDY, ACCESSION, PATIENT, EXAM_SIZE, DATE, TIME, DESCRIPTION
_DAYS_A_QUERY = 32
_LIKELY_CAP = 20
"""A longest answer that cannot be split may be just complete. From this length, we say so."""
_LAST_SECOND = 24 * 3600 - 1


class Span(NamedTuple):
    """Some days, or some seconds of one day. Both ends count."""

    first: date
    last: date
    start: int = 0
    end: int = _LAST_SECOND

    @property
    def keys(self) -> Match:
        keys = {DATE: "-".join(day.isoformat().replace("-", "") for day in self[:2])}
        if (self.start, self.end) != (0, _LAST_SECOND):
            keys[TIME] = f"{_clock(self.start)}-{_clock(self.end)}.999999"
        return keys

    def halves(self) -> list["Span"]:
        if self.first < self.last:
            day = self.first + timedelta((self.last - self.first).days // 2)
            return [self._replace(last=day), self._replace(first=day + timedelta(1))]
        middle = (self.start + self.end) // 2
        halves = [self._replace(end=middle), self._replace(start=middle + 1)]
        return halves if self.start < self.end else []


class Listing(NamedTuple):
    exams: list[Match]
    incomplete: list[date]
    """The days on which the PACS's cap may have hidden exams."""


def list_exams(session: Session, first: date, last: date, modalities: Sequence[str]) -> Listing:
    def ask(queries: Sequence[Match]) -> Iterator[tuple[int, Answer]]:
        def find(at: int) -> Answer:
            return session.ask(lambda link: link.find("STUDY", queries[at], _WANTED))

        for batch in session.map("Listing exams", find, range(len(queries))):
            for at, answer in batch:
                if not isinstance(answer, Answer):
                    raise PeerwardError(f"The exams cannot be listed: {answer}.")
                yield at, answer

    return list_by(ask, first, last, modalities)


def list_by(
    ask: Callable[[Sequence[Match]], Iterator[tuple[int, Answer]]],
    first: date,
    last: date,
    modalities: Sequence[str],
) -> Listing:
    """Many archives cap an answer without saying so. But an answer that is shorter than some
    other cannot have been capped, so spans are halved until all answers are."""
    starts = range(0, (last - first).days + 1, _DAYS_A_QUERY)
    ends = (min(start + _DAYS_A_QUERY - 1, (last - first).days) for start in starts)
    spans = [
        Span(first + timedelta(a), first + timedelta(b)) for a, b in zip(starts, ends, strict=True)
    ]
    waiting = [(modality, span) for modality in modalities for span in spans]
    answers: dict[tuple[str, Span], tuple[set[str], bool]] = {}
    exams: dict[str, Match] = {}
    halved: dict[tuple[str, Span], list[Span]] = {}
    twins: set[tuple[str, Span]] = set()
    while waiting:
        for at, answer in ask([span.keys | {MODALITIES: kind} for kind, span in waiting]):
            answers[waiting[at]] = {match[STUDY] for match in answer.matches}, answer.capped
            exams |= {match[STUDY]: match for match in answer.matches if is_uid(match[STUDY])}
        if (set(), True) in answers.values():
            second = Span(first, first, 1, 1).keys | {MODALITIES: modalities[0]}
            if any(answer.capped and not answer.matches for _, answer in ask([second])):
                raise PeerwardError(
                    "The PACS refuses to list exams, even those of one second. Try again later, or"
                    " ask its administrator to allow queries by date."
                )
        # Equal halves come from an archive that cannot tell them apart, however small they get.
        for (kind, _), halves in halved.items():
            if halves and answers[kind, halves[0]][0] == answers[kind, halves[1]][0] != set():
                twins |= {(kind, half) for half in halves}
        longest = max(2, *(len(uids) for uids, _ in answers.values()))
        waiting = []
        for (kind, span), (uids, capped) in answers.items():
            if (capped or len(uids) == longest) and (kind, span) not in halved:
                halved[kind, span] = [] if (kind, span) in twins else span.halves()
                waiting += [(kind, half) for half in halved[kind, span]]

    def below(kind: str, span: Span) -> set[str]:
        return answers[kind, span][0].union(*(below(kind, h) for h in halved.get((kind, span), ())))

    has_cap = any(len(below(*key)) > len(answers[key][0]) for key in halved)
    incomplete = {
        span.first + timedelta(day)
        for (kind, span), halves in halved.items()
        for uids, capped in [answers[kind, span]]
        for timeless in [any(not exams.get(uid, {}).get(TIME) for uid in uids)]
        if (capped or (len(uids) == longest and (has_cap or longest >= _LIKELY_CAP)))
        and (not halves or (span.first == span.last and timeless))
        for day in range((span.last - span.first).days + 1)
    }
    days = Span(first, last).keys[DATE].split("-")
    inside = [e for e in exams.values() if days[0] <= e[DATE].replace(".", "") <= days[1]]
    return Listing(sorted(inside, key=lambda e: (e[DATE], e[TIME], e[STUDY])), sorted(incomplete))


def _clock(second: int) -> str:
    return f"{second // 3600:02}{second // 60 % 60:02}{second % 60:02}"
