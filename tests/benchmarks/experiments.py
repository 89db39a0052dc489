"""Two papers' own experiments. Every run starts a new process, with nothing cached.

python -m tests.benchmarks.experiments time DATA OUT  # ct-vgg16, federated against pooled
python -m tests.benchmarks.experiments gate DATA OUT  # six-diseases, with and without its gate
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks import recipes

# The paper had 2,230 slices. Radiographs stand in at that size, as any image takes the same time.
TIMED = {
    "ct-slices/labels.csv": ["benign", "malignant", "normal"],
    "cxr/pneumonia.csv": ["normal", "bacterial", "viral"],
}


def pooled(table, out):
    """One program on all the cores, from the images to a model and a report, as `simulate` goes."""
    import safetensors.numpy

    from peerward_agent.imaging.cases import Cases
    from peerward_agent.imaging.source import DataSource
    from peerward_agent.jobs.ingest import ingest
    from peerward_agent.jobs.predict import predict
    from peerward_agent.jobs.train import train_apart
    from peerward_agent.progress import silent
    from peerward_agent.report.assessment import assess
    from peerward_agent.report.contents import Report
    from peerward_agent.report.page import write_report
    from peerward_agent.study_file import read_study_file

    settings = read_study_file(out / "study.toml")
    source = DataSource(path=table.absolute())
    with tempfile.TemporaryDirectory(dir=out) as name:
        ingest(source, settings, Path(name, "cache"), Path(name, "cases"), silent)
        cases = Cases.load(Path(name, "cases"))
        network = train_apart(settings, cases.part("train"), silent)
        predict(network, cases.part("validation"), settings.multi_label, silent)
        scored = assess(predict(network, cases.part("test"), settings.multi_label, silent))
        safetensors.numpy.save_file(network.fixed(), Path(name, "model.safetensors"))
        write_report(Report(settings, "Pooled", "", assessment=scored), Path(name, "report.html"))
    print(json.dumps({"auc": scored.scores.overall["auc"].value}))


def time_both(data, out, repeats):
    for table, classes in [*TIMED.items()] * repeats:
        began = time.monotonic()
        results = recipes.run("ct-vgg16", data, out, False, {"classes": classes}, table)
        federated, began = time.monotonic() - began, time.monotonic()
        command = [sys.executable, "-m", __spec__.name, "pooled", data / table, out]
        alone = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        together = time.monotonic() - began
        print(
            f"{table}: federated {federated:.1f} s (AUC {results['test']['federated']['auc']:.3f}),"
            f" pooled {together:.1f} s (AUC {alone['auc']:.3f}): {federated / together:.2f} times",
            flush=True,
        )


def gate(data, out, repeats):
    for seed in range(repeats):
        for gated in True, False:
            changes = {"exchange": {"only_if_improved": gated}, "training": {"seed": seed}}
            results = recipes.run("six-diseases", data, out, compare=False, changes=changes)
            scores, sites = results["test"]["federated"], results["sites"]
            print(
                f"seed {seed}, gate {'on' if gated else 'off'}:",
                *(f"{key} {value:.3f}," for key, value in scores.items()),
                f"{results['seconds']:.0f} s,",
                f"{sum(each['seconds'] for each in results['rounds'][2:]):.0f} s after round 2,",
                f"{sum(site['uploads'] for site in sites)} uploads,",
                f"{sum(site['bytes_sent'] for site in sites) / 1e6:.0f} MB sent",
                flush=True,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["time", "gate", "pooled"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    given = parser.parse_args()
    if given.experiment == "pooled":
        pooled(given.data, given.out)
    else:
        {"time": time_both, "gate": gate}[given.experiment](given.data, given.out, given.repeats)


if __name__ == "__main__":
    main()
