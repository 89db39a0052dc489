"""The worklist with its title, its order, its progress and what was left out of it."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFrame, QLineEdit

from peerward_agent.imaging.notes import counted
from peerward_gui.theme.tokens import MEDIUM
from peerward_gui.viewer.dialogs import show_skipped
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.worklist import Order
from peerward_gui.viewer.worklist_view import WorklistView
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.fields import Choices
from peerward_gui.widgets.layout import column, panel, row, rule
from peerward_gui.widgets.notices import Busy
from peerward_gui.widgets.text import Label

_SORT_EVERY_MS = 400
"""While scores come in. Any oftener, and rows would move from under the pointer."""


class WorklistPanel(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._session, self.view = session, WorklistView(session)
        self._orders: dict[str, Order] = {}
        self._ranked_by = Label(role="caption", wrap=True)
        self._shown: object = None
        self._progress: object = None
        self.title, self.count = Label(role="heading", wrap=True), Label(role="caption")
        self.order, self.search, self.busy = Choices(), QLineEdit(), Busy()
        self.skipped = Button(
            "", lambda: show_skipped(self, session.worklist.skipped), "quiet", "warning"
        )
        self.order.setAccessibleName("Sort by the probability of")
        self.order.activated.connect(self._sort_from_the_top)
        self.search.setPlaceholderText("Find by name")
        self.search.setAccessibleName("Find by name")
        self.search.setClearButtonEnabled(True)
        self.search.setAcceptDrops(False)  # files dropped on it are for the window
        self.search.textChanged.connect(self._sort_from_the_top)
        self._soon = QTimer(self, singleShot=True, interval=_SORT_EVERY_MS)
        self._soon.timeout.connect(self._sort)
        self._sorting = panel(row(Label("Sort by", "muted"), (self.order, 1)))
        head = column(
            row((self.title, 1), self.count),
            self._sorting,
            self._ranked_by,
            self.search,
            margin=MEDIUM,
        )
        self._foot = panel(column(rule(), column(self.busy, self.skipped, margin=MEDIUM), gap=0))
        self.setLayout(column(head, rule(), (self.view, 1), self._foot, gap=0))
        self.setMinimumWidth(210)

    def mirror(self) -> None:
        session, worklist = self._session, self._session.worklist
        model, total = session.models.main.model, len(worklist.entries)
        if list((orders := worklist.orders(model)).items()) != list(self._orders.items()):
            self._orders = orders
            self.order.offer({name: name for name in orders}, None)
        self._sorting.setVisible(bool(orders))
        self._ranked_by.setVisible(bool(worklist.search))
        if worklist.search:
            self._ranked_by.setText(
                f"As the search scored them, with model {worklist.search.model_id[:12]}."
            )
        self.title.setText(worklist.title)
        self.count.setText(counted(total, "case"))
        scoring = bool(model and worklist.waiting(model, 1) and not session.scoring_trouble)
        self.busy.mirror(("Scoring", worklist.scored, total) if scoring else None)
        self.skipped.say(f"{len(worklist.skipped):,} left out: see why", "warning")
        self.skipped.setVisible(bool(worklist.skipped))
        self._foot.setVisible(scoring or bool(worklist.skipped))
        reading = session.reading
        progress = worklist.scored, total, reading
        if (worklist, orders) != self._shown:
            self._shown = worklist, orders
            self.search.clear()
            self._sort_from_the_top()
        elif progress != self._progress and not scoring:
            self._sort()
        elif progress != self._progress and not self._soon.isActive():
            self._soon.start()
        self._progress = progress

    def _sort(self) -> None:
        self._soon.stop()
        worklist, order = self._session.worklist, self._orders.get(self.order.value, ())
        # The timer may run out between a change of the list or the model and its mirroring.
        if self._shown == (worklist, worklist.orders(model := self._session.models.main.model)):
            self.view.mirror(
                worklist.ranked(order, self.search.text()), worklist.classes(model), order
            )

    def _sort_from_the_top(self) -> None:
        self._sort()
        self.view.scrollToTop()
