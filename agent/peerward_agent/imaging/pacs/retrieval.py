"""From a table's rows to cached pixels. What the cache has already is not asked for again."""

import hashlib
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from peerward_agent.imaging.decoding.cache import PixelCache
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import FileRef, Unreadable
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.matching.finder import Found
from peerward_agent.imaging.names import plain
from peerward_agent.imaging.pacs import exam
from peerward_agent.imaging.pacs.link import Match
from peerward_agent.imaging.pacs.lookup import (
    Question,
    Wanted,
    look_up,
    question_of,
    wanted_by_each,
)
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.tables.rows import Row

_DICOM_READER = "peerward_agent.imaging.formats.dicom"
_SECONDS_TO_BELIEVE = 7 * 24 * 3600


def find_in_pacs(pacs: Path, rows: Sequence[Row], reader: Reader) -> list[Found]:
    """Afterwards `reader` knows the headers and pixels of these files, as it would a folder's."""
    questions = [question_of(row) for row in rows]
    with Session(pacs, reader.progress, urgent=len(rows) == 1) as session:
        session.exams = len(rows)
        answers = _answers(session, {q: None for q in questions if isinstance(q, Question)}, reader)
        wanted = wanted_by_each(rows, [q if isinstance(q, str) else answers[q] for q in questions])
        files = retrieve(session, (one for w in wanted if isinstance(w, list) for one in w), reader)
    return [w if isinstance(w, str) else _joined([files[one] for one in w], reader) for w in wanted]


def retrieve(
    session: Session, wanted: Iterable[Wanted], reader: Reader
) -> dict[Wanted, list[FileRef] | Unreadable]:
    def work(group: list[Wanted]) -> list[exam.Read | Unreadable]:
        files = exam.fetch_group(session, group)
        return reader.decoders.call(partial(exam.read, reader.rendering), files)

    reader.repeatable = False
    keys = {one: _key(session, one.target, one.size, one.patient) for one in wanted}
    found: dict[Wanted, list[FileRef] | Unreadable] = {}
    cache = PixelCache(reader.cache, reader.rendering)
    with closing(cache.index):
        cache.repair()
        in_hours = session.in_hours
        with cache.index.transaction(writing=False):
            for one, key in keys.items():
                # As with lookups, "nothing" is believed only while the PACS may not be asked.
                if (record := cache.index.get(key)) and (record["headers"] or not in_hours):
                    found[one] = _learn(session.file, record, cache, reader)
        groups = exam.in_groups(session, [one for one in keys if one not in found])
        spare = min(len(reader.decoders), 2 * session.archive.connections)
        for done in session.map("Retrieving exams", work, groups, spare, len):
            batch = [
                (one, results[at] if isinstance(results, list) else results)
                for group, results in done
                for at, one in enumerate(group)
            ]
            found |= {one: result for one, result in batch if isinstance(result, Unreadable)}
            read = {one: result for one, result in batch if isinstance(result, exam.Read)}
            decoded = (pair for each in read.values() for pair in each.originals.values())
            cache.add((pair[0].content, *pair) for pair in decoded if isinstance(pair, tuple))
            with cache.index.transaction(writing=True):
                cache.index.put(
                    (keys[one], {"headers": {}, "reason": result.reason})
                    for one, result in batch
                    if isinstance(result, Unreadable) and result.lasting
                )
                for one, each in read.items():
                    record = _record(each)
                    found[one] = _learn(session.file, record, cache, reader)
                    results = *each.headers.values(), *each.originals.values()
                    if all(r.lasting for r in results if isinstance(r, Unreadable)):
                        cache.index.put([(keys[one], record)])
    return found


def _answers(
    session: Session, questions: Iterable[Question], reader: Reader
) -> dict[Question, list[Match] | str]:
    """An answer is believed for a week, and "nothing" not at all, unless the PACS may not be
    asked at this hour: a check by night must leave an approval by day nothing to wait for."""
    reader.repeatable = False
    keys = {question: _key(session, question) for question in questions}
    answers: dict[Question, list[Match] | str] = {}
    with closing(PixelCache(reader.cache, reader.rendering).index) as index:
        in_hours, now = session.in_hours, time.time()
        with index.transaction(writing=False):
            for question, key in keys.items():
                if saved := index.get(key):
                    when, matches = saved
                    if not in_hours or (matches and 0 <= now - when < _SECONDS_TO_BELIEVE):
                        answers[question] = matches
        new = [question for question in keys if question not in answers]
        if len(new) > len(answers):
            reader.decoders.warm_up(_DICOM_READER, session.archive.connections)
        for batch in session.map("Looking up exams", partial(look_up, session), new):
            with index.transaction(writing=True):
                index.put((keys[q], (now, found)) for q, found in batch if isinstance(found, list))
            answers |= {q: found if isinstance(found, list) else found.reason for q, found in batch}
    return answers


def _record(read: exam.Read) -> dict[str, Any]:
    """As JSON, where a plain string is the reason for a failure."""
    headers = {f.member: h if isinstance(h, Header) else h.reason for f, h in read.headers.items()}
    originals = [
        ([file.member for file in files], [r[0].content] if isinstance(r, tuple) else r.reason)
        for files, r in read.originals.items()
    ]
    return {"headers": headers, "originals": originals}


def _learn(
    pacs: Path, record: dict[str, Any], cache: PixelCache, reader: Reader
) -> list[FileRef] | Unreadable:
    if "reason" in record:
        return Unreadable(record["reason"])
    files = {member: exam.file_in(pacs, member) for member in record["headers"]}
    for member, said in record["headers"].items():
        header = Unreadable(said) if isinstance(said, str) else Header(*said)
        reader.known_headers[files[member]] = header
    for members, said in record["originals"]:
        prepared = Unreadable(said) if isinstance(said, str) else cache.get(said[0])
        assert prepared is not None
        reader.known_pixels[tuple(files[member] for member in members)] = prepared
    return _of_one_patient(list(files.values()), reader)


def _of_one_patient(files: list[FileRef], reader: Reader) -> list[FileRef] | Unreadable:
    """A scanner may give two patients one UID, and a PACS need not say whose an exam is."""
    headers = (reader.known_headers[file] for file in files)
    if len({plain(one.patient) for one in headers if isinstance(one, Header)} - {""}) > 1:
        return Unreadable("its images are of several patients")
    return files


def _joined(exams: Sequence[list[FileRef] | Unreadable], reader: Reader) -> Found:
    files: list[FileRef] = []
    for found in exams:
        if isinstance(found, Unreadable):
            return found.reason
        files += found
    if isinstance(mixed := _of_one_patient(files, reader), Unreadable):
        return mixed.reason
    return files or "the exam has no radiograph or CT image"


def _key(session: Session, *what: object) -> str:
    return "pacs " + hashlib.sha256(ascii((session.archive.url, *what)).encode()).hexdigest()[:40]
