"""DICOMweb: QIDO, WADO and STOW."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from email.message import Message
from io import BytesIO
from typing import Any

import requests
from dicomweb_client.web import DICOMwebClient
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from requests.adapters import HTTPAdapter

from peerward_agent.imaging.formats import dicom
from peerward_agent.imaging.formats.dicom_values import text
from peerward_agent.imaging.formats.original import explained
from peerward_agent.imaging.names import printable
from peerward_agent.imaging.pacs.archive import Archive
from peerward_agent.imaging.pacs.link import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    MOST_MATCHES,
    SERIES,
    STUDY,
    UID_OF,
    Answer,
    Delivery,
    Failed,
    Level,
    Match,
    Refused,
    Target,
    Unreachable,
    check_exam_bytes,
)

_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'
_BUSY = 429, 502, 503
"""Not 504, which one large exam may get every time."""
_SECONDS = CONNECT_SECONDS, ANSWER_SECONDS


class WebLink:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._url = archive, archive.url.rstrip("/")
        self._interrupted = False
        self._http = http = requests.Session()
        # A web proxy from the environment would see every accession number.
        http.trust_env = False
        if archive.has_tls:
            http.mount("https://", _OwnTls(archive))
        secret = archive.secret.get_secret_value() if archive.secret else ""
        if archive.user:
            http.auth = archive.user.encode(), secret.encode()  # type: ignore[assignment]
        elif secret:
            http.headers["Authorization"] = f"Bearer {secret}"
        # Patients' ids go to the address that was given, and never to one that it points to.
        http.max_redirects = 0
        http.headers["Accept-Encoding"] = "identity"
        self._client = DICOMwebClient(self._url, http, permissive_uid=True, timeout=_SECONDS)
        self._client.set_http_retry_params(retry=False)

    def echo(self) -> None:
        with self._explained("QIDO"):
            self._client.search_for_studies(limit=1, search_filters={"StudyDate": "19000101"})

    def find(self, level: Level, match: Mapping[str, str], wanted: Sequence[str]) -> Answer:
        keywords, found = [UID_OF[level], *wanted, *match], dict[str, Match]()
        offset = 0
        with self._explained("QIDO"):
            while page := self._search(level, dict(match), wanted, offset):
                before, offset = len(found), offset + len(page)
                for item in page:
                    values = {keyword: _value(item, keyword) for keyword in keywords}
                    found[values[UID_OF[level]]] = values
                if len(found) > MOST_MATCHES:
                    return Answer(list(found.values()), capped=True)
                # One that takes no notice of an offset sends its first page again.
                if len(found) in (1, before):
                    break
        return Answer(list(found.values()))

    def fetch(self, target: Target) -> dict[Target, bytes]:
        steps = zip(("studies", "series", "instances"), filter(None, target), strict=False)
        url = "/".join([self._url, *(part for step in steps for part in step)])
        delivery, body = Delivery(target), bytearray()
        with (
            self._explained("WADO"),
            self._http.get(
                url, headers={"Accept": _AS_STORED}, stream=True, timeout=_SECONDS
            ) as got,
        ):
            if got.status_code in (204, 404, 410):
                return {}
            if got.status_code == 403:
                raise Failed("it does not allow WADO of this exam")
            got.raise_for_status()
            for piece in got.iter_content(1 << 20):
                body += piece
                check_exam_bytes(len(body))
                if self._interrupted:
                    raise Failed("interrupted")
            if got.status_code == 206:
                raise Failed("WADO gave only a part of the exam")
        for data in _parts(got.headers.get("Content-Type", ""), body):
            with explained():
                header = dicom.parse(BytesIO(data), pixels=False)
            image = Target(*(text(header, keyword) for keyword in UID_OF.values()))
            if not delivery.wants(image):
                raise Failed("WADO gave an image that was not asked for")
            delivery.take(image, data)
        if delivery.fault:
            raise delivery.fault
        return delivery.files

    def check_retrieval(self) -> None:
        """Nothing is agreed beforehand."""

    def store(self, dataset: Dataset) -> None:
        with self._explained("STOW"):
            answer = self._client.store_instances([dataset])
        if answer.get("FailedSOPSequence"):
            raise Failed("STOW did not store it")

    def close(self) -> None:
        self._http.close()

    def interrupt(self) -> None:
        self._interrupted = True

    def _search(self, level: Level, match: Match, wanted: Sequence[str], offset: int) -> list[Any]:
        asked: dict[str, Any] = {
            "search_filters": match,
            "fields": wanted,
            "offset": offset or None,
        }
        if level == "STUDY":
            return self._client.search_for_studies(**asked)
        study = match.pop(STUDY, None)
        if level == "SERIES":
            return self._client.search_for_series(study, **asked)
        series = match.pop(SERIES, None) if study else None
        return self._client.search_for_instances(study, series, **asked)

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        """The library's own messages hold the address, with the patient's ids in it."""
        pacs = f'PACS "{self._archive.name}"'
        try:
            yield
        except requests.HTTPError as error:
            code = error.response.status_code if error.response is not None else 0
            if code in (401, 403):
                raise Refused(
                    f"The {pacs} refused {name} (HTTP {code}). Check the user and the password or"
                    " token, and give them again with `peerward pacs add --replace`."
                ) from None
            fault = Unreachable if code in _BUSY or (code, name) == (504, "QIDO") else Failed
            raise fault(f"{name} ended with HTTP {code}") from None
        except requests.TooManyRedirects:
            raise Refused(
                f"The {pacs} points to another address, such as a page to sign in on. Give its"
                " DICOMweb address itself."
            ) from None
        except requests.exceptions.SSLError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Refused(
                    f"The certificate of the {pacs} is not trusted, or is for another name. Give"
                    " the hospital's authority with --ca FILE."
                ) from None
            raise Unreachable("TLS failed. Check whether it wants a certificate of ours") from None
        except requests.ReadTimeout:
            # An exam may be on tape, but a query that is never answered means that it hangs.
            raise (Unreachable if name == "QIDO" else Failed)(f"{name} got no answer") from None
        except requests.ConnectionError as error:
            if hasattr(error.args[0], "reason"):
                raise Unreachable("no connection could be made") from None
            raise Failed(f"the connection broke during {name}") from None
        except (OSError, ValueError, TypeError, AttributeError, KeyError):
            raise Failed(f"the answer to {name} was cut short, or is not DICOMweb") from None


class _OwnTls(HTTPAdapter):
    """The same authorities as for DIMSE: the system's, which know the hospital's, or --ca."""

    def __init__(self, archive: Archive) -> None:
        self._context = archive.tls()
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, ssl_context=self._context, **options)

    def cert_verify(self, *arguments: Any) -> None:
        """It would add the public authorities. The context verifies by itself."""


def _value(item: Mapping[str, Any], keyword: str) -> str:
    values = item.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or ()
    return printable("\\".join(str(value).strip("\0 ") for value in values if value is not None))


def _parts(content_type: str, body: bytearray) -> Iterator[bytes]:
    """dicomweb-client gives only parsed datasets, and takes a cut-off answer for a whole one."""
    header = Message()
    header["Content-Type"] = content_type
    mark = f"--{header.get_boundary()}".encode()
    at = body.find(mark)
    while at < 0 or not body.startswith(b"--", at + len(mark)):
        start = body.find(b"\r\n\r\n", at)
        end = body.find(b"\r\n" + mark, start)
        if min(at, start, end) < 0:
            raise Failed("the answer to WADO was cut short, or is not DICOMweb")
        yield bytes(memoryview(body)[start + 4 : end])
        at = end + 2
