import torch

from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.learning.hardware import Hardware
from peerward_protocol.settings import StudySettings

PLAIN = Hardware(torch.device("cpu"), torch.float32)


def study(backbone="test_resnet", pretrained=False, size=64, train="all", head=(), **training):
    model = {"backbone": backbone, "pretrained": pretrained, "image_size": size, "train": train}
    return StudySettings(name="s", classes=CLASSES, model=model, head=dict(head), training=training)
