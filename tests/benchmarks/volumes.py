"""Generated CT volumes, since no public volumes with outcomes are at hand."""

import csv

import nibabel
import numpy as np

SIDE = 128


def write_volume(path, rng, slices=8, opacity=0.0, nodule=None):
    """Ground glass fills about `opacity` of the lungs. `nodule` is (slice, row, column)."""
    z, y, x = np.mgrid[-1 : 1 : slices * 1j, -1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    x, y = x / rng.uniform(0.9, 1.05), y / rng.uniform(0.9, 1.05)
    body = np.hypot(x / 0.85, y / 0.62) < 1
    lungs = np.sqrt(((np.abs(x) - 0.36) / 0.27) ** 2 + (y / 0.42) ** 2 + (z / 1.6) ** 2) < 1
    units = np.where(lungs, -850.0, np.where(body, 40.0, -1000.0))
    grain = rng.random((slices, 16, 16)).repeat(SIDE // 16, 1).repeat(SIDE // 16, 2)
    units += 350 * lungs * (grain < opacity) + rng.normal(0, 15, units.shape)
    if nodule:
        depth, row, column = nodule
        units[depth, row - 3 : row + 4, column - 3 : column + 4] = 900
    # NIfTI's axes run to the patient's right, front and head: each the reverse of ours.
    voxels = units[::-1, ::-1, ::-1].T.astype(np.int16)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([2.8, 2.8, 20, 1])), path)


def write_cohort(folder, count, slices, seed):
    """Those who die have more ground glass, with some overlap. Gives the table."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows = np.random.default_rng(seed), [("image", "label", "patient")]
    for number in range(count):
        died = number % 2
        opacity = rng.uniform(0.2, 0.6) if died else rng.uniform(0, 0.3)
        write_volume(folder / f"{number}.nii", rng, slices, opacity)
        rows.append((f"{number}.nii", "deceased" if died else "alive", f"p{seed}-{number}"))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv"
