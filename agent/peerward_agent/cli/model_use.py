"""What `export`, `predict` and `evaluate` share: finding a model, and recalibrating it."""

import importlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.output import note, progress_bars
from peerward_agent.places import cache_beside, has_site, home_folder
from peerward_agent.progress import Progress
from peerward_agent.variants import IN_WORDS, Variant
from peerward_protocol.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

    from peerward_agent.imaging.cases import Cases, Split
    from peerward_agent.imaging.source import DataSource, Findings
    from peerward_agent.jobs.model_file import ModelFile
    from peerward_agent.learning.network import Network
    from peerward_agent.report.calibration import Calibration
    from peerward_agent.report.predictions import Predictions

CAUTION = "For research only: Peerward is not a medical device."

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A study, or an exported file.")]
Which = Annotated[
    Variant,
    typer.Option(
        "--model",
        help="Of a study: the shared model, its best round's, this site's alone, or tuned here.",
    ),
]
Prevalence = Annotated[
    list[str] | None,
    typer.Option(
        "--prevalence",
        metavar="CLASS=SHARE",
        help="How common a class is among your patients, such as pneumonia=2%. May be repeated.",
    ),
]
Sensitivity = Annotated[
    list[str] | None,
    typer.Option(
        "--sensitivity",
        metavar="CLASS=SHARE",
        help="Call a class at the threshold that found this share of it in validation.",
    ),
]
Validation = Annotated[
    Path | None,
    typer.Option(
        "--validation",
        metavar="DATA",
        help="Recalibrate on these labelled images, which the model never trained on.",
    ),
]


@dataclass
class ModelInUse:
    file: "ModelFile"
    study: dict[str, Any] | None
    """As `study show` gives it, if the model came from this site."""
    scratch: Path
    progress: Progress
    meanwhile: "Executor"
    validation: "Cases | None" = field(default=None, init=False)
    _importing: "Future[Any] | None" = field(default=None, init=False)

    @property
    def calibration(self) -> "Calibration":
        return self.file.about.calibration

    def describe_calibration(self) -> str:
        remedy = " To recalibrate them, give --prevalence, or export with --validation DATA."
        said = self.calibration.describe(self.file.about.settings)
        return said + remedy * (self.calibration.source == "none")

    def as_json(self) -> dict[str, Any]:
        about = self.file.about
        return {"model_id": about.model_id, "calibration": self.calibration.as_json(about.settings)}

    def reading(self, step: str, done: int, total: int) -> None:
        """The progress of reading images, during which PyTorch is imported.

        No sooner, so that input that is refused at a glance is refused at once.
        """
        self.progress(step, done, total)
        self._importing = self._importing or self.meanwhile.submit(
            importlib.import_module, "peerward_agent.jobs.predict"
        )

    def read(self, source: "DataSource", use: "Split") -> tuple["Cases", "Findings"]:
        from peerward_agent.jobs.labelled import read_labelled

        settings, name = self.file.about.settings, source.path.name
        cache = self.scratch / f"{use}-cache"
        with ExitStack() as stack:
            if source.pacs:
                # The list of cases holds a PACS's patient ids, which a crash must not leave about.
                within = cache_beside(source.pacs)
                cache = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=within)))
            out = cache / "cases"
            cases, findings = read_labelled(source, settings, use, cache, out, self.reading)
        if findings.skipped:
            note(f"{name}: skipped {len(findings.skipped):,}, which `peerward data check` lists.")
        for warning in findings.warnings:
            note(f"{name}: {warning}")
        if len(cases) < findings.images:
            note(f"{name} has a split of its own. Using its {len(cases):,} {use} cases.")
        return cases, findings

    def predict(self, cases: "Cases") -> "Predictions":
        return self.calibration.apply(self._raw(cases))

    def fit_to_leave(self, calibrated: bool | None) -> None:
        """A study's calibration comes from this site's patients, and no epsilon covers it."""
        from peerward_agent.report.calibration import Calibration

        about = self.file.about
        if calibrated is False or (
            not calibrated and self.study and about.settings.privacy.private
        ):
            raw = about.model_copy(update={"calibration": Calibration()})
            self.file = replace(self.file, about=raw)

    def recalibrate(
        self,
        validation: "DataSource | None",
        prevalence: Sequence[str] | None,
        sensitivity: Sequence[str] | None,
    ) -> None:
        about, calibration = self.file.about, self.calibration
        stated = _shares("--prevalence", prevalence or (), about.settings.classes)
        wanted = _shares("--sensitivity", sensitivity or (), about.settings.classes)
        calibration.choosing(about.settings, stated, {})  # a slip is refused before the slow work
        if validation:
            calibration = self._fit(validation)
        calibration = calibration.choosing(about.settings, stated, wanted)
        self.file = replace(self.file, about=about.model_copy(update={"calibration": calibration}))

    def _fit(self, source: "DataSource") -> "Calibration":
        from peerward_agent.report.recalibrate import fit_calibration
        from peerward_protocol.disclosure import MINIMUM_PATIENTS

        self.validation, _ = self.read(source, "validation")
        if (patients := len({case.patient for case in self.validation})) < MINIMUM_PATIENTS:
            raise InputError(
                f"Recalibrating needs {MINIMUM_PATIENTS} patients or more, and {source.path} has"
                f" {patients}. Give more, or state how common each class is with --prevalence."
            )
        return fit_calibration(self._raw(self.validation), MINIMUM_PATIENTS)

    def _raw(self, cases: "Cases") -> "Predictions":
        network, multi_label = self.network, self.file.about.settings.multi_label
        from peerward_agent.jobs.predict import predict

        return predict(network, cases, multi_label, self.progress, exact=True)

    @cached_property
    def network(self) -> "Network":
        if self._importing:
            self._importing.result()
        from peerward_agent.jobs.predict import open_network

        return open_network(self.file)


