"""DICOMweb behind a gateway that wants a token, redirects, forbids or hangs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from peerward_agent.imaging.pacs import web
from peerward_agent.imaging.pacs.archive import Archive, add_archive
from peerward_protocol.errors import PeerwardError
from tests.agent.imaging.encodings import as_bytes
from tests.agent.pacs.exams import radiograph, reasons, table, take

pytestmark = pytest.mark.usefixtures("warm_decoders")
TOKEN = "correct.horse"
EXAMS = {1: "A1", 2: "A2", 3: "a2"}
HANG = object()


class Gateway(BaseHTTPRequestHandler):
    """Its archive ignores letter case, and all its exams are one patient's."""

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        server.seen.append(url.path)
        status = server.statuses.get(url.path, 200)
        if status is HANG:
            server.over.wait()
            return
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            status = 401
        if url.path == "/studies":
            [asked] = parse_qs(url.query).get("AccessionNumber", [""])
            found = [n for n, accession in EXAMS.items() if accession.upper() == asked.upper()]
            kind, body = "application/dicom+json", json.dumps([*map(match, found)]).encode()
        else:
            image = as_bytes(radiograph(int(url.path[-1]), PatientID="P"))
            kind, body = "multipart/related; boundary=b0b", b"--b0b\r\n\r\n%b\r\n--b0b--" % image
        self.send_response(status)
        for header in {"Content-Type": kind, "Location": "/elsewhere1"}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def match(number):
    values = {"0020000D": f"1.2.3.{number}", "00080050": EXAMS[number], "00080061": "DX"}
    return {tag: {"Value": [value]} for tag, value in values.items()}


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.seen, server.statuses, server.over = [], {}, threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.over.set()
        server.shutdown()


def check(gateway, home):
    file = add_archive(home, Archive.checked(name="a", url=gateway.url, secret=TOKEN))
    return take(table(home / "t.csv", ["A1", "A2"]), home, pacs=file)


def test_a_token_is_sent_and_never_shown_and_a_wrong_one_is_tried_once(gateway, tmp_path, peerward):
    home, labels, shown = ("--home", tmp_path), table(tmp_path / "t.csv", ["A1", "A2"]), []
    for token, status in ("wrong.horse", 1), (TOKEN, 0):
        add = "pacs", "add", "main", gateway.url, "--token", "--replace", "--json"
        shown += peerward(*add, *home, typed=f"{token}\r\n")
        shown += peerward("data", "check", labels, "--pacs", "main", "--json", *home, status=status)
        if status:
            assert "HTTP 401" in shown[-1]
            assert len(gateway.seen) == 1
    assert json.loads(shown[-2])["images"] == 2
    assert "horse" not in "".join([*shown, *peerward("pacs", "list", "--json", *home)])


def test_an_accession_number_in_other_letters_is_another_exam(gateway, tmp_path):
    assert [case.image for case in check(gateway, tmp_path)[1]] == ["A1", "A2"]
    assert "/studies/1.2.3.3" not in gateway.seen


@pytest.mark.parametrize("path", ["/studies", "/studies/1.2.3.1"])
def test_a_redirect_is_not_followed(gateway, tmp_path, path):
    gateway.statuses[path] = 307
    with pytest.raises(PeerwardError, match="points to another address"):
        check(gateway, tmp_path)
    assert "/elsewhere1" not in gateway.seen


@pytest.mark.parametrize(("status", "message"), [(403, "does not allow"), (504, "HTTP 504")])
def test_one_exam_that_is_forbidden_or_too_slow_costs_no_other(gateway, tmp_path, status, message):
    gateway.statuses["/studies/1.2.3.1"] = status
    findings, cases = check(gateway, tmp_path)
    assert [case.image for case in cases] == ["A2"]
    assert message in reasons(findings)["A1"]


def test_a_pacs_that_hangs_stops_the_command(gateway, tmp_path, monkeypatch):
    monkeypatch.setattr(web, "_SECONDS", (15, 0.05))
    gateway.statuses["/studies"] = HANG
    with pytest.raises(PeerwardError, match="cannot be reached: QIDO got no answer"):
        check(gateway, tmp_path)
