"""The plan's limits on which cases count. A case that cannot be shown to meet one is left out."""

import math
from collections import defaultdict
from collections.abc import Sequence

from peerward_agent.imaging.header import FRONTAL
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.selection.candidates import Candidate
from peerward_protocol.data_settings import DataSettings


def select(candidates: Sequence[Candidate], data: DataSettings, notes: Notes) -> list[Candidate]:
    kept = []
    for candidate in candidates:
        if breach := _breach(candidate, data):
            notes.skip(candidate.name, *breach)
        else:
            kept.append(candidate)
    return _index_exams(kept, data.index_exam, notes) if data.index_exam else kept


def _breach(candidate: Candidate, data: DataSettings) -> tuple[Cause, str] | None:
    if data.views and not candidate.prepared.is_ct:
        view = candidate.view
        if view not in data.views and not (view in FRONTAL and "frontal" in data.views):
            wanted = " or ".join(data.views)
            return Cause.VIEW, f"the view is {view or 'not known'}, and the plan takes {wanted}"
    if data.min_age is not None or data.max_age is not None:
        if candidate.age is None:
            return Cause.AGE, "the age is not known, and the plan limits it"
        oldest = math.inf if data.max_age is None else data.max_age
        if not (data.min_age or 0) <= int(candidate.age) <= oldest:
            return Cause.AGE, "the age is outside the plan's limits"
    if data.first_date or data.last_date:
        day = candidate.date[:8]
        if not day:
            return Cause.DATE, "the date is not known, and the plan limits it"
        first, last = (limit and f"{limit:%Y%m%d}" for limit in (data.first_date, data.last_date))
        if not (first or day) <= day <= (last or day):
            return Cause.DATE, "the date is outside the plan's limits"
    return None


def _index_exams(candidates: Sequence[Candidate], which: str, notes: Notes) -> list[Candidate]:
    def exam(candidate: Candidate) -> str:
        return candidate.exam or candidate.date or candidate.prepared.content

    dates: dict[str, dict[str, str]] = defaultdict(dict)
    for candidate in candidates:
        exams = dates[candidate.patient]
        exams[exam(candidate)] = exams.get(exam(candidate)) or candidate.date
    choose = min if which == "first" else max
    index = {
        patient: choose((date, name) for name, date in exams.items())[1]
        for patient, exams in dates.items()
        if len(exams) == 1 or all(exams.values())
    }
    kept = []
    for candidate in candidates:
        if candidate.patient not in index:
            reason = f"an exam of this patient has no date, so the {which} one is not known"
            notes.skip(candidate.name, Cause.NOT_INDEX_EXAM, reason)
        elif index[candidate.patient] != exam(candidate):
            notes.skip(candidate.name, Cause.NOT_INDEX_EXAM, f"not the patient's {which} exam")
        else:
            kept.append(candidate)
    return kept
