"""CT as volumes. These are drawn phantoms; test_real_files.py has the real series."""

import nibabel
import numpy as np
import pytest
from pydicom import Dataset, uid

from peerward_agent.jobs.ingest import read_inputs
from peerward_agent.progress import silent
from tests.agent.imaging.encodings import as_bytes, with_pixels
from tests.agent.imaging.exports import chest, ct_series, ct_slice, picture, png, study, write

DEPTHS = list(range(40, -41, -10))


@pytest.fixture
def read(cache, warm_decoders):
    def run(path, **data):
        cases, skipped = read_inputs([path], study(**data), cache, silent)
        return cases, cases.pixels(range(len(cases)))[0].astype(int), skipped

    return run


@pytest.fixture
def clean(read, tmp_path):
    return read(ct_series(tmp_path / "clean", DEPTHS))[1]


def test_slices_run_from_head_to_feet_in_hounsfield_units(read, tmp_path):
    folder = ct_series(tmp_path, [0, 30, -20, 10, -10, 20])
    cases, pixels, _ = read(folder, lung_crop=False, ct_window=(-600, 1500))
    assert [case.slices for case in cases] == [6]
    assert (np.diff(pixels[:, 18, 15]) < 0).all()
    assert pixels[3, 16, 11] == round((-850 + 1350) / 1499 * 255)
    assert read(folder, lung_crop=False, ct_window=(40, 400))[1][3, 16, 11] == 0


def test_each_slice_has_its_own_rescale(read, clean, tmp_path):
    for at, depth in enumerate(DEPTHS):
        write(tmp_path / "ct" / f"{at}", as_bytes(ct_slice(chest(depth), depth, -100 * at)))
    np.testing.assert_array_equal(read(tmp_path / "ct")[1], clean)


def test_localisers_duplicates_and_dose_reports_are_left_out(read, clean, tmp_path):
    folder = ct_series(tmp_path / "ct", DEPTHS + DEPTHS[2:5])
    scout = {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    write(folder / "scout", as_bytes(ct_slice(chest(3), 5, **scout)))
    report = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "Modality": "CT"}
    exam = {"PatientID": "P1", "StudyInstanceUID": "1.2.3"}
    write(folder / "dose", as_bytes(with_pixels(picture(1), **report, **exam)))
    _, pixels, skipped = read(folder)
    np.testing.assert_array_equal(pixels, clean)
    assert {one.reason.split()[1] for one in skipped} == {"localiser", "screenshot,"}


def test_uneven_gaps_are_sampled_evenly_in_millimetres(read, tmp_path):
    even = read(ct_series(tmp_path / "even", [40, 20, 0, -20, -40]), ct_slices=5)[1]
    uneven = ct_series(tmp_path / "uneven", [40, 38, 36, 34, 32, 30, 20, 0, -20, -40])
    np.testing.assert_array_equal(read(uneven, ct_slices=5)[1], even)


def test_gantry_tilt_is_undone(read, clean, tmp_path):
    down = np.array([0, np.cos(0.412), -np.sin(0.412)])
    for depth in DEPTHS:
        # Each slice begins further along its own columns, so the body slides up the picture.
        rows = round(depth * down[2] / 4)
        units = np.roll(chest(depth), -rows, axis=0)
        axes = [1, 0, 0, *down.round(6)]
        write(
            tmp_path / "ct" / f"{depth}",
            as_bytes(ct_slice(units, depth, ImageOrientationPatient=axes)),
        )
    np.testing.assert_array_equal(read(tmp_path / "ct")[1], clean)


def test_a_patient_lying_prone_is_turned_over(read, clean, tmp_path):
    for depth in DEPTHS:
        image = ct_slice(
            chest(depth)[::-1, ::-1], depth, ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]
        )
        write(tmp_path / "ct" / f"{depth}", as_bytes(image))
    np.testing.assert_array_equal(read(tmp_path / "ct")[1], clean)


def test_slices_with_no_position_go_by_their_numbers(read, clean, tmp_path):
    for number, depth in enumerate(DEPTHS):
        image = ct_slice(chest(depth), depth, InstanceNumber=number + 1)
        del image.ImagePositionPatient
        write(tmp_path / "ct" / f"{number * 7 % 9}", as_bytes(image))
    np.testing.assert_array_equal(read(tmp_path / "ct")[1], clean)


