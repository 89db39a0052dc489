import torch

from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.jobs.first_model import make_first_model
from peerward_agent.jobs.requests import MakeFirstModel
from peerward_agent.learning.hardware import Hardware
from peerward_agent.progress import silent
from peerward_protocol.plan import Plan
from peerward_protocol.settings import StudySettings

PLAIN = Hardware(torch.device("cpu"), torch.float32)


def study(backbone="test_resnet", pretrained=False, size=64, train="all", head=(), **training):
    model = {"backbone": backbone, "pretrained": pretrained, "image_size": size, "train": train}
    return StudySettings(name="s", classes=CLASSES, model=model, head=dict(head), training=training)


def plan_of(settings, folder, sites=("a" * 64, "b" * 64)):
    """Its first model and its fixed tensors are left in `folder`."""
    first = make_first_model(MakeFirstModel(settings, folder), silent)
    blobs = {"first_model": first.model, "fixed": first.fixed}
    return Plan(settings=settings, sites=sites, layout=first.layout, nonce="0" * 64, **blobs)
