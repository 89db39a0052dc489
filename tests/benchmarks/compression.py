"""What each codec costs a transformer that is fine-tuned gently.

    python -m tests.benchmarks.compression FOLDER WORK [--codecs whole sparse low-rank] [--seeds 0]

FOLDER holds the reference task. A quarter of each site is held out; the test set is not used.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.predict import predict
from peerward_agent.learning import compression
from peerward_agent.progress import silent
from peerward_agent.report.delong import auc_and_variance
from peerward_protocol.settings import StudySettings
from tests.benchmarks.federating import federate

CODECS = {"whole": None, "sparse": compression.sparse, "low-rank": compression.low_rank}


def run(given, codec, seed):
    settings = StudySettings(
        name="gentle",
        classes=["normal", "bacterial", "viral"],
        model={"backbone": given.backbone, "image_size": given.size},
        training={"rounds": given.rounds, "learning_rate": given.rate, "seed": seed},
        data={"split": [0.75, 0, 0.25]},
    )
    sites, sizes = [], []
    for number in "123":
        source = DataSource(path=given.folder / f"skewed-{number}.csv")
        ingest(source, settings, given.work / f"cache-{number}", given.work / "cases", silent)
        sites.append(Cases.load(given.work / "cases"))
    with (
        tempfile.TemporaryDirectory(dir=given.work) as folder,
        mock.patch("peerward_agent.jobs.train.compression_of", return_value=CODECS[codec]),
    ):
        network = federate(settings, sites, Path(folder), sizes)
    held_out = predict(network, Cases.join(sites).part("test"), False, silent)
    auc, smaller = auc_and_variance(held_out, range(3))[0], network.layout.dense_bytes / max(sizes)
    print(f"{codec}, seed {seed}: AUC {auc:.3f}, {smaller:.0f} times smaller", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--codecs", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--backbone", default="vit_tiny_patch16_224.augreg_in21k_ft_in1k")
    parser.add_argument("--size", type=int, default=112)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rate", type=float, default=1e-4)
    given = parser.parse_args()
    given.work.mkdir(exist_ok=True)
    for seed in given.seeds:
        for codec in given.codecs:
            run(given, codec, seed)
