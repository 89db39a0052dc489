"""A PACS that says no, and a receiver that does."""

import json
import logging
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.pacs import dimse, wire
from peerward_agent.imaging.pacs.archive import Archive, add_archive
from peerward_agent.imaging.pacs.link import Delivery, Target
from peerward_agent.imaging.pacs.lookup import Question, look_up
from peerward_agent.imaging.pacs.receiver import Receiver
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.jobs.pacs_trial import try_pacs
from peerward_agent.progress import silent
from peerward_protocol.errors import PeerwardError
from tests.agent.imaging.encodings import with_pixels
from tests.agent.imaging.exports import picture, write
from tests.agent.pacs.exams import TELLTALE, arrays, exam, radiograph, reasons, table, take
from tests.agent.pacs.orthanc import WAYS, Orthanc, free_ports
from tests.sites import eventually

pytestmark = pytest.mark.usefixtures("loopback", "warm_decoders")
PASSWORD = "correct-horse"
FIND, GET = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.3"
DX = uid.DigitalXRayImageStorageForPresentation


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Three certificates for 127.0.0.1, each its own authority, and with its key."""
    folder = tmp_path_factory.mktemp("certificates")
    for name in "pacs", "site", "stranger":
        words = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -days 2"
        words += f" -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        subprocess.run(words.split(), cwd=folder, check=True, capture_output=True)
        both = (folder / f"{name}.key").read_text() + (folder / f"{name}.crt").read_text()
        (folder / f"{name}.pem").write_text(both)
    return folder


@pytest.fixture(scope="module")
def guarded(loopback, pem, tmp_path_factory):
    """With TLS and a password. stunnel adds HTTPS, as Debian's Orthanc crashes with its own."""
    pacs = Orthanc(
        tmp_path_factory.mktemp("orthanc"),
        AuthenticationEnabled=True,
        RegisteredUsers={"reader": PASSWORD},
        DicomTlsEnabled=True,
        DicomTlsCertificate=str(pem / "pacs.crt"),
        DicomTlsPrivateKey=str(pem / "pacs.key"),
        DicomTlsTrustedCertificates=str(pem / "site.crt"),
    )
    us = {"AET": "PEERWARD", "Host": "127.0.0.1", "Port": pacs.receiver, "UseDicomTls": True}
    pacs.settings["DicomModalities"] = {"peerward": us}
    pacs.http.auth = "reader", PASSWORD
    [port] = free_ports(1)
    front = f"accept = 127.0.0.1:{port}\nconnect = 127.0.0.1:{pacs.web}\ncert = {pem / 'pacs.pem'}"
    config = write(pem / "stunnel.conf", f"foreground = quiet\nsyslog = no\n[web]\n{front}\n")
    addresses = {way: pacs.address(way).replace("dicom:", "dicoms:") for way in WAYS}
    pacs.with_tls = addresses | {"web": f"https://127.0.0.1:{port}/dicom-web"}
    with subprocess.Popen(["stunnel4", config]) as stunnel, ExitStack() as stack:
        stack.callback(stunnel.kill)
        stack.enter_context(pacs).load([with_pixels(picture(1, (700, 900)), **exam(1))])
        eventually(lambda: psutil.Process(stunnel.pid).net_connections())
        yield pacs


