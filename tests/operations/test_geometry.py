"""`crop` and `rotate`, against NumPy and SciPy."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import srf_studio as srf
from srf_studio.operations import get_operation


def rotate_image(image, angle):
    return srf.apply_pipeline(image, [("rotate", {"angle": angle})])


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2"])
def test_crop_and_quarter_turns_are_lossless(random_pixels, dtype):
    image = random_pixels((7, 600, 5), dtype)
    cropped = srf.apply_pipeline(image, [("crop", {"rect": (1, 2, 5, 590)})])
    np.testing.assert_array_equal(cropped, image[1:5, 2:590], strict=True)
    for turns in (-1, 0, 1, 2, 3, 4):
        np.testing.assert_array_equal(rotate_image(image, 90 * turns), np.rot90(image, turns))


@pytest.mark.parametrize("rect", [(0, 0, 9, 8), (-1, 0, 4, 4), (3, 3, 3, 5), (1, 2, 3)])
def test_invalid_rect_is_rejected(rect):
    with pytest.raises(srf.InvalidInputError, match=r"rect.*top, left, bottom, right"):
        srf.apply_pipeline(np.zeros((8, 8)), [("crop", {"rect": rect})])


@pytest.mark.parametrize("angle", [7, -20, 95])
def test_straightening_matches_scipy_and_has_no_empty_corners(angle):
    rows, columns = np.mgrid[:90, :120]
    image = 2 + np.sin(rows / 9) * np.cos(columns / 13)
    result = rotate_image(image, angle)
    radians = np.radians(angle)
    matrix = np.array([[np.cos(radians), np.sin(radians)], [-np.sin(radians), np.cos(radians)]])
    offset = (np.array(image.shape) - 1) / 2 - matrix @ (np.array(result.shape) - 1) / 2
    expected = ndimage.affine_transform(image, matrix, offset, result.shape, mode="nearest")
    np.testing.assert_allclose(result, expected, atol=0.02)
    assert max(result.shape) / min(result.shape) == pytest.approx(4 / 3, abs=0.02)
    corners = (np.array([[1, 1], [1, -1]]) * result.shape / 2) @ matrix.T
    assert np.abs(corners / image.shape * 2).max() == pytest.approx(0.99, abs=0.01)


def test_color_under_transparent_pixels_does_not_bleed():
    image = np.full((40, 40, 4), (0, 0, 200, 255), np.uint8)
    image[:, 20:] = (255, 0, 0, 0)
    result = rotate_image(image, 10)
    assert result[result[..., 3] > 127, 0].max() == 0


def test_automatic_angle_undoes_a_tilt():
    rows, columns = np.mgrid[:300, :400]
    grid = np.where((rows // 70 + columns // 90) % 2, 60, 190).astype(np.uint8)
    estimate_parameters = get_operation("rotate").estimate_parameters
    tilted = srf.Picture.from_image(rotate_image(grid, 4))
    assert estimate_parameters(tilted).angle == pytest.approx(-4, abs=0.15)
    assert estimate_parameters(srf.Picture.from_image(grid * 0)).angle == 0


def test_voxel_size_follows_crop_and_rotation(tmp_path, random_pixels):
    pixels = random_pixels((2, 10, 16), np.uint16)
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata={"axes": "ZYX", **sizes})
    steps = [("crop", {"rect": (1, 2, 9, 14)}), ("rotate", {"angle": 90})]
    srf.write(tmp_path / "b.ome.tif", srf.apply_pipeline(srf.read(tmp_path / "a.ome.tif"), steps))
    with tifffile.TiffFile(tmp_path / "b.ome.tif") as tiff:
        np.testing.assert_array_equal(tiff.asarray(), np.rot90(pixels[:, 1:9, 2:14], axes=(1, 2)))
        header = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [header[name] for name in sizes] == [0.5, 0.25, 2]