def test_an_enhanced_file_is_the_same_volume(read, clean, tmp_path):
    def groups(**sequences):
        item = Dataset()
        for keyword, values in sequences.items():
            setattr(item, keyword, [Dataset()])
            item[keyword][0].update(values)
        return item

    depths = DEPTHS[::2] + DEPTHS[1::2]
    stored = np.stack([chest(depth) + 1000 + depth for depth in depths]).astype(np.int16)
    image = with_pixels(stored, SOPClassUID=uid.EnhancedCTImageStorage, Modality="CT")
    image.SharedFunctionalGroupsSequence = [
        groups(PlaneOrientationSequence={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
    ]
    image.PerFrameFunctionalGroupsSequence = [
        groups(
            PlanePositionSequence={"ImagePositionPatient": [0, 0, depth]},
            PixelValueTransformationSequence={"RescaleSlope": 1, "RescaleIntercept": -1000 - depth},
        )
        for depth in depths
    ]
    np.testing.assert_array_equal(read(write(tmp_path / "ct.dcm", as_bytes(image)))[1], clean)


@pytest.mark.parametrize("axes", ["LPS", "RAS", "SPL"])
def test_nifti_is_the_same_volume_whichever_way_its_axes_run(read, clean, tmp_path, axes):
    voxels = np.stack([chest(depth).T for depth in reversed(DEPTHS)], axis=-1)
    image = nibabel.Nifti1Image(voxels, np.diag([-4, -4, 10, 1]))
    wanted = nibabel.orientations.axcodes2ornt(axes)
    turn = nibabel.orientations.ornt_transform(nibabel.io_orientation(image.affine), wanted)
    image.as_reoriented(turn).to_filename(tmp_path / "ct.nii.gz")
    np.testing.assert_array_equal(read(tmp_path / "ct.nii.gz")[1], clean)


@pytest.mark.parametrize(
    ("depths", "header"),
    [
        (range(40, -41, -20), {"ConvolutionKernel": "LUNG"}),
        (range(10, -11, -2), {}),
        (range(40, -41, -5), {"ImageType": ["DERIVED", "SECONDARY", "MIP"]}),
        (range(60, -61, -5), {"SeriesDescription": "Abdomen 5mm"}),
        (range(40, -41, -5), {"Modality": "PT"}),
        (DEPTHS, {"SeriesNumber": 7}),
    ],
    ids=["thicker", "shorter", "derived", "abdomen", "not CT", "later"],
)
def test_the_series_is_chosen_by_the_stated_rule(read, tmp_path, depths, header):
    ct_series(tmp_path / "a", depths, SeriesInstanceUID="1.2.3.0", **header)
    ct_series(tmp_path / "b", DEPTHS, SeriesNumber=2)
    cases, _, skipped = read(tmp_path)
    assert [case.image for case in cases] == [str(tmp_path / "b")]
    assert [one.image for one in skipped] == [str(tmp_path / "a")]


def test_the_crop_drops_what_is_above_below_and_around_the_lungs(read, tmp_path):
    folder = ct_series(tmp_path, range(100, -201, -10))
    cropped, whole = read(folder)[1], read(folder, lung_crop=False)[1]
    assert (len(cropped), len(whole)) == (11, 31)
    assert (whole[10, 16, [0, -1]] < 100).all()
    assert (cropped[5, 16, [0, -1]] > 200).all()
    assert (cropped[5, 20] < 100).sum() > 1.5 * (whole[10, 18, 6:-6] < 100).sum()


def test_a_lung_with_no_air_stays_inside_the_crop(read, clean, tmp_path):
    for depth in DEPTHS:
        write(
            tmp_path / "ct" / f"{depth}", as_bytes(ct_slice(chest(depth, white_lung=True), depth))
        )
    np.testing.assert_array_equal(read(tmp_path / "ct")[1][:, :, 18:], clean[:, :, 18:])


def test_by_slice_each_is_a_case_as_if_it_were_given_alone(read, tmp_path):
    cases, pixels, _ = read(ct_series(tmp_path, DEPTHS), ct_unit="slice")
    assert [(case.slices, case.slice_index) for case in cases] == [(1, at) for at in range(9)]
    assert len({case.id for case in cases}) == 9
    np.testing.assert_array_equal(read(tmp_path / "IM4", ct_unit="slice")[1][0], pixels[4])


def test_one_damaged_slice_is_done_without_and_many_are_not(take, tmp_path):
    for name, damaged in (("one", 1), ("many", 5)):
        folder = ct_series(tmp_path / name, range(40, -41, -4), PatientID=name)
        for at in range(3, 3 + damaged):
            write(folder / f"IM{at}", (folder / f"IM{at}").read_bytes()[:-500])
    findings, cases = take(write(tmp_path / "t.csv", "image,label\none,normal\nmany,normal"))
    assert [(case.image, case.slices) for case in cases] == [("one", 20)]
    assert "Unreadable slices were left out of one." in findings.warnings
    assert findings.excluded == {"unreadable": 1}


def test_key_slices_of_several_series_each_get_an_answer(read, tmp_path):
    for depth in (0, 10, 20):
        ct_series(tmp_path / str(depth), [depth], SeriesInstanceUID=f"1.2.{depth}")
    cases, _, skipped = read(tmp_path)
    assert ([case.slices for case in cases], skipped) == ([1, 1, 1], [])


def test_pictures_in_a_rows_folder_are_slices_in_the_order_of_their_names(take, tmp_path):
    for number in range(8, 13):
        png(tmp_path / "ct" / f"slice{number}.png", number)
    _, cases = take(write(tmp_path / "t.csv", "image,label\nct,normal\nct/slice10.png,normal"))
    pixels, counts = cases.pixels([0, 1])
    assert counts.tolist() == [5, 1]
    np.testing.assert_array_equal(pixels[2], pixels[5])
