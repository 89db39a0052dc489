"""The same picture, however it was stored."""

import gzip
import shutil
import subprocess
from io import BytesIO

import imagecodecs
import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid

from peerward_agent.imaging.decoding.prepare import Picture, scaled
from peerward_agent.imaging.disk import FileRef, Unreadable
from peerward_agent.imaging.formats.original import Original
from tests.agent.imaging import encodings
from tests.agent.imaging.encodings import Encoding, as_bytes, encapsulate, encode, with_pixels
from tests.agent.imaging.exports import picture, write

PICTURE = picture(1)
# pydicom's remarks on files that are odd on purpose.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("pictures") / "no-ending"

    def grey(data):
        frame = Original([FileRef(str(write(path, data)))]).open()[1][0]
        return frame.grey().astype(int)

    return grey


def saved(image, file_format, **options):
    stream = BytesIO()
    image.save(stream, file_format, **options)
    return stream.getvalue()


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 1000),
    st.builds(
        Encoding,
        st.integers(8, 16),
        st.booleans(),
        st.sampled_from([*encodings.PLAIN, *encodings.COMPRESSED]),
        st.sampled_from(encodings.INVERSIONS),
        st.sampled_from(encodings.MODALITIES),
        st.sampled_from(encodings.VOIS),
        *[st.booleans()] * 4,
    ),
)
def test_any_dicom_encoding_gives_the_picture_back(read, seed, how):
    np.testing.assert_array_equal(read(encode(picture(seed), how)), picture(seed))


@pytest.mark.skipif(not shutil.which("dcmcjpeg"), reason="dcmtk is not installed")
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "command",
    ["dcmcjpeg +e1", "dcmcjpeg +el +sv 6 +fs 1 -ot", "dcmcjpls", "dcmcrle", "dcmconv +tb"],
)
def test_files_that_dcmtk_compressed_give_the_picture_back(read, tmp_path, command, signed):
    how = Encoding(signed=signed, inversion="MONOCHROME1", voi="table")
    plain = write(tmp_path / "plain.dcm", encode(PICTURE, how))
    subprocess.run([*command.split(), plain, tmp_path / "out.dcm"], check=True)
    np.testing.assert_array_equal(read((tmp_path / "out.dcm").read_bytes()), PICTURE)


@pytest.mark.parametrize(
    ("bits", "syntax"), [(8, uid.JPEGBaseline8Bit), (12, uid.JPEGExtended12Bit)]
)
def test_lossy_jpeg_reads_at_eight_and_twelve_bits(read, bits, syntax):
    stored = PICTURE if bits == 8 else PICTURE.astype(np.uint16) * 16
    image = with_pixels(stored, WindowCenter=2 ** (bits - 1), WindowWidth=2**bits)
    image.BitsStored, image.HighBit = bits, bits - 1
    encapsulate(image, syntax, imagecodecs.jpeg8_encode(stored, level=100, bitspersample=bits))
    assert np.abs(read(as_bytes(image)) - PICTURE).max() <= 2


@pytest.mark.parametrize("header_says", ["RGB", "YBR_FULL_422"])
@pytest.mark.parametrize("codestream_holds", ["RGB", "YCbCr"])
def test_grey_in_a_colour_jpeg_reads_whatever_the_header_claims(
    read, header_says, codestream_holds
):
    colour = np.dstack([PICTURE] * 3)
    image = with_pixels(colour, "RGB")
    image.PhotometricInterpretation = header_says
    jpeg = saved(Image.fromarray(colour), "JPEG", quality=100, keep_rgb=codestream_holds == "RGB")
    encapsulate(image, uid.JPEGBaseline8Bit, jpeg)
    assert np.abs(read(as_bytes(image)) - PICTURE).max() <= 2


def test_a_subsampled_jpeg_with_no_marker_is_not_rgb_whatever_the_header_claims(read):
    colour = np.stack([picture(1)] * 3, axis=-1)
    jpeg = bytes(imagecodecs.jpeg8_encode(colour, level=98, subsampling="420"))
    image = with_pixels(colour, "RGB")
    encapsulate(image, uid.JPEGBaseline8Bit, jpeg[:2] + jpeg[jpeg.index(b"\xff\xdb") :])
    assert np.abs(read(as_bytes(image)) - picture(1).astype(int)).mean() < 1


@pytest.mark.parametrize("planar", [0, 1])
def test_grey_saved_as_rgb_comes_back_exactly(read, planar):
    image = with_pixels(np.dstack([PICTURE] * 3), "RGB")
    if planar:
        image.PlanarConfiguration, image.PixelData = 1, np.stack([PICTURE] * 3).tobytes()
    np.testing.assert_array_equal(read(as_bytes(image)), PICTURE)


