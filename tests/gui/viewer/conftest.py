import pytest

from peerward_gui.viewer.page import ViewerPage


@pytest.fixture(scope="module")
def open_page(qapp):
    """Pages last for a module, as each loads PyTorch in its worker."""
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
