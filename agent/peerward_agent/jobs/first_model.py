"""The model that a study starts from. Only its proposer needs a model hub."""

import numpy as np
import safetensors.numpy
import torch

from peerward_agent.jobs.requests import FirstModel, LayOutNetwork, MakeFirstModel
from peerward_agent.learning.network import Network
from peerward_agent.learning.undrawn import Undrawn
from peerward_agent.progress import Progress
from peerward_protocol.errors import InputError
from peerward_protocol.mixing import model_id
from peerward_protocol.plan import Blob, Layout
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest


def first_network(settings: StudySettings) -> Network:
    torch.manual_seed(settings.training.seed)
    return Network(settings, pretrained=settings.model.pretrained)


def make_first_model(job: MakeFirstModel, progress: Progress) -> FirstModel:
    hub = job.settings.model.pretrained is True
    progress("Getting the pretrained weights" if hub else "Making the first model", 0, 0)
    network = first_network(job.settings)
    _try_out(network, job.settings)
    vector, fixed = network.vector(), safetensors.numpy.save(network.fixed())
    first = FirstModel(network.layout, model_id(vector), Blob(id=digest(fixed), size=len(fixed)))
    (job.folder / first.model).write_bytes(vector.data)
    (job.folder / first.fixed.id).write_bytes(fixed)
    return first


def lay_out_network(job: LayOutNetwork, progress: Progress) -> Layout:
    progress("Checking the model", 0, 0)
    with Undrawn():
        return Network(job.settings).layout


@torch.no_grad()
def _try_out(network: Network, settings: StudySettings) -> None:
    """A network that cannot take the plan's images should fail here, and not at every site."""
    size = settings.model.image_size
    network.module.eval()
    try:
        network.logits(torch.zeros(1, 1, size, size), np.ones(1, np.int64))
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"{settings.model.backbone} cannot take images of {size} pixels ({error})."
            " Change model.image_size."
        ) from error
