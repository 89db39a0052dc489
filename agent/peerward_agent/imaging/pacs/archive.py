"""How to reach one PACS. Each has a file of its own, which only its owner can read."""

import ipaddress
import json
import re
from datetime import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, ValidationError

from peerward_agent.imaging.disk import write_whole
from peerward_agent.imaging.names import printable
from peerward_agent.places import pacs_folder, private_folder
from peerward_protocol.addresses import split_address
from peerward_protocol.errors import InputError
from peerward_protocol.values import Value

if TYPE_CHECKING:
    import ssl

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_AE_TITLE = re.compile(r"(?! )[ -\[\]-~]{1,16}")
_HOURS = re.compile(r"([01]?\d|2[0-3])(?::([0-5]\d))?-([01]?\d|2[0-4])(?::([0-5]\d))?")
_FORMS = "dicom://AE_TITLE@HOST:PORT (dicoms:// with TLS), or a DICOMweb address, https://HOST/PATH"


class Archive(Value):
    name: str
    url: str
    ae_title: str = "PEERWARD"
    """Ours."""
    listen: str | None = None
    """Where images arrive by C-MOVE. Without it, they come by C-GET."""
    senders: tuple[str, ...] = ()
    """The PACS's other machines, which may also deliver them."""
    user: str | None = None
    secret: SecretStr | None = None
    """The user's password, or with no user a bearer token."""
    unencrypted: bool = False
    """Whether the secret may cross the network without TLS."""
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None
    connections: Annotated[int, Field(ge=1, le=16)] = 2
    rate: Annotated[float, Field(gt=0)] | None = None
    """Requests a minute."""
    hours: str | None = None
    patience: Annotated[float, Field(ge=0)] = 600
    """Seconds to go on trying, once the PACS has stopped answering."""

    @classmethod
    def checked(cls, **given: Any) -> Self:
        """No message quotes the address, into which someone may have typed a password."""
        try:
            archive = cls(**given)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
            raise InputError("\n".join(faults)) from None
        if not _NAME.fullmatch(archive.name):
            raise InputError("A PACS's name takes up to 40 letters, digits, - and _.")
        archive._check_address()
        archive._check_security()
        archive.open_at(time())
        return archive

    @property
    def is_web(self) -> bool:
        return urlsplit(self.url).scheme.startswith("http")

    @property
    def has_tls(self) -> bool:
        return urlsplit(self.url).scheme.endswith("s")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def called(self) -> str:
        """The PACS's own AE title."""
        return unquote(urlsplit(self.url).username or "")

    @property
    def retrieval(self) -> str:
        return "DICOMweb" if self.is_web else "C-MOVE" if self.listen else "C-GET"

    def shown(self) -> dict[str, Any]:
        said = self.model_dump(mode="json", exclude={"secret"})
        return said | {"retrieval": self.retrieval, "has_secret": self.secret is not None}

    def open_at(self, now: time) -> bool:
        if self.hours is None:
            return True
        if match := _HOURS.fullmatch(self.hours):
            hour, minute, last_hour, last_minute = (int(part or 0) for part in match.groups())
            start, day = 60 * hour + minute, 24 * 60
            if length := (60 * last_hour + last_minute - start) % day:
                return (60 * now.hour + now.minute - start) % day < length
        raise InputError("--hours takes two different times of day, such as 19:00-06:30.")

    def tls(self, *, serving: bool = False) -> "ssl.SSLContext":
        import ssl

        purpose = ssl.Purpose.CLIENT_AUTH if serving else ssl.Purpose.SERVER_AUTH
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")
        except OSError:
            raise InputError(
                f'The certificates for the PACS "{self.name}" cannot be read. --ca, --certificate'
                " and --key take PEM files, and the key must have no password."
            ) from None
        if serving and self.ca:
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _check_address(self) -> None:
        try:
            url = urlsplit(self.url)
            port = url.port
        except ValueError:
            raise InputError(f"The address must be {_FORMS}.") from None
        if url.password is not None or url.query or (self.is_web and url.username):
            raise InputError(
                "Leave passwords and tokens out of the address: other users of this machine can"
                " see a command line. Give --user NAME or --token, and type the secret when asked."
            )
        is_dimse = url.scheme in ("dicom", "dicoms") and port and self.called and not url.path[1:]
        if not (is_dimse or url.scheme in ("http", "https")) or not url.hostname or url.fragment:
            raise InputError(f"The address must be {_FORMS}.")
        if self.is_web and self.listen:
            raise InputError("--listen is for C-MOVE, and so for a dicom:// address.")
        if self.senders and not self.listen:
            raise InputError("--sender is for C-MOVE, which needs --listen HOST:PORT.")
        if self.listen and not split_address(self.listen)[1]:
            raise InputError("--listen needs the port that the PACS knows this machine by.")
        if not all(map(_AE_TITLE.fullmatch, filter(None, (self.ae_title or "\\", self.called)))):
            raise InputError("An AE title has 1 to 16 ASCII characters, and no backslash.")

    def _check_security(self) -> None:
        if self.secret is not None:
            secret = self.secret.get_secret_value()
            if not secret or not secret.isprintable() or not (self.user or secret.isascii()):
                raise InputError("The password or token must be one line of text.")
            if not (self.has_tls or self.unencrypted or _is_loopback(self.host)):
                raise InputError(
                    "The password or token would cross the network unencrypted. Use https:// or"
                    " dicoms://, or add --unencrypted if the PACS has no TLS."
                )
        if (self.ca or self.certificate or self.key) and not self.has_tls:
            raise InputError("Certificates are for TLS. Use https:// or dicoms://.")
        if not self.certificate and (self.key or (self.has_tls and self.listen)):
            raise InputError("--key, and C-MOVE with TLS, need --certificate FILE.")
        if self.has_tls:
            self.tls()


def add_archive(home: Path | None, archive: Archive, *, replace: bool = False) -> Path:
    file = _file(home, archive.name)
    if file.exists() and not replace:
        raise InputError(f'There is a PACS "{archive.name}" already. Add --replace to change it.')
    private_folder(file.parent)
    secret = archive.secret and archive.secret.get_secret_value()
    write_whole(file, json.dumps(archive.model_dump(mode="json") | {"secret": secret}).encode())
    return file


def list_archives(home: Path | None) -> list[Archive]:
    return [read_archive(file) for file in sorted(pacs_folder(home).glob("*.json"))]


def archive_file(home: Path | None, name: str | None) -> Path:
    """What `DataSource.pacs` and the jobs take. With no name, the only PACS that there is."""
    known = sorted(file.stem for file in pacs_folder(home).glob("*.json"))
    if name is None and len(known) > 1:
        raise InputError(f"Say which PACS is meant: {', '.join(known)}.")
    if not known or (name is not None and name.lower() not in known):
        named = f' "{printable(name)}"' if name else ""
        others = f"This site has {', '.join(known)}." if known else "Use `peerward pacs add`."
        raise InputError(f"There is no PACS{named} here. {others}")
    return _file(home, name or known[0])


def read_archive(file: Path) -> Archive:
    try:
        return Archive.model_validate_json(file.read_bytes())
    except FileNotFoundError:
        raise InputError(f'The PACS "{file.stem}" was removed. Add it again.') from None
    except ValidationError:
        raise InputError(f"{file} is damaged. Remove that PACS, and add it again.") from None


def remove_archive(home: Path | None, name: str) -> None:
    archive_file(home, name).unlink()


def _file(home: Path | None, name: str) -> Path:
    return pacs_folder(home) / f"{name.lower()}.json"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
