"""What a plan's epsilon costs this site. The accountant needs PyTorch, so it is a job."""

from peerward_agent.jobs.requests import PriceNoise
from peerward_agent.learning.privacy.accounting import price_of
from peerward_agent.progress import Progress
from peerward_protocol.noise import Price


def price_noise(job: PriceNoise, progress: Progress) -> Price:
    progress("Working out the noise", 0, 0)
    return price_of(job.settings, job.patients)