@contextmanager
def using(home: Path | None, model: str, variant: Variant) -> Iterator[ModelInUse]:
    """Images that are read meanwhile are deleted at the end."""
    from concurrent.futures import ThreadPoolExecutor

    from peerward_agent.jobs.model_file import read_model

    with (
        ThreadPoolExecutor(1) as meanwhile,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
        progress_bars() as progress,
    ):
        path, study = Path(model), None
        if not path.is_file():
            if model.endswith(".safetensors") or not has_site(home_folder(home)):
                raise InputError(f"There is no model file {model}, nor a study of that name here.")
            from peerward_agent.control.requests import Export

            path = Path(name, "model").absolute()
            study = ask(home, Export(study=model, out=path, variant=variant), progress)
        elif variant != "federated":
            raise InputError("--model chooses among a study's models. A file holds just one.")
        yield ModelInUse(read_model(path), study, Path(name), progress, meanwhile)


def which(model: ModelInUse) -> str:
    about, rounds = model.file.about, model.file.about.settings.training.rounds
    final = model.study["state"] == "done" if model.study else about.round == rounds
    named = f"model {about.model_id[:12]} of {about.settings.name}"
    if about.variant != "federated":
        return f"{named}, {IN_WORDS[about.variant]} (round {about.round} of {rounds})"
    unfinished = "" if final else ", which is not the final one"
    return f"{named}, after round {about.round} of {rounds}{unfinished}"


def writable(out: Path, *inputs: Path | None) -> Path:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file.")
    if out.resolve() in {path.resolve() for path in inputs if path}:
        raise InputError(f"{out} is one of the inputs. Choose another name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


def _shares(option: str, pairs: Sequence[str], classes: Sequence[str]) -> dict[str, float]:
    from peerward_agent.jobs.model_file import class_named

    shares = {}
    for pair in pairs:
        typed, _, number = (part.strip() for part in pair.rpartition("="))
        try:
            share = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            share = 0
        certain = share == 1 and option == "--sensitivity"
        if not typed or not (0 < share < 1 or certain):
            raise InputError(
                f"{option} {pair}: give a class and a share between 0 and 1, such as"
                f" {classes[-1]}=0.2 or {classes[-1]}=20%."
            )
        if (name := class_named(typed, classes)) in shares:
            raise InputError(f'{option} names "{name}" twice.')
        shares[name] = share
    return shares
