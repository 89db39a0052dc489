"""Adding a PACS, or changing one. `Archive.checked` judges the answers, as for the command."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlsplit

from PySide6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QWidget

from peerward_agent.imaging.pacs.archive import Archive, add_archive
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.fields import Choices, PathField, field
from peerward_gui.widgets.layout import Card, add, column, grid, keep_room, panel, scrolling

_WAYS = {"C-GET": "DICOM, by C-GET", "C-MOVE": "DICOM, by C-MOVE", "DICOMweb": "DICOMweb"}
_SIGN_IN = {"": "Not needed", "user": "User and password", "token": "Token"}
_TEXTS = {
    "name": ("Name", "What you call it here."),
    "url": ("Address", "Such as https://pacs.example.org/dicom-web"),
    "host": ("Host", ""),
    "port": ("Port", ""),
    "called": ("Its AE title", ""),
    "ae_title": ("Our AE title", "What the PACS calls this computer."),
    "listen": ("Our address for C-MOVE", "HOST:PORT, as the PACS knows this computer."),
    "senders": ("Other senders", "Its other machines that deliver, with commas between."),
    "user": ("User", ""),
    "secret": ("Password or token", ""),
    "connections": ("Connections", "Requests at once, up to 16."),
    "rate": ("Requests a minute", "An exam takes two. Empty is no limit."),
    "hours": ("Allowed hours", "Such as 19:00-06:30. Empty is any."),
    "patience": ("Patience", "Seconds to go on trying when it stops answering."),
}
_FILES = {
    "ca": ("Authority", "The system's"),
    "certificate": ("Our certificate", "None"),
    "key": ("Our key", "None"),
}
_NEW = Archive(name="", url="dicom://:104")


class ArchiveForm(Page):
    def __init__(self, link: SiteLink, done: Callable[[str | None], None]) -> None:
        """`done` is given the file of the PACS, if one was saved."""
        self.leave, self.go = Button("Cancel", self._leave), Button("", self._go, "primary")
        subtitle = "Its administrator has these settings, and must first let this computer in."
        super().__init__(link, "", subtitle, self.leave, self.go)
        self._done, self._was = done, _NEW
        self.edits = {key: QLineEdit() for key in _TEXTS}
        self.edits["secret"].setEchoMode(QLineEdit.EchoMode.Password)
        self.files = {
            key: PathField(name, "file", "PEM files (*.pem *.crt *.key);;All files (*)", blank)
            for key, (name, blank) in _FILES.items()
        }
        self.way, self.sign_in = Choices(_WAYS), Choices(_SIGN_IN)
        self.tls = QCheckBox("Encrypt with TLS")
        self.unencrypted = QCheckBox("Send it even without TLS")
        self._fields = {k: field(name, self.edits[k], hint) for k, (name, hint) in _TEXTS.items()}
        self._fields |= {k: field(name, self.files[k]) for k, (name, _) in _FILES.items()}
        self._fields |= {
            "way": field("Retrieves by", self.way),
            "sign_in": field("Sign-in", self.sign_in),
        }
        for key in "url", "user", "secret":
            keep_room(self._fields[key])
        self._dimse = panel(self._grid("host", "port", "called", "ae_title", "listen", "senders"))
        self._certificates = panel(self._grid(*_FILES))
        signing = self._grid("sign_in", "user", "secret")
        load = self._grid("connections", "rate", "hours", "patience", across=4)
        cards = (
            Card("Connection", self._grid("name", "way", "url"), self._dimse),
            Card("Security", self.tls, self._certificates, signing, self.unencrypted),
            Card("Load on the PACS", load),
        )
        add(self.body, (scrolling(column(*cards, None, gap=LARGE)), 1))
        for signal in self.way.activated, self.sign_in.activated, self.tls.toggled:
            signal.connect(self._mirror)
        self.edits["url"].textChanged.connect(self._mirror)

    def begin(self, archive: Archive | None) -> None:
        self._was = was = archive or _NEW
        self.title.setText(f"Change {was.name}" if archive else "Add a PACS")
        self.go.say("Save" if archive else "Add")
        self.activity.clear()
        parts = urlsplit((_NEW if was.is_web else was).url)
        texts: dict[str, Any] = was.shown() | {
            "url": was.url if was.is_web else "",
            "host": parts.hostname,
            "port": parts.port,
            "called": was.called,
            "senders": ", ".join(was.senders),
        }
        for key, edit in self.edits.items():
            text = texts.get(key)
            edit.setText(f"{text:.12g}" if isinstance(text, int | float) else text or "")
        for key, file in self.files.items():
            file.put(was.shown()[key])
        self.edits["name"].setEnabled(archive is None)
        self.way.choose(was.retrieval)
        self.sign_in.choose(("user" if was.user else "token") if was.secret else "")
        self.edits["secret"].setPlaceholderText("As before" if was.secret else "")
        self.tls.setChecked(was.has_tls)
        self.unencrypted.setChecked(was.unencrypted)
        self._mirror()

    def _grid(self, *keys: str, across: int = 3) -> QGridLayout:
        made = grid(*[1] * across, gap=LARGE)
        for at, key in enumerate(keys):
            made.addWidget(self._fields[key], *divmod(at, across))
        return made

    def _mirror(self) -> None:
        web, moves = self.way.value == "DICOMweb", self.way.value == "C-MOVE"
        tls = self._text("url").lower().startswith("https") if web else self.tls.isChecked()
        shown: dict[QWidget, bool] = {
            self._fields["url"]: web,
            self._dimse: not web,
            self._fields["listen"]: moves,
            self._fields["senders"]: moves,
            self.tls: not web,
            self._certificates: tls,
            self._fields["user"]: self.sign_in.value == "user",
            self._fields["secret"]: bool(self.sign_in.value),
            self.unencrypted: bool(self.sign_in.value) and not tls,
        }
        for widget, wanted in shown.items():
            widget.setVisible(wanted)

    def _text(self, key: str) -> str:
        return self.edits[key].text().strip()

    def _given(self) -> dict[str, Any]:
        """Only what is in view counts."""
        given: dict[str, Any] = {
            key: edit.text() if key == "secret" else self._text(key)
            for key, edit in self.edits.items()
            if edit.isVisibleTo(self)
        }
        given |= {key: file.path for key, file in self.files.items() if file.isVisibleTo(self)}
        given["unencrypted"] = self.unencrypted.isVisibleTo(self) and self.unencrypted.isChecked()
        given["senders"] = given.get("senders", "").replace(",", " ").split()
        if "host" in given:
            host, called = given.pop("host").strip("[]"), quote(given.pop("called"), safe="")
            place = f"{f'[{host}]' if ':' in host else host}:{given.pop('port')}"
            given["url"] = f"{'dicoms' if self.tls.isChecked() else 'dicom'}://{called}@{place}"
        return given

    def _go(self) -> None:
        given, was = self._given(), self._was
        # A saved secret must never go to an address that it was not typed for.
        kept = was.secret and (was.url, was.user) == (given["url"], given.get("user"))
        optional = {"senders", "rate", "hours", *(["secret"] if kept else [])}
        for key, edit in self.edits.items():
            if edit.isVisibleTo(self) and key not in optional and not self._text(key):
                self.activity.say(f'Fill in "{_TEXTS[key][0]}".', "warning")
                edit.setFocus()
                return
        if given.get("secret") == "":
            given["secret"] = was.secret
        given = {key: value for key, value in given.items() if value != ""}

        def work(_: object) -> str:
            archive = Archive.checked(**given)
            return str(add_archive(self.link.home, archive, replace=was is not _NEW).absolute())

        self.activity.run("", work, self._leave, self.go)

    def _leave(self, file: str | None = None) -> None:
        self.edits["secret"].setText("")  # which, unlike `clear`, cannot be undone
        self._done(file)
