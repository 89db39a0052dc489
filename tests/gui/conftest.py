import gc
import os

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

import pytest
from PySide6.QtCore import QEvent, QSettings
from PySide6.QtWidgets import QApplication

from peerward_gui import keeper, link
from peerward_gui.theme.current import theme
from peerward_gui.viewer.page import ViewerPage


def _keep_settings_in(folder):
    QSettings.setDefaultFormat(QSettings.Format.IniFormat)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(folder))


@pytest.fixture(scope="module", autouse=True)
def _quick_window(qapp, tmp_path_factory):
    """Also for the windows of a module's fixtures, which are made before any test's."""
    qapp.setOrganizationName("Peerward")
    _keep_settings_in(tmp_path_factory.mktemp("qt"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(link, "POLL_MS", 250)
        patch.setattr(keeper, "START_EVERY", 0.5)
        yield


@pytest.fixture(scope="module")
def open_page():
    """Viewers last for a module, as each loads PyTorch in its worker."""
    pages = []

    def make(home):
        pages.append(page := ViewerPage(home))
        page.resize(1150, 730)
        page.show()
        return page

    yield make
    for page in pages:
        page.session.close()
        page.deleteLater()


@pytest.fixture(autouse=True)
def tidy_application(tmp_path_factory):
    """The light theme and no remembered layout before; no widget left after."""
    _keep_settings_in(tmp_path_factory.mktemp("qt"))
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
