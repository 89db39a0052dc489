"""First run: name the site, then join a consortium or start one."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QFrame, QLineEdit, QRadioButton, QWidget

from peerward_agent.progress import Progress
from peerward_gui.theme.tokens import LARGE, MEDIUM, PAGE, TIGHT
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button, Picture
from peerward_gui.widgets.fields import CodeBox, Disclosure, field
from peerward_gui.widgets.layout import column, panel, row, scrolling
from peerward_gui.widgets.text import Label

_PROMISES = {
    "Your data stays here": "Images, labels and identifiers never leave this computer.",
    "No server": "Sites talk to each other directly, over encrypted links.",
    "You decide": "Nothing is shared until you have read a study's plan and approved it.",
}


class FirstRun(QWidget):
    def __init__(self, home: Path, founded: Callable[[], None]) -> None:
        super().__init__()
        self._home, self._founded = home, founded
        self.name = QLineEdit(placeholderText="Such as your hospital's name", maxLength=64)
        self.joining = QRadioButton("Join with an invitation")
        self.founding = QRadioButton("Start a new consortium, and invite others")
        self.code = CodeBox()
        self.listen = QLineEdit(placeholderText="A free port, on every network")
        self.dial_only = QCheckBox("Accept no connections, and only dial out")
        self.proxy = QLineEdit(placeholderText="None")
        addresses = row(
            field("Listen on (HOST:PORT)", self.listen),
            field("SOCKS5 proxy (HOST:PORT)", self.proxy),
            gap=MEDIUM,
        )
        self.network = Disclosure("Network settings", panel(column(addresses, self.dial_only)))
        self.go = Button("Join", self._go, "primary")
        self.go.setMinimumWidth(120)
        self.activity = Activity(home)
        choice = column(self.joining, self.founding, gap=TIGHT)
        invitation = field("Invitation", self.code, "Paste the whole code from the e-mail.")
        form = panel(
            column(
                column(
                    Label("Set up this site", "title"),
                    Label("This is done once, and takes a minute.", "muted"),
                    gap=2,
                ),
                field("Site name", self.name, "The other hospitals will see this name."),
                *(choice, invitation, self.network, self.activity, row(self.go, None)),
                gap=LARGE,
            )
        )
        form.setFixedWidth(480)
        centred = scrolling(column(None, row(None, form, None), None, margin=PAGE))
        self.setLayout(row(_welcome(), (centred, 1), gap=0))
        self.joining.setChecked(True)
        self.joining.toggled.connect(invitation.setVisible)
        self.joining.toggled.connect(self._choose)
        self.dial_only.toggled.connect(self.listen.setDisabled)
        self.name.returnPressed.connect(self.go.click)
        self.name.setFocus()

    def _choose(self, joining: bool) -> None:
        self.go.say("Join" if joining else "Start")

    def _go(self) -> None:
        name, code, joining = self.name.text(), self.code.toPlainText(), self.joining.isChecked()
        dial_only, proxy = self.dial_only.isChecked(), self.proxy.text().strip() or None
        listen = None if dial_only else self.listen.text().strip() or None
        if not name.strip():
            self.activity.say("Give this site a name.")
            self.name.setFocus()
            return

        def work(progress: Progress) -> None:
            from peerward_agent.cli.founding import create_site, join_consortium, reshape_site
            from peerward_agent.cli.reach import reach_changes
            from peerward_agent.places import has_site

            reach = reach_changes(listen, dial_only, None, proxy, None)
            if joining:
                join_consortium(self._home, code, name, reach)
            elif has_site(self._home):  # from a join that failed
                reshape_site(self._home, name, reach)
            else:
                create_site(self._home, name, reach)

        step = "Reaching the site that invited you" if joining else "Making this site's keys"
        self.activity.run(step, work, lambda _: self._founded(), self.go)


def _welcome() -> QFrame:
    side = QFrame()
    side.setObjectName("sidebar")
    side.setFixedWidth(400)
    promises = [
        column(Label(heading, "strong"), Label(text, wrap=True), gap=2)
        for heading, text in _PROMISES.items()
    ]
    side.setLayout(
        column(
            row(Picture("logo", 32), (Label("Peerward", "heading"), 1)),
            None,
            Label("Train one chest-imaging model together.", "title", wrap=True),
            *promises,
            None,
            Label("Research software, not a medical device.", "caption"),
            gap=PAGE,
            margin=2 * PAGE,
        )
    )
    return side