@pytest.fixture(scope="module")
def pacs(loopback, tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as running:
        running.load([radiograph(1)])
        yield running


def secure(pacs, pem, home, way, **changes):
    given = {"url": pacs.with_tls[way], "ca": pem / "pacs.crt"}
    if way == "web":
        given |= {"user": "reader", "secret": PASSWORD}
    else:
        given |= {"certificate": pem / "site.crt", "key": pem / "site.key"}
    return pacs.known_to(home, way, **given | changes)


def fault(file):
    last = try_pacs(file, silent, "A1")[-1]
    assert not last.ok
    return last.detail


@pytest.mark.parametrize("way", WAYS)
def test_tls_works_and_only_with_the_right_authority(guarded, pem, tmp_path, way):
    labels = table(tmp_path / "t.csv", ["A1"])
    assert len(take(labels, tmp_path, pacs=secure(guarded, pem, tmp_path, way))[1]) == 1
    for authority in pem / "stranger.crt", None:
        assert "not trusted" in fault(secure(guarded, pem, tmp_path, way, ca=authority))
    url = guarded.with_tls[way].replace("127.0.0.1", "localhost")
    assert "not trusted" in fault(secure(guarded, pem, tmp_path, way, url=url))


def test_a_missing_certificate_or_missing_tls_is_explained(guarded, pem, tmp_path):
    assert "certificate of ours" in fault(
        secure(guarded, pem, tmp_path, "get", certificate=None, key=None)
    )
    assert "wants TLS" in fault(guarded.known_to(tmp_path, "get"))


def test_a_wrong_password_stops_the_command_and_no_password_is_ever_shown(
    guarded, pem, tmp_path, peerward
):
    home, labels, shown = ("--home", tmp_path / "home"), table(tmp_path / "t.csv", ["A1"]), ""
    for password, status in ("wrong-horse", 1), (PASSWORD, 0):
        add = ["pacs", "add", "main", guarded.with_tls["web"], "--user", "reader", "--replace"]
        add += ["--ca", pem / "pacs.crt", "--json", *home]
        added = peerward(*add, typed=password)
        assert json.loads(added.out)["has_secret"]
        done = peerward("data", "check", labels, "--pacs", "main", "--json", *home, status=status)
        assert ("Check the user and the password" in done.err) == bool(status)
        shown += added.out + added.err + done.out + done.err
    for words in ("list",), ("list", "--json"), ("test", "--accession", "A1"):
        shown += peerward("pacs", *words, *home).out
    assert "1 file came by DICOMweb" in shown
    assert "horse" not in shown
    assert TELLTALE not in shown
    holding = [f for f in home[1].rglob("*") if f.is_file() and b"correct-h" in f.read_bytes()]
    assert [(file.name, file.stat().st_mode & 0o777) for file in holding] == [("main.json", 0o600)]
    peerward("pacs", "remove", "main", *home)
    assert not holding[0].exists()


def test_a_refused_association_says_what_to_ask_for(pacs, tmp_path):
    file = pacs.known_to(tmp_path, "get", url=pacs.address("get").replace("ARCHIVE", "WRONG"))
    with pytest.raises(PeerwardError, match=r"refused the association \(called ae.*PEERWARD"):
        take(table(tmp_path / "t.csv", ["A1"]), tmp_path, pacs=file)
    assert "whether NOBODY is allowed" in fault(pacs.known_to(tmp_path, "get", ae_title="NOBODY"))


def test_wrong_addresses_are_explained(pacs, tmp_path):
    [port] = free_ports(1)
    for url in f"dicom://A@127.0.0.1:{port}", f"http://127.0.0.1:{port}/dicom-web":
        assert "cannot be reached" in fault(pacs.known_to(tmp_path, "get", url=url))
    assert "DICOMweb address" in fault(pacs.known_to(tmp_path, "web", url=f"{pacs.base}/wrong"))
    assert f"127.0.0.1:{port}" in fault(pacs.known_to(tmp_path, "move", listen=f"127.0.0.1:{port}"))
    with socket.create_server(("127.0.0.1", pacs.receiver)):
        assert "one command at a time" in fault(pacs.known_to(tmp_path, "move"))


def test_c_move_comes_only_from_the_pacs_and_its_other_machines(pacs, tmp_path, peerward):
    """Asked at 127.0.0.2, Orthanc delivers from 127.0.0.1."""
    url = pacs.address("move").replace("127.0.0.1", "127.0.0.2")
    add = "pacs", "add", "main", url, "--listen", f"127.0.0.1:{pacs.receiver}", "--replace"
    home, trial = ("--home", tmp_path), ("pacs", "test", "--accession", "A1")
    peerward(*add, *home)
    assert "--sender 127.0.0.1" in peerward(*trial, *home, status=1).err
    peerward(*add, "--sender", "127.0.0.3", "--sender", "127.0.0.1", *home)
    assert "1 file came by C-MOVE" in peerward(*trial, *home).out
    peerward(*add, "--sender", "a..b", *home)
    assert "the name a..b is not known" in peerward(*trial, *home, status=1).err


def store(port, image, called="PEERWARD", source="127.0.0.1"):
    """The status, or nothing if there was no association."""
    sender = AE("ARCHIVE")
    sender.add_requested_context(DX, uid.ExplicitVRLittleEndian)
    association = sender.associate("127.0.0.1", port, ae_title=called, bind_address=(source, 0))
    if not association.is_established:
        return None
    status = association.send_c_store(image).Status
    association.release()
    return status


def test_the_receiver_takes_only_what_it_asked_for():
    [port] = free_ports(1)
    receiver = Receiver(Archive(name="a", url="dicom://A@127.0.0.1:1", listen=f"127.0.0.1:{port}"))
    delivery, asked = Delivery(Target("1.2.3.1", "1.2.3.1.1")), radiograph(1)
    try:
        with receiver.expecting(delivery):
            assert store(port, radiograph(2)) == 0x124
            assert store(port, radiograph(1, SeriesInstanceUID="1.2.3.1.10")) == 0x124
            assert store(port, asked, called="OTHER") is None
            assert store(port, asked, source="127.0.0.2") is None
            assert not delivery.files
            assert store(port, asked) == 0
        assert store(port, radiograph(1)) == 0x124, "the request is over"
    finally:
        receiver.close()
    assert [image.instance for image in delivery.files] == [asked.SOPInstanceUID]
    assert store(port, asked) is None


@contextmanager
def careless_pacs(home, images, password=None, one_at_a_time=False, **options):
    """One that ignores what a query asks for, and knows no lists of UIDs."""

    def find(event):
        for image in images:
            match = event.identifier
            match.update({e.keyword: image.get(e.keyword, "") for e in match if e.keyword in image})
            match.ModalitiesInStudy, match.NumberOfStudyRelatedInstances = "DX", 1
            yield 0xFF00, match

    def get(event):
        asked = event.identifier.StudyInstanceUID
        found = [one for one in images if one.StudyInstanceUID == asked]
        found += images[:1] if asked == "1.2.3.2" else []
        yield len(found)
        yield from ((0xFF00, one) for one in found)

    def credentials(event):
        return event.user_id_type, event.primary_field, event.secondary_field or b""

    entity = AE("ARCHIVE")
    entity.maximum_associations = 1 if one_at_a_time else 10
    for service in FIND, GET:
        entity.add_supported_context(service)
    entity.add_supported_context(DX, uid.ExplicitVRLittleEndian, scp_role=True, scu_role=True)
    handlers = [(evt.EVT_C_FIND, find), (evt.EVT_C_GET, get)]
    if password:
        handlers.append((evt.EVT_USER_ID, lambda e: (credentials(e) == password, None)))
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        url = f"dicom://ARCHIVE@127.0.0.1:{server.server_address[1]}"
        yield add_archive(home, Archive.checked(name="a", url=url, **options), replace=True)
    finally:
        server.shutdown()


def test_a_careless_pacs_never_gives_a_row_another_patients_image(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    images, ids = [radiograph(n) for n in range(1, 17)], [f"A{n}" for n in range(1, 18)]
    with careless_pacs(tmp_path, images, one_at_a_time=True) as file:
        findings, cases = take(table(tmp_path / "t.csv", ids), tmp_path, pacs=file)
    assert [(case.image[1:], case.patient[7:]) for case in cases] == [
        (str(n),) * 2 for n in (1, *range(3, 17))
    ]
    assert reasons(findings).keys() == {"A2", "A17"}
    assert TELLTALE not in caplog.text


def test_a_connection_that_is_refused_gives_way_to_the_one_that_works(tmp_path):
    def hold(link):
        link.find("STUDY", {}, [])
        held.set()
        assert refused.wait(60)

    def ask(link):
        tries.append(link)
        try:
            return link.find("STUDY", {}, ["AccessionNumber"])
        finally:
            refused.set()
            holder.join()

    held, refused, tries = threading.Event(), threading.Event(), []
    with (
        careless_pacs(tmp_path, [radiograph(1)], one_at_a_time=True, patience=5) as file,
        Session(file, silent) as session,
    ):
        session.ask(lambda link: link.find("STUDY", {}, []))
        (holder := threading.Thread(target=session.ask, args=[hold])).start()
        assert held.wait(60)
        assert session.ask(ask).matches == [{"AccessionNumber": "A1"}]
    assert len(tries) == len(set(tries)) == 2


def test_an_endless_answer_is_broken_off_and_not_taken_for_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(dimse, "MOST_MATCHES", 3)
    with (
        careless_pacs(tmp_path, [radiograph(n) for n in range(1, 9)]) as file,
        Session(file, silent) as session,
    ):
        for _ in range(2):
            answer = session.ask(lambda link: link.find("STUDY", {}, ["AccessionNumber"]))
            assert answer == ([{"AccessionNumber": f"A{n}"} for n in (1, 2, 3, 4)], True)
        with pytest.raises(Unreadable, match="broke off"):
            look_up(session, Question("accession", "A8", ""))


@pytest.mark.parametrize(
    ("status", "counts", "message"),
    [
        (0, {"Completed": 2}, "only a part"),
        (0, {"Completed": 1, "Failed": 1}, "only a part"),
        (0, {"Completed": 1, "Remaining": 1}, "only a part"),
        (0x124, {}, "does not allow"),
    ],
)
def test_a_retrieval_is_judged_by_its_counts_too(
    pacs, tmp_path, monkeypatch, status, counts, message
):
    def get(*arguments, real=Association.send_c_get):
        *_, (last, _) = real(*arguments)
        last.update({f"NumberOf{kind}Suboperations": count for kind, count in counts.items()})
        last.Status = status
        yield last, None

    monkeypatch.setattr(Association, "send_c_get", get)
    findings, _ = take(
        table(tmp_path / "t.csv", ["A1"]), tmp_path, pacs=pacs.known_to(tmp_path, "get")
    )
    assert message in reasons(findings)["A1"]


def test_an_answer_that_cannot_be_read_is_asked_for_again(pacs, tmp_path, monkeypatch):
    def find(*arguments, real=Association.send_c_find):
        for status, found in real(*arguments):
            yield status, found
            if garbled:
                yield garbled.pop(), None

    garbled = [Dataset.from_json({"00000900": {"vr": "US", "Value": [0xFF00]}})]
    monkeypatch.setattr(Association, "send_c_find", find)
    with Session(pacs.known_to(tmp_path, "get", connections=1), silent) as session:
        for _ in range(2):
            answer = session.ask(lambda link: link.find("STUDY", {"AccessionNumber": "A1"}, []))
            assert answer == ([{"AccessionNumber": "A1"}], False)


def test_a_connection_cut_in_mid_image_costs_only_a_second_try(pacs, tmp_path, monkeypatch):
    pacs.load([with_pixels(picture(2, (700, 900)), **exam(2))])
    labels, real, pieces = table(tmp_path / "t.csv", ["A2"]), wire._Wire._receive, []
    _, expected = take(labels, tmp_path / "web", pacs=pacs.known_to(tmp_path / "web", "web"))

    def receive(self, count):
        pieces.extend([count] * (count > 100_000))
        if len(pieces) == 2 and count > 100_000:
            self._socket.shutdown(socket.SHUT_RDWR)
            return bytearray(count // 2)
        return real(self, count)

    monkeypatch.setattr(wire._Wire, "_receive", receive)
    _, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "get"))
    assert len(pieces) > 5
    assert arrays(cases) == arrays(expected)


@pytest.mark.parametrize(
    ("user", "right"),
    [("reader", (2, b"reader", PASSWORD.encode())), (None, (5, PASSWORD.encode(), b""))],
)
def test_a_password_or_a_token_also_works_over_dimse(tmp_path, user, right):
    labels, images = table(tmp_path / "t.csv", ["A1"]), [radiograph(1)]
    with (
        careless_pacs(tmp_path, images, right, user=user, secret="wrong") as file,
        pytest.raises(PeerwardError, match="user and password"),
    ):
        take(labels, tmp_path, pacs=file)
    with careless_pacs(tmp_path, images, right, user=user, secret=PASSWORD) as file:
        assert len(take(labels, tmp_path, pacs=file)[1]) == 1
