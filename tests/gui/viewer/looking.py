"""What the viewer's tests and its benchmark share."""

import json

import numpy as np
from PySide6.QtGui import QImage
from typer.testing import CliRunner

from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.jobs.model_file import About, ModelFile, save_model
from peerward_protocol.settings import StudySettings

PATIENCE = 240_000


def tiny(**more):
    network = {"backbone": "test_resnet", "pretrained": False, "image_size": 48}
    return StudySettings(**{"name": "tiny", "classes": CLASSES, "model": network} | more)


def model_file(path, settings, network=None, **about):
    import torch

    from peerward_agent.learning.network import Network

    torch.manual_seed(0)
    state = (network or Network(settings)).module.state_dict()
    tensors = {name: tensor.contiguous().numpy() for name, tensor in state.items()}
    about = {"study": "0" * 64, "round": 2, "model_id": "1" * 64} | about
    save_model(ModelFile(About(settings=settings, **about), tensors), path)
    return path


def predicted(*words):
    """What `peerward predict` says, in this process, which may have loaded PyTorch already."""
    from peerward_agent.cli.main import app

    done = CliRunner().invoke(app, ["predict", *map(str, words), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def has_map(pane):
    scene = pane.canvas.scene
    return bool(scene and scene.opinion and scene.opinion.layers)


def is_settled(page):
    """As the widgets show it: the worklist scored and sorted, and a map on screen."""
    session, rows = page.session, page.worklist.view.rows.entries
    opinion, model = page.stage.main.canvas.opinion, session.models.main.model
    return bool(
        not session.listing
        and has_map(page.stage.main)
        and opinion.model is model
        and (now := session.opinion(session.models.main)).layers
        and (now.verdict, now.label) == (opinion.verdict, opinion.label)
        and not session.worklist.waiting(model, 1)
        and page.worklist.busy.isHidden()
        and set(rows) == set(session.worklist.entries)
    )


def settle(qtbot, page):
    qtbot.waitUntil(lambda: is_settled(page) or page.banner.isVisible(), timeout=PATIENCE)
    assert not page.banner.isVisible(), page.banner.label.text()


def look_at(qtbot, page, *paths):
    page.open_files(list(paths))
    qtbot.waitUntil(lambda: not page.session.listing, timeout=PATIENCE)
    qtbot.wait(0)
    settle(qtbot, page)


def pixels(widget):
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3].copy()
