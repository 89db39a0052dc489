"""Each patient's gradient: that of the mean loss over all of their cases."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
import torch
from opacus import GradSampleModule
from torch import Tensor, nn

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.names import loose_id
from peerward_agent.learning.batches import Indices
from peerward_agent.learning.examples import FeatureExamples, ImageExamples

VALUES_AT_ONCE = 1 << 22

Loss = Callable[[Tensor, Indices], Tensor]
"""From the logits of some cases, their summed loss."""
Gradients = Iterator[list[Tensor]]
"""For some patients at a time, and each learned tensor: a row a patient."""


def by_patient(cases: Cases) -> list[Indices]:
    """Ids that may be one person's count as one, which errs on the safe side."""
    found = defaultdict(list)
    for index, case in enumerate(cases):
        found[loose_id(case.patient)].append(index)
    return [np.array(indices, np.intp) for indices in found.values()]


def one_by_one(
    examples: ImageExamples, learned: Sequence[Tensor], loss: Loss, patients: Sequence[Indices]
) -> Gradients:
    """Right for any network and for volumes, as no pass ever holds two patients."""
    for cases in patients:
        for tensor in learned:
            tensor.grad = None
        for part, logits in examples.logits(cases):
            (loss(logits, part) / len(cases)).backward()
        yield [(torch.zeros_like(t) if t.grad is None else t.grad)[None] for t in learned]


def many_at_once(
    examples: FeatureExamples, head: nn.Module, loss: Loss, patients: Sequence[Indices]
) -> Gradients:
    """Opacus gives each case's gradient in a head, and they are added up by patient."""
    learned = list(head.parameters())
    most = max(1, VALUES_AT_ONCE // sum(tensor.numel() for tensor in learned))
    sampler = GradSampleModule(head, loss_reduction="sum")
    try:
        for start in range(0, len(patients), most):
            some = patients[start : start + most]
            cases = np.fromiter(chain.from_iterable(some), np.intp)
            counts = torch.tensor([len(each) for each in some], device=learned[0].device)
            owners = torch.repeat_interleave(counts)
            sums = [tensor.new_zeros(len(some), *tensor.shape) for tensor in learned]
            for at in range(0, len(cases), most):
                sampler.zero_grad(set_to_none=True)
                for part, logits in examples.logits(cases[at : at + most]):
                    with warnings.catch_warnings(action="ignore"):  # that features have no gradient
                        loss(logits, part).backward()
                for total, tensor in zip(sums, learned, strict=True):
                    total.index_add_(0, owners[at : at + most], vars(tensor)["grad_sample"])
            yield [total.div_(counts.view(-1, *[1] * (total.ndim - 1))) for total in sums]
    finally:
        sampler.to_standard_module()
