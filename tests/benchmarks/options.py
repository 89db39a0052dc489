"""What privacy, secure aggregation and volumes cost in a whole `simulate`, small and large.

Four sites train a ResNet-18 from random weights, for four rounds.
"""

from statistics import median

from tests.benchmarks import reference
from tests.benchmarks.running import PEERWARD, RESNET, deal, simulate, timed
from tests.benchmarks.volumes import write_cohort

SITES, SMALL, LARGE = 4, 25, 500
MASKED = {"secure_aggregation": True}
PRIVACY = {
    "plain": {},
    "patient level": {"level": "patient", "epsilon": 8},
    "masked": MASKED,
    "site level, masked": MASKED | {"level": "site", "epsilon": 8},
}
VOLUMES = (12, 8), (40, 200)
"""At each site, and their slices."""


def times(name, work, tables, train, **keys):
    model = {"backbone": RESNET, "image_size": reference.SIZE, "pretrained": False, "train": train}
    ran = simulate(work, tables, model=model, training={"rounds": 4}, **keys)
    later = median(entry["seconds"] for entry in ran["rounds"][1:])
    return {f"{name}: whole": ran["wall_s"], f"{name}: a later round": later}


def measure(folder, work):
    found = {"demo": timed(*PEERWARD, "demo", "--out", work / "demo", "--json")["wall_s"]}
    everything = [folder / "skewed-test.csv", *reference.tables(folder)]
    for train, images in ("head", SMALL), ("head", LARGE), ("all", SMALL):
        tables = deal(everything, SITES, images, work)
        for name, privacy in PRIVACY.items():
            found |= times(
                f"{train}, {images} images, {name}", work, tables, train, privacy=privacy
            )
    for count, slices in VOLUMES:
        tables = [write_cohort(work / f"{slices}-{n}", count, slices, n) for n in range(SITES)]
        data = {"split": [1, 0, 0], "ct_unit": "volume", "lung_crop": True}
        name = f"head, {count} volumes of {slices} slices"
        found |= times(name, work, tables, "head", classes=["alive", "deceased"], data=data)
    return found
