"""What a GPU can do wrong, played by a processor."""

import multiprocessing
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
import torch

from peerward_agent.jobs import worker
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import Job
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.inference import probabilities
from peerward_agent.progress import silent
from tests.agent.learning.studies import PLAIN, study


def with_room_for(images, network):
    forward = network.image_features

    def limited(batch):
        if len(batch) > images:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(batch)

    network.image_features = limited
    return network


def test_scoring_takes_smaller_passes_on_a_small_card(cases):
    roomy, small, useless = (with_room_for(n, first_network(study())) for n in (99, 4, 0))
    expected = probabilities(roomy, cases, False, PLAIN, silent)
    np.testing.assert_allclose(probabilities(small, cases, False, PLAIN, silent), expected, 1e-4)
    with pytest.raises(torch.OutOfMemoryError):
        probabilities(useless, cases, False, PLAIN, silent)


def test_a_card_that_is_too_old_for_pytorch_leaves_the_work_to_the_processor():
    too_old = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    with (
        mock.patch.multiple(torch.cuda, is_available=lambda: True, set_device=mock.DEFAULT),
        mock.patch("torch.backends.mps.is_available", return_value=False),
        mock.patch("torch.ones", side_effect=too_old),
    ):
        assert find_hardware.__wrapped__().device.type == "cpu"


@dataclass(frozen=True)
class Faulting(Job[None]):
    function = "first_model:first_network"


def test_a_worker_ends_after_a_fault_of_its_card_so_that_a_new_one_is_started():
    ours, theirs = multiprocessing.Pipe()
    ours.send(Faulting())
    ours.send(Faulting())
    fault = torch.AcceleratorError("CUDA error: unspecified launch failure")
    with (
        mock.patch("peerward_agent.jobs.first_model.first_network", side_effect=fault),
        mock.patch.multiple(
            worker, **dict.fromkeys(("os", "signal", "threading", "limit_threads"), mock.DEFAULT)
        ),
    ):
        worker.work(theirs, None)
    assert "launch failure" in str(ours.recv()[1])
    assert not ours.poll()
