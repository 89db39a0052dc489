import threading

import pytest
from PySide6.QtCore import QObject
from PySide6.QtGui import QColor, QTextDocument

from peerward_gui.background import in_background
from peerward_gui.theme.current import ICONS, theme
from peerward_gui.theme.icon import renderer
from peerward_gui.theme.tokens import DARK, LIGHT
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card
from peerward_gui.widgets.notices import Banner, Busy, EmptyState
from peerward_gui.widgets.text import Elided, Label, Pill, as_html
from peerward_protocol.errors import InputError

MARKUP = "<h1>St <img src=x> &amp; co</h1>"


def test_markup_in_a_name_stays_text(qtbot):
    marked, plain = Label(MARKUP), Label("x" * len(MARKUP))
    card = Card("", marked, plain)
    qtbot.addWidget(card)
    assert marked.sizeHint().height() == plain.sizeHint().height()
    tip = QTextDocument()
    tip.setHtml(as_html(MARKUP))
    assert tip.toPlainText() == MARKUP


def test_widgets_follow_the_theme(qtbot):
    parts = Button("Go", drawing="play"), Pill("on"), Elided("name"), Banner(), Busy()
    card = Card("Heading", *parts, EmptyState("data", "Nothing", "Yet"))
    qtbot.addWidget(card)
    theme().dress(card)
    assert card.grab().toImage().pixelColor(8, 30).name() == LIGHT.surface
    with qtbot.waitSignal(theme().changed):
        theme().choose("dark")
    card.show()
    assert card.grab().toImage().pixelColor(8, 30).name() == DARK.surface
    theme().choose("light")
    assert card.grab().toImage().pixelColor(8, 30).name() == LIGHT.surface
    assert all(renderer(path, "#000").isValid() for path in ICONS.glob("*.svg"))


@pytest.mark.parametrize("colours", [LIGHT, DARK])
def test_text_has_a_contrast_of_at_least_four_and_a_half(colours):
    def luminance(token):
        channels = QColor(getattr(colours, token)).getRgbF()[:3]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    pairs = [(ink, paper) for ink in ("text", "muted") for paper in ("window", "surface", "sunken")]
    pairs += [(tone, f"{tone}_soft") for tone in ("accent", "good", "warning", "danger")]
    for pair in [*pairs, ("on_accent", "accent"), ("sidebar_text", "sidebar")]:
        low, high = sorted(map(luminance, pair))
        assert high / low >= 4.5, pair


def test_work_runs_off_the_window_thread_and_answers_on_it(qtbot):
    owner, heard = QObject(), []

    def refuse(progress):
        raise InputError("No such table.")

    def done(thread):
        heard.append((thread is threading.main_thread(), threading.current_thread().name))

    in_background(owner, lambda progress: threading.current_thread(), done, heard.append)
    in_background(owner, refuse, heard.append, heard.append)
    qtbot.waitUntil(lambda: len(heard) == 2)
    assert set(heard) == {(False, "MainThread"), "No such table."}


def test_cancelled_work_ends_at_its_next_progress(qtbot):
    owner, ended, heard = QObject(), threading.Event(), []

    def endless(progress):
        try:
            while not ended.wait(0.01):
                progress("Working", 0, 1)
        finally:
            ended.set()

    in_background(owner, endless, heard.append, heard.append).cancel()
    qtbot.waitUntil(ended.is_set)
    assert not heard