@pytest.mark.parametrize("spare", [b"", b"\0\0"])
def test_run_lengths_with_a_byte_to_spare_in_each_segment(read, spare):
    stored = (PICTURE.astype(np.uint16) * 257 // 3).astype(">u2")
    planes = stored.view(np.uint8).reshape(-1, 2).T
    high, low = (imagecodecs.packbits_encode(plane.tobytes()) + spare for plane in planes)
    image = with_pixels(stored.astype(np.uint16))
    offsets = np.array([2, 64, 64 + len(high), *[0] * 13], "<u4")
    encapsulate(image, uid.RLELossless, offsets.tobytes() + high + low)
    np.testing.assert_array_equal(read(as_bytes(image)), PICTURE)


def test_a_picture_in_the_high_bits_is_found_there(read):
    image = with_pixels(PICTURE.astype(np.uint16) << 8 | 5, WindowCenter=2040.5, WindowWidth=4081)
    image.BitsStored, image.HighBit = 12, 15
    np.testing.assert_array_equal(read(as_bytes(image)), PICTURE)


def test_a_window_written_with_a_decimal_comma_is_applied(read):
    image = with_pixels(PICTURE.astype(np.uint16) * 8, WindowCenter="2040.5", WindowWidth=4081)
    halved = read(as_bytes(image).replace(b"2040.5", b"2040,5"))
    assert np.abs(halved - PICTURE / 2).max() <= 0.5


def test_a_sigmoid_window_follows_the_standard(read):
    values = {"WindowCenter": 100, "WindowWidth": 80, "VOILUTFunction": "SIGMOID"}
    expected = 255 / (1 + np.exp(-4 * (PICTURE.astype(float) - 100) / 80))
    assert np.abs(read(as_bytes(with_pixels(PICTURE, **values))) - expected).max() <= 0.51


def _palette():
    image = Image.fromarray(255 - PICTURE).convert("P")
    image.putpalette([255 - level for level in range(256) for _ in range(3)])
    return saved(image, "PNG")


def _hidden_under_alpha():
    noisy = np.where(PICTURE == 0, 200, PICTURE).astype(np.uint8)
    alpha = np.where(PICTURE == 0, 0, 255).astype(np.uint8)
    return saved(Image.fromarray(np.dstack([noisy] * 3 + [alpha])), "PNG")


def _nifti(kind):
    return kind(PICTURE.T.astype(np.int16) * 9, np.eye(4)).to_bytes()


TWELVE_BITS = PICTURE.astype(np.uint16) * 16
OTHER_FORMATS = {
    "PNG": lambda: saved(Image.fromarray(PICTURE), "PNG"),
    "PNG, RGB": lambda: saved(Image.fromarray(PICTURE).convert("RGB"), "PNG"),
    "PNG, grey and alpha": lambda: saved(Image.fromarray(PICTURE).convert("LA"), "PNG"),
    "PNG, 12 of 16 bits": lambda: saved(Image.fromarray(TWELVE_BITS), "PNG"),
    "PNG, 12 of 16 bits, RGB": lambda: imagecodecs.png_encode(np.dstack([TWELVE_BITS] * 3)),
    "PNG, palette": _palette,
    "PNG, transparent": _hidden_under_alpha,
    "BMP": lambda: saved(Image.fromarray(PICTURE), "BMP"),
    "TIFF, LZW": lambda: saved(Image.fromarray(TWELVE_BITS), "TIFF", compression="tiff_lzw"),
    "TIFF, big-endian": lambda: saved(Image.fromarray(TWELVE_BITS.astype(">u2")), "TIFF"),
    "TIFF, float": lambda: saved(Image.fromarray(PICTURE / np.float32(255)), "TIFF"),
    "TIFF, 64-bit float": lambda: imagecodecs.tiff_encode(PICTURE / 255),
    "TIFF, 16-bit float": lambda: imagecodecs.tiff_encode(PICTURE.astype(np.float16)),
    "BigTIFF, 64-bit integers, white is zero": lambda: imagecodecs.tiff_encode(
        -PICTURE.astype(np.int64), bigtiff=True, photometric="miniswhite"
    ),
    "TIFF, white is zero": lambda: saved(Image.fromarray(~TWELVE_BITS), "TIFF", tiffinfo={262: 0}),
    "TIFF, turned": lambda: saved(Image.fromarray(np.rot90(PICTURE)), "TIFF", tiffinfo={274: 6}),
    "NIfTI": lambda: _nifti(nibabel.Nifti1Image),
    "NIfTI-2, gzipped": lambda: gzip.compress(_nifti(nibabel.Nifti2Image)),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_give_the_picture_back(read, name):
    np.testing.assert_array_equal(read(OTHER_FORMATS[name]()), PICTURE)


def test_a_tiff_of_a_kind_that_is_not_read_is_not_called_damaged(read):
    colour = imagecodecs.tiff_encode(np.dstack([PICTURE / 255] * 3), photometric="rgb")
    with pytest.raises(Unreadable, match="kind of TIFF is not supported"):
        read(colour)


@pytest.mark.parametrize(("planes", "axis"), [("contig", -1), ("separate", 0)])
def test_twelve_bits_of_grey_in_a_colour_tiff_are_all_kept(read, planes, axis):
    colour = np.stack([PICTURE.astype(np.uint16) * 16] * 3, axis)
    tiff = imagecodecs.tiff_encode(colour, photometric="rgb", planarconfig=planes)
    np.testing.assert_array_equal(read(bytes(tiff)), PICTURE)


@pytest.mark.parametrize(
    "keyword", ["SamplesPerPixel", "BitsStored", "PixelRepresentation", "PhotometricInterpretation"]
)
def test_an_empty_element_with_one_sensible_value_is_given_it(read, keyword):
    image = with_pixels(PICTURE)
    setattr(image, keyword, None)
    np.testing.assert_array_equal(read(as_bytes(image)), PICTURE)


def test_a_jpeg_is_turned_as_its_exif_says(read):
    exif = Image.Exif()
    exif[274] = 6
    jpeg = saved(Image.fromarray(np.rot90(PICTURE)), "JPEG", quality=100, exif=exif)
    assert np.abs(read(jpeg) - PICTURE).max() <= 2


def test_the_model_cannot_tell_how_wide_the_stored_window_was():
    narrow, wide = (scaled(Picture(p, is_ct=False), 32)[0] for p in (PICTURE, PICTURE // 2 + 40))
    assert np.abs(narrow.astype(int) - wide).max() <= 3
