import gc
import os

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import pytest
from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from peerward_gui.theme.current import theme


@pytest.fixture(autouse=True)
def tidy_application(qapp, tmp_path):
    """The light theme and no remembered layout before; no widget left after."""
    qapp.setOrganizationName("Peerward")
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path / "qt"))
    if theme().choice != "light":
        theme().choose("light")
    before = set(QApplication.topLevelWidgets())
    yield

    def leaked():
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        return [w for w in QApplication.topLevelWidgets() if w not in before and not w.parent()]

    if leaked():
        gc.collect()
    assert not leaked(), "Give each widget a parent, or hand it to qtbot.addWidget."
