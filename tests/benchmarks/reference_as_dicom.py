"""Convert the reference task to DICOM, each site in another encoding.

python -m tests.benchmarks.reference_as_dicom OUT
"""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from peerward_agent.imaging import scanners
from tests.agent.imaging.encodings import as_bytes, compress
from tests.agent.imaging.exports import SHARED, write

# The table, its scanner, its compression, and whether its files have a preamble and an ending.
SITES = [
    ("skewed-1", 0, "jpeg-2000", True),
    ("skewed-2", 1, None, False),
    ("skewed-3", 2, "jpeg-lossless", True),
    ("skewed-test", 3, "jpeg-ls", True),
]


def convert(out):
    for table, scanner, compression, tidy in SITES:
        with (SHARED / "cxr" / f"{table}.csv").open(newline="") as stream:
            rows = list(csv.DictReader(stream))
        lines = ["image,label"]
        for row in rows:
            with Image.open(SHARED / "cxr" / row["image"]) as jpeg:
                grey = np.asarray(jpeg.convert("L"))
            stem = Path(row["image"]).stem
            image = scanners.radiograph(grey, scanner, stem, "Converted from JPEG")
            if compression:
                compress(image, compression)
            name = f"{table}/{stem}{'.dcm' if tidy else ''}"
            write(out / name, as_bytes(image, preamble=tidy))
            lines.append(f"{name},{row['label']}")
        write(out / f"{table}.csv", "\n".join(lines) + "\n")
        values = scanners.ENCODINGS[scanner]
        print(f"{table}.csv: {len(rows)} images, {values}, {compression or 'no preamble'}")


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
