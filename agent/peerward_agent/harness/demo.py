"""The demo: three sites with different scanners and different patients, all generated."""

import tempfile
from pathlib import Path

from peerward_agent.harness.task import Simulation
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.progress import Progress, silent
from peerward_agent.study_file import read_study_file

STUDY_FILE = f"""\
# The images of this study are synthetic. Its model has seen no patient.
name = "synthetic-demo"
classes = {list(CLASSES)}

[model]
backbone = "resnet10t"
pretrained = false
image_size = 64

[training]
rounds = 8
learning_rate = 2e-3

[data]
split = [1, 0, 0]
"""

# Each site sees mostly one class, as hospitals with different catchments do.
_COUNTS = {
    "site-1": (150, 50, 20),
    "site-2": (50, 130, 20),
    "site-3": (40, 30, 110),
    "test": (50, 50, 50),
}


def prepare_demo(out: Path, compare: bool, progress: Progress) -> Simulation:
    tables = []
    for number, (name, counts) in enumerate(_COUNTS.items()):
        progress("Generating synthetic chest images", number, len(_COUNTS))
        by_class = dict(zip(CLASSES, counts, strict=True))
        tables.append(write_site(out / "synthetic" / name, by_class, seed=number, scanner=number))
    progress("Generating synthetic chest images", len(_COUNTS), len(_COUNTS))
    (out / "synthetic" / "study.toml").write_text(STUDY_FILE, encoding="utf-8")
    *sites, test = (DataSource(path=table.absolute()) for table in tables)
    return Simulation(
        read_study_file(out / "synthetic" / "study.toml"), sites, out, test=test, compare=compare
    )


def explain_one(job: Simulation, progress: Progress) -> Path:
    """Of the test image that the model is surest has the last class."""
    from peerward_agent.jobs.explain import explain
    from peerward_agent.jobs.labelled import read_labelled
    from peerward_agent.jobs.model_file import read_model
    from peerward_agent.jobs.predict import open_network, predict

    assert job.test is not None
    network, out = (
        open_network(read_model(job.out / "model.safetensors")),
        job.out / "attention.png",
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        cache, listed = Path(name, "cache"), Path(name, "cases")
        cases, _ = read_labelled(job.test, job.settings, "test", cache, listed, silent)
        surest = int(predict(network, cases, False, silent).probabilities[:, -1].argmax())
        (explanation,) = explain(network, cases.select([surest]), progress, workers=1)
    out.write_bytes(explanation.png())
    return out
