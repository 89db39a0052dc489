"""C-ECHO, C-FIND, C-GET, C-MOVE and C-STORE, on an association that is kept between requests."""

import socket
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from urllib.parse import urlsplit

from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import DataElement
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import UserIdentityNegotiation
from pynetdicom.presentation import build_context, build_role

from peerward_agent.imaging.formats.dicom_values import text
from peerward_agent.imaging.pacs import storage, wire
from peerward_agent.imaging.pacs.archive import Archive
from peerward_agent.imaging.pacs.link import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    MOST_MATCHES,
    Answer,
    Delivery,
    Failed,
    Level,
    Refused,
    Target,
    Unreachable,
)
from peerward_agent.imaging.pacs.receiver import VERIFICATION, Receiver

_FIND, _MOVE, _GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
_RESULTS = uid.SecondaryCaptureImageStorage, uid.ComprehensiveSRStorage
_PENDING = 0xFF00, 0xFF01
_CANCELLED, _UNKNOWN_DESTINATION, _NOT_AUTHORISED = 0xFE00, 0xA801, 0x124
_EXPLAINED = None, 0, _UNKNOWN_DESTINATION
_PASSWORD, _TOKEN = 2, 5
_ASK = "Ask its administrator to allow the AE title {} from this machine"

# Else each query and answer is formatted for a log that is turned off.
_config.LOG_HANDLER_LEVEL = "none"
_config.LOG_REQUEST_IDENTIFIERS = _config.LOG_RESPONSE_IDENTIFIERS = False


