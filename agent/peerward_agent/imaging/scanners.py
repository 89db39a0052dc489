"""Write an 8-bit picture as DICOM, in the ways that different scanners would store it."""

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

ENCODINGS = (
    "12-bit MONOCHROME2 with a window",
    "14-bit MONOCHROME1",
    "signed 16-bit with a negative slope",
    "10-bit with a VOI look-up table",
)


def write_radiograph(
    path: Path, picture: NDArray[np.uint8], scanner: int, patient: str, comment: str
) -> None:
    """Equal arguments give equal bytes."""
    radiograph(picture, scanner, patient, comment).save_as(path, enforce_file_format=True)


def radiograph(picture: NDArray[np.uint8], scanner: int, patient: str, comment: str) -> Dataset:
    kind = scanner % len(ENCODINGS)
    content = hashlib.sha256(picture.tobytes()).hexdigest()
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.SOPClassUID = uid.ComputedRadiographyImageStorage
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        setattr(image, keyword, uid.generate_uid(entropy_srcs=[keyword, patient, content]))
    image.ImageType = ["DERIVED", "SECONDARY"]
    image.Modality, image.BodyPartExamined, image.ViewPosition = "CR", "CHEST", "PA"
    image.PatientID = image.PatientName = patient
    image.Manufacturer, image.ManufacturerModelName = "Peerward", f"Synthetic scanner {scanner}"
    image.ImageComments = comment

    grey = picture.astype(np.int32)
    syntax = uid.ExplicitVRLittleEndian
    if kind == 0:
        image.set_pixel_data(
            (grey * 16).astype(np.uint16), "MONOCHROME2", 12, generate_instance_uid=False
        )
        image.WindowCenter, image.WindowWidth = 2040.5, 4081
    elif kind == 1:
        stored = (1000 + (255 - grey) * 40).astype(np.uint16)
        image.set_pixel_data(stored, "MONOCHROME1", 14, generate_instance_uid=False)
        image.WindowCenter, image.WindowWidth = 6100.5, 10201
        syntax = uid.ImplicitVRLittleEndian
    elif kind == 2:
        signed = (3000 - grey * 20).astype(np.int16)
        image.set_pixel_data(signed, "MONOCHROME2", 16, generate_instance_uid=False)
        image.RescaleSlope, image.RescaleIntercept, image.RescaleType = -0.5, 1500, "US"
        image.WindowCenter, image.WindowWidth = 1275.5, 2551
        syntax = uid.DeflatedExplicitVRLittleEndian
    else:
        image.set_pixel_data(
            (grey * 4).astype(np.uint16), "MONOCHROME2", 10, generate_instance_uid=False
        )
        table = Dataset()
        table.add_new("LUTDescriptor", "US", [1024, 0, 16])
        table.add_new("LUTData", "OW", (np.arange(1024) // 4 * 257).astype("<u2").tobytes())
        image.VOILUTSequence = [table]
    image.file_meta.TransferSyntaxUID = syntax
    return image
