"""A reader of the manual at a hospital: the files that its pages name, and a terminal."""

import io
import os
import shlex
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import openpyxl

from peerward_agent.imaging import scanners, synthetic
from tests import in_process
from tests.docs.pages import PAGES
from tests.docs.unrun import excuse

CLASSES = dict(zip(("normal", "bacterial", "viral"), synthetic.CLASSES, strict=True))
PATIENTS = 36


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Desk:
    """`printed` is shared by all desks, and has the output of each command that was run."""

    def __init__(self, site, printed):
        self.site, self.printed, self.placeholders, self.rows = site, printed, {}, []
        self.folder = site.home.with_name(f"desk of {site.name}")
        self.folder.mkdir()

    def follow(self, page, *starts):
        """The page's commands that start so, in that order; or else all that nobody has run."""
        shown = [command for command in PAGES[page].commands if not excuse(command)]
        chosen = [] if starts else [command for command in shown if command not in self.printed]
        for start in starts:
            found = dict.fromkeys(c for c in shown if c.startswith(f"peerward {start}"))
            assert found, f"{page} does not show `peerward {start}`"
            chosen += found
        for command in chosen:
            self.printed[command] = self._run(page, command)
        return self.printed[chosen[-1]]

    def _run(self, page, command):
        filled = command
        for placeholder, value in self.placeholders.items():
            filled = filled.replace(placeholder, value)
        words, _, target = filled.partition(" '>' ")
        program, *words = shlex.split(words)
        assert program == "peerward", f"{page}: run `{command}`, or list it in unrun.py"
        if words[0] == "run":
            self.site.start(*words[1:], discovery=True)
            assert self.site.status(), f"{page}: `{command}` failed"
            return ""
        environment = {"PEERWARD_HOME": str(self.site.home), "XDG_DATA_HOME": str(self.folder)}
        with chdir(self.folder), mock.patch.dict(os.environ, environment):
            out = in_process.command(*words, stdin=Terminal("y\n")).stdout
        if target:
            (self.folder / target).write_text(out, "utf-8")
        return out

    def write_export(self, scanner):
        """A scanner's DICOM with no file endings, and a spreadsheet of accession numbers."""
        rng, book = np.random.default_rng(scanner), openpyxl.Workbook()
        book.active.append(["Accession Number", "Patient ID", "Diagnosis"])
        (self.folder / "export/DICOM").mkdir(parents=True)
        for number in range(PATIENTS):
            label, drawn = list(CLASSES.items())[number % len(CLASSES)]
            patient, path = f"{12345 + number:07}", Path(f"export/DICOM/IM{number + 1:04}")
            picture = synthetic.radiograph([drawn], rng)
            image = scanners.radiograph(picture, scanner, patient, synthetic.NOTICE)
            image.AccessionNumber, image.StudyDate = f"2024{patient}", f"2024{number % 12 + 1:02}01"
            image.save_as(self.folder / path, enforce_file_format=True)
            book.active.append([image.AccessionNumber, patient, label])
            self.rows.append((self.folder / path, label))
        book.save(self.folder / "labels.xlsx")

    def write_table(self, name, rows, header=("image", "label")):
        lines = (";".join(map(str, row)) for row in (header, *rows))
        (self.folder / name).write_text("\n".join(lines), "utf-8")
