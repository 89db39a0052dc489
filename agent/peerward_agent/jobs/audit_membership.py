"""The membership audit of one model, on this site's own patients."""

import numpy as np

from peerward_agent.attack import Attack
from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.predict import predict
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_agent.report.membership import attack
from peerward_agent.report.predictions import Predictions

MOST_MEMBERS = 500
"""Where each costs a pass through the backbone. More than there are others add little."""


def audit_membership(
    network: Network, training: Cases, validated: Predictions, progress: Progress
) -> Attack | None:
    if not training:
        return None
    if not network.frozen:
        patients = np.random.default_rng(0).permutation(sorted({c.patient for c in training}))
        chosen = set(patients[: min(MOST_MEMBERS, validated.count_patients())].tolist())
        training = training.select(i for i, case in enumerate(training) if case.patient in chosen)
    return attack(predict(network, training, network.settings.multi_label, progress), validated)
