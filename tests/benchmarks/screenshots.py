"""Every screen of the window, on a real federation, at two sizes and in both themes.

    xvfb-run -s "-screen 0 1920x1080x24" python -m tests.benchmarks.screenshots OUT [--readme]
    ... OUT --reference FOLDER

Images are generated, unless FOLDER holds the reference task's skewed-1.csv to skewed-3.csv.
--readme also writes the README's two pictures to docs/images.
"""

import argparse
import csv
import threading
from functools import partial
from pathlib import Path

from PIL import Image
from PySide6.QtWidgets import QScrollArea

from peerward_agent.control import requests
from peerward_agent.harness.federation import federation
from peerward_agent.harness.live_demo import NAMES
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.study_file import settings_of
from peerward_gui.theme.current import theme
from tests.gui.driving import idle, opened
from tests.gui.timing import fresh_application

SIZES = (1366, 768), (1920, 1080)
README = {"monitor": "light", "viewer": "dark"}
GENERATED = {
    "name": "Pneumonia and effusion",
    "classes": CLASSES,
    "model": {"backbone": "resnet10t", "pretrained": False, "image_size": 64},
    "training": {"rounds": 16, "learning_rate": 1e-3},
    "data": {"split": [0.5, 0.25, 0.25]},
}
COUNTS = (90, 60, 48), (56, 84, 48), (52, 48, 72)
REFERENCE = {
    "name": "pneumonia",
    "classes": ["normal", "bacterial", "viral"],
    "model": {"backbone": "resnet18.a1_in1k", "image_size": 128, "train": "all"},
}


def shoot(out, person, name, scrolled=False):
    for look in "light", "dark":
        theme().choose(look)
        for width, height in SIZES:
            person.window.resize(width, height)
            idle(150)
            for area in person.window.findChildren(QScrollArea):
                area.verticalScrollBar().setValue(scrolled * area.verticalScrollBar().maximum())
            assert person.window.size().toTuple() == (width, height), "the screen does not fit"
            person.front.grab().save(str(out / f"{name}-{width}-{look}.png"))


def later(site, request):
    threading.Thread(target=site.ask, args=[request], daemon=True).start()


def tour(person, shot, sites, tables, settings):
    person.sees("Online")
    for screen in "data", "studies", "monitor", "results", "viewer", "pacs", "privacy":
        person.goes_to(screen)
        shot(f"{screen}-empty")
    proposal = requests.Propose(
        settings=settings, source={"path": tables[1]}, terms={"ethics": "E-204"}
    )
    study = sites[1].ask(proposal)["study"]["id"]
    later(sites[2], requests.Approve(study=study, source={"path": tables[2]}))

    data = person.goes_to("data")
    person.enters(data.forms[0].table.edit, tables[0])
    person.types(data.name, "Chest radiographs")
    person.sees("More columns")
    person.press("Check and save")
    person.sees("Saved as")
    shot("data")
    shot("data-end", scrolled=True)

    studies = person.goes_to("studies")
    person.sees("Needs your decision")
    shot("studies")
    person.press("Propose a study")
    shot("propose")
    person.press("Every other setting")
    person.sees("Colluders")
    shot("propose-end", scrolled=True)
    person.press("Back")
    person.clicks(studies.table, 0)
    person.press("Check our data")
    person.sees("Roughly")
    person.press("Terms for the record")
    shot("review")
    shot("review-end", scrolled=True)
    person.press("Approve")
    person.press("Follow it in the monitor")

    peers, status = person.goes_to("peers"), person.window.link
    person.clicks(peers.table, 0)
    person.until(lambda: status.studies[0]["rounds_done"])
    shot("peers")
    person.goes_to("monitor")
    person.until(lambda: status.studies[0]["rounds_done"] >= 0.6 * settings.training.rounds)
    shot("monitor")
    person.press("See the results")
    person.press("Compare with training alone")
    person.sees("the federated model")
    shot("results")
    shot("results-end", scrolled=True)
    person.clicks(person.window.page.scores.confusion, 1, 1)
    person.until(person.sees_a_map)
    shot("viewer-cell")
    with tables[0].open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))[:40]
    person.drops([tables[0].parent / row["image"] for row in rows])
    person.sees("40 cases")
    person.until(lambda: person.sees_a_map() and "Scoring" not in person.reads())
    shot("viewer")
    person.goes_to("privacy")
    person.sees("no bound")
    shot("privacy")
    shot("privacy-end", scrolled=True)
    person.goes_to("audit")
    person.press("Verify")
    person.sees("intact")
    shot("audit")
    person.goes_to("peers")
    person.press("Invite a site")
    person.sees("Send this code")
    shot("invite")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--reference", type=Path, metavar="FOLDER")
    which.add_argument("--readme", action="store_true")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    with fresh_application() as name:
        folder = Path(name)
        if given.reference:
            tables = [given.reference.absolute() / f"skewed-{n}.csv" for n in (1, 2, 3)]
        else:
            counts = (dict(zip(CLASSES, each, strict=True)) for each in COUNTS)
            tables = [write_site(folder / f"images-{n}", c, n, n) for n, c in enumerate(counts)]
        settings = settings_of(REFERENCE if given.reference else GENERATED, folder / "study")
        with opened(folder / "new") as person:
            shoot(given.out, person, "first-run")
        with (
            federation(3, folder, folder / "logs", NAMES) as sites,
            opened(sites[0].home) as person,
        ):
            person.patience = 3600 if given.reference else 180
            tour(person, partial(shoot, given.out, person), sites, tables, settings)
    for screen, look in README.items() if given.readme else ():
        target = Path(__file__).parents[2] / "docs" / "images" / f"{screen}.png"
        target.parent.mkdir(exist_ok=True)
        picture = Image.open(given.out / f"{screen}-1366-{look}.png").convert("RGB")
        picture.save(target, optimize=True)


if __name__ == "__main__":
    main()