class DimseLink:
    def __init__(self, archive: Archive, receiver: Receiver) -> None:
        self._archive, self._receiver = archive, receiver
        self._association: Association | None = None
        self._sending = False
        self._deliveries: list[Delivery] = []

    def echo(self) -> None:
        with self._using(VERIFICATION, "C-ECHO") as association:
            self._check(association.send_c_echo(), "C-ECHO")

    def find(self, level: Level, match: Mapping[str, str], wanted: Sequence[str]) -> Answer:
        asked, matches = dict.fromkeys(wanted, "") | dict(match), []
        with self._using(_FIND, "C-FIND") as association:
            for status, found in association.send_c_find(_query(level, asked), _FIND):
                code = status.get("Status")
                if code in _PENDING:
                    if found is None:
                        raise Failed("an answer to C-FIND could not be read")
                    matches.append({keyword: text(found, keyword) for keyword in asked})
                    if len(matches) > MOST_MATCHES:
                        # The rest must not be taken for the answer to the next query.
                        wire.hang_up(association)
                        self._association = None
                        return Answer(matches, capped=True)
                elif code == _CANCELLED or (code and (matches or code >> 8 == 0xA7)):
                    # Each maker has its own status for "too many", and some then send nothing.
                    return Answer(matches, capped=True)
                else:
                    self._check(status, "C-FIND")
        return Answer(matches)

    def fetch(self, target: Target) -> dict[Target, bytes]:
        archive, delivery = self._archive, Delivery(target)
        query = _query(target.level, target.keys)
        with self._retrieving(delivery) as association:
            *_, (status, _) = (
                association.send_c_move(query, archive.ae_title, _MOVE)
                if archive.listen
                else association.send_c_get(query, _GET)
            )
            if delivery.fault:
                raise delivery.fault
            if status.get("Status") == _NOT_AUTHORISED:
                raise Failed(f"it does not allow {archive.retrieval} of this exam")
            stranger = self._receiver.turned_away
            if stranger and not delivery.files and status.get("Status") not in _EXPLAINED:
                raise Failed(
                    f"nothing came from its address. If {stranger}, which was turned away, is one"
                    f" of its machines, add the PACS again with --sender {stranger}"
                )
            self._check(status, archive.retrieval)
            sent, *unsent = (
                status.get(f"NumberOf{kind}Suboperations") or 0
                for kind in ("Completed", "Failed", "Remaining")
            )
            if sent and not delivery.files:
                raise Refused(
                    f'The PACS "{archive.name}" sent images, but not to this machine. Ask its'
                    f" administrator to point {archive.ae_title} at {archive.listen}."
                )
            if any(unsent) or sent > delivery.received:
                raise Failed(f"{archive.retrieval} gave only a part of the exam")
        return delivery.files

    def check_retrieval(self) -> None:
        with self._retrieving(Delivery(Target("0"))):
            pass

    def store(self, dataset: Dataset) -> None:
        with self._using(dataset.SOPClassUID, "C-STORE", sending=True) as association:
            self._check(association.send_c_store(dataset), "C-STORE", storing=True)

    def close(self) -> None:
        association, self._association = self._association, None
        if association:
            if wire.is_open(association):
                association.release()
            wire.hang_up(association)

    def interrupt(self) -> None:
        if association := self._association:
            wire.hang_up(association)

    @contextmanager
    def _retrieving(self, delivery: Delivery) -> Iterator[Association]:
        moving = bool(self._archive.listen)
        with (
            self._using(_MOVE if moving else _GET, self._archive.retrieval) as association,
            self._receiver.expecting(delivery) if moving else nullcontext(),
        ):
            self._deliveries = [delivery]
            try:
                yield association
            finally:
                self._deliveries = []

    @contextmanager
    def _using(self, service: str, name: str, *, sending: bool = False) -> Iterator[Association]:
        if self._association and (sending != self._sending or not wire.is_open(self._association)):
            self.close()
        association = self._association or self._associate(sending)
        self._association, self._sending = association, sending
        if not any(service == one.abstract_syntax for one in association.accepted_contexts):
            remedy = _ASK.format(self._archive.ae_title)
            other = ", or add it again with --listen HOST:PORT, for C-MOVE" * (service == _GET)
            raise Refused(f'The PACS "{self._archive.name}" refuses {name}. {remedy}{other}.')
        try:
            yield association
        except BaseException as error:
            wire.hang_up(association)
            self._association = None
            if isinstance(error, RuntimeError):
                raise Failed("the connection broke") from None
            raise

    def _associate(self, sending: bool) -> Association:
        archive, port = self._archive, urlsplit(self._archive.url).port or 0
        entity = AE(archive.ae_title)
        entity.connection_timeout, entity.acse_timeout = CONNECT_SECONDS, 2 * CONNECT_SECONDS
        entity.dimse_timeout = ANSWER_SECONDS
        contexts, extras = self._proposal(sending)
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, wire.make_prompt),
            (evt.EVT_C_STORE, lambda store: storage.deliver(store, self._deliveries)),
        ]
        try:
            association = entity.associate(
                *(archive.host, port, contexts, archive.called, wire.PDU_BYTES, extras),
                tls_args=(archive.tls(), archive.host) if archive.has_tls else None,
                evt_handlers=handlers,
            )
        except OSError:
            raise Unreachable(f"the name {archive.host} is not known") from None
        if association.is_established:
            return association
        answer = association.acceptor.primitive
        if answer is None:
            raise self._why_not_connected(port)
        # A wrong password is called a passing fault too, but by the layer that checks it.
        if answer.result == 2 and not (archive.secret and answer.result_source == 2):
            raise Unreachable("it is too busy to take another connection")
        reason = answer.reason_str.lower() if answer.result else "no service was accepted"
        secret = ", and check the user and password" * bool(archive.secret)
        raise Refused(
            f'The PACS "{archive.name}" refused the association ({reason}). Check that it is called'
            f" {archive.called}{secret}. {_ASK.format(archive.ae_title)}."
        )

    def _proposal(self, sending: bool) -> tuple[list[Any], list[Any]]:
        archive = self._archive
        plain: list[Any] = storage.PLAIN
        services = _RESULTS if sending else (VERIFICATION, _FIND, _MOVE if archive.listen else _GET)
        contexts = [build_context(service, plain) for service in services]
        extras: list[Any] = []
        if not sending and not archive.listen:
            # A context settles on one syntax, so each needs its own for files to come as they are.
            classes = storage.IMAGES + storage.OTHERS
            contexts += [build_context(name, plain) for name in classes]
            contexts += [build_context(n, s) for n in storage.IMAGES for s in storage.COMPRESSED]
            extras += [build_role(name, scp_role=True) for name in classes]
        if archive.secret:
            identity, secret = UserIdentityNegotiation(), archive.secret.get_secret_value().encode()
            identity.user_identity_type = _PASSWORD if archive.user else _TOKEN
            identity.primary_field = archive.user.encode() if archive.user else secret
            identity.secondary_field = secret if archive.user else b""
            extras.append(identity)
        return contexts, extras

    def _why_not_connected(self, port: int) -> Exception:
        """pynetdicom only logs the cause, so find it out again."""
        archive = self._archive
        try:
            with socket.create_connection((archive.host, port), CONNECT_SECONDS) as connection:
                if archive.has_tls:
                    archive.tls().wrap_socket(connection, server_hostname=archive.host).close()
        except ssl.SSLCertVerificationError as error:
            return Refused(
                f'The certificate of the PACS "{archive.name}" is not trusted'
                f" ({error.verify_message}). Give the hospital's authority with --ca FILE."
            )
        except OSError as error:
            return Unreachable((error.strerror or "no answer").lower())
        return Unreachable("it hung up. Check whether it wants TLS, or a certificate of ours")

    def _check(self, status: Dataset, name: str, *, storing: bool = False) -> None:
        """A status's comment may name the patient, so only its number is passed on."""
        archive, code = self._archive, status.get("Status")
        if code is None:
            raise Failed(f"the connection broke during {name}")
        if code == _UNKNOWN_DESTINATION:
            raise Refused(
                f'The PACS "{archive.name}" does not know where {archive.ae_title} is. Ask its'
                f" administrator to add that AE title at {archive.listen}."
            )
        if code == _NOT_AUTHORISED:
            remedy = _ASK.format(archive.ae_title)
            raise Refused(f'The PACS "{archive.name}" refuses {name}. {remedy}.')
        warned = code >> 12 == 0xB and (storing or status.get("NumberOfFailedSuboperations") == 0)
        if code and not warned:
            raise Failed(f"{name} ended with status {code:04X}")


def _query(level: Level, values: Mapping[str, str]) -> Dataset:
    query = Dataset()
    query.QueryRetrieveLevel = level
    if not all(map(str.isascii, values.values())):
        query.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in values.items():
        kind = dictionary_VR(keyword)
        query.add(DataElement(keyword, kind, value, validation_mode=config.IGNORE))
    return query
