import base64
import csv
import io
import re
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import matplotlib
import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.report.assessment import assess
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.comparison import worth_joining
from peerward_agent.report.contents import Report, RoundCost
from peerward_agent.report.model_card import model_card
from peerward_agent.report.page import write_report
from peerward_agent.report.sharing import summarise_site, summarise_validation
from peerward_agent.report.site_results import SiteResults
from peerward_agent.report.spreadsheet import write_csv
from tests.agent.report.drawn import cases_of, draw, settings_of, with_traits

AWKWARD = "<i>x</i>", r"$\frac{$ & 病院", "=1+1"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def whole_report(classes, site_names, multi_label=False):
    def made(seed, cases, skill=1.5, **options):
        shares = np.arange(len(classes), 0, -1) / sum(range(len(classes) + 1))
        drawn = with_traits(draw(seed, cases, shares, skill, multi_label, **options), seed)
        return replace(drawn, classes=classes)

    def site(seed, name):
        test = made(seed, 500 // (seed + 1), 1.5 + seed % 3 / 5)
        parts = cases_of(made(seed, 900), "train"), cases_of(made(seed, 120), "validation")
        return SiteResults(
            name,
            summarise_site(Cases.join(parts), {"duplicate": 12, "view": 40 * seed}, test, 10),
            {n: (1 + seed / 5) / n**0.5 for n in range(1, 6)},
            {n: summarise_validation(made(seed, 120, 0.5 + n / 5), 10) for n in range(1, 6)},
            (2_000_000, 4_100_000),
        )

    own = made(0, 500)
    return Report(
        settings_of(own, classes[0]),
        site_names[0],
        "0" * 64,
        assessment=assess(own, 200),
        comparison=worth_joining(
            made(7, 500, 1.2, labels_seed=0), own, made(8, 500, labels_seed=0), 200
        ),
        sites=[site(seed, name) for seed, name in enumerate(site_names)],
        rounds=[RoundCost(n, 12.5, 11.0, 250_000) for n in range(1, 6)],
        dense_bytes=44_000_000,
    )


def test_the_whole_page_stands_alone_and_keeps_names_as_text(tmp_path, recwarn):
    with matplotlib.rc_context({"text.usetex": True}):
        folder = write_report(whole_report(AWKWARD, AWKWARD), tmp_path / "report.html")
    page, source = Page(tmp_path / "report.html"), (tmp_path / "report.html").read_text("utf-8")
    headings = "Was it worth joining?", "Forest plot", "Validation AUC", "Patients and scanners"
    assert {*headings, "Scores by sex, age and view", "Methods", "withheld"} <= set(page.texts)
    assert "<i>x" not in source
    assert page.tags.isdisjoint({"script", "img", "image", "link"})
    assert all(link.startswith(("#", "data:text/csv")) for link in page.links)
    assert not re.search(r"patient-\d|case-\d|image-\d|\bnan\b|\bNone\b", page.text)
    forest = source[source.index("Forest plot") :].partition("</svg>")[0]
    assert r"$\frac{$ &amp; 病院</text>" in forest
    assert not recwarn.list

    saved = {path.read_bytes() for path in folder.iterdir()}
    assert {base64.b64decode(link.partition(",")[2]) for link in page.links if "," in link} <= saved
    cells = {c for data in saved for row in csv.reader(io.StringIO(data.decode())) for c in row}
    assert "'=1+1" in cells
    assert not any(cell.startswith("=") for cell in cells)


def test_sections_appear_only_with_their_data_and_old_tables_go(tmp_path):
    made, out = draw(0, 40, (0.6, 0.4, 0)), tmp_path / "report.html"
    bare = Report(settings_of(made), "", "0" * 64)
    folder = write_report(replace(bare, assessment=assess(made, 100)), out)
    assert {"ROC curves", "undefined"} <= set(Page(out).texts)
    assert not {"Forest plot", "Training", "Participants"} & set(Page(out).texts)
    *_, absent = csv.DictReader((folder / "classes.csv").open())
    assert (absent["Class"], absent["AUC"], absent["AUC, low"]) == ("c", "undefined", "")

    write_report(bare, out)
    assert "has not been scored" in Page(out).text
    assert [path.name for path in folder.iterdir()] == ["plan.csv"]


def test_names_stay_text_in_a_spreadsheet_and_numbers_stay_numbers():
    write_csv([["=1+1.png", " @x", "-a", -0.5]], file := io.StringIO())
    assert file.getvalue() == "'=1+1.png,' @x,'-a,-0.5\n"


def test_names_stay_text_in_the_model_card():
    settings = settings_of(replace(draw(0, 1), classes=("a|b", "[c](d)", "<e>")), "*f*")
    card = model_card(settings, "0" * 64, 3, "1" * 64, "federated", Calibration())
    assert r"| Classes | a\|b, \[c\](d), \<e\> |" in card
    assert card.startswith(r"# \*f\*")
    assert "not the final model" in card


def test_a_report_is_written_without_pytorch():
    code = "import sys, peerward_agent.jobs.study_report; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
