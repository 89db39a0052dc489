"""Inviting a site, joining one, and finding out why a peer is not reached."""

from datetime import datetime
from typing import Any

from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from peerward_agent.cli.doctor import diagnosis_in_words
from peerward_agent.control import requests
from peerward_gui.link import SiteLink
from peerward_gui.remedies import for_the_window
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import Dialog
from peerward_gui.widgets.fields import CodeBox
from peerward_gui.widgets.text import Label


class _Copyable(Dialog):
    def __init__(self, parent: QWidget, title: str, text: str, body: str, height: int) -> None:
        super().__init__(parent, title, text, 640)
        self.box = CodeBox(height, read_only=True)
        self.box.setPlainText(body)
        self.copy = Button("Copy", self._copy, "primary", "copy")

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.box.toPlainText())
        self.copy.say("Copied", "check")


def show_invitation(parent: QWidget, made: dict[str, Any]) -> None:
    until = datetime.fromisoformat(made["expires"]).astimezone()
    text = (
        "Send this code privately to one other site. Whoever has it can join, once, until"
        f" {until:%H:%M} on {until.day} {until:%B}."
    )
    dialog = _Copyable(parent, "Invite a site", text, made["code"], 96)
    reach = f"They must be able to reach this computer at {' or '.join(made['addresses'])}."
    dialog.fill(dialog.box, Label(reach, "caption", wrap=True), action=dialog.copy, leave="Close")


def show_diagnosis(parent: QWidget, report: dict[str, Any]) -> None:
    title = "Every peer is reached" if report["ok"] else "Some peers are not reached"
    text = "This report can be sent to your IT department as it is."
    dialog = _Copyable(parent, title, text, for_the_window(diagnosis_in_words(report)), 300)
    dialog.fill(dialog.box, action=dialog.copy, leave="Close")


class JoinDialog(Dialog):
    def __init__(self, parent: QWidget, link: SiteLink) -> None:
        super().__init__(parent, "Join a consortium", "Paste the whole code from the e-mail.", 560)
        self.code, self.activity = CodeBox(), Activity(link.home)
        self.join = Button("Join", self._join, "primary")
        self.accepted.connect(link.poll)
        self.fill(self.code, self.activity, action=self.join)

    def _join(self) -> None:
        request, step = requests.Join(code=self.code.toPlainText()), "Reaching the inviting site"
        self.activity.ask(step, request, lambda _: self.accept(), self.join)
