"""A pipeline also applies to a file's images of other shapes."""

import numpy as np
import pytest
import tifffile

from srf_studio import apply_pipeline, read, write
from srf_studio.document.saving import open_document, save_picture
from srf_studio.pipeline.node import create_node

FIRST = np.arange(8 * 9, dtype=np.uint8).reshape(8, 9)
SECOND = np.arange(2 * 5 * 6, dtype=np.uint8).reshape(2, 5, 6)
ROTATION = "rotate", {"angle": 90}


@pytest.fixture
def source_path(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(FIRST, metadata={"axes": "YX", "PhysicalSizeX": 1, "PhysicalSizeY": 1})
        tiff.write(SECOND, metadata={"axes": "ZYX", "PhysicalSizeX": 2, "PhysicalSizeY": 3})
    return tmp_path / "a.ome.tif"


def test_only_steps_without_a_region_apply_to_other_images(tmp_path, source_path):
    steps = [
        ("levels", {"white": 9, "mask": FIRST > 9}),
        ("crop", {"rect": (0, 0, 4, 4)}),
        ROTATION,
    ]
    result = apply_pipeline(read(source_path), steps, progress=lambda *_: None)
    write(tmp_path / "b.ome.tif", result)
    (page,) = read(tmp_path / "b.ome.tif").other_pages
    np.testing.assert_array_equal(page.pixels, np.rot90(SECOND, axes=(1, 2)))
    assert page.metadata.calibrated_pixel_size == pytest.approx((3, 2))


def test_saving_a_document_renders_other_images(tmp_path, source_path):
    document = open_document(source_path)
    document.append_node(create_node(*ROTATION))
    save_picture(document, tmp_path / "b.ome.tif")
    (page,) = read(tmp_path / "b.ome.tif").other_pages
    np.testing.assert_array_equal(page.pixels, np.rot90(SECOND, axes=(1, 2)))


def test_pages_of_a_plain_tiff_are_unchanged(tmp_path):
    for pixels in (FIRST, SECOND[0]):
        tifffile.imwrite(tmp_path / "a.tif", pixels, append=True, metadata=None)
    (page,) = apply_pipeline(read(tmp_path / "a.tif"), [ROTATION]).other_pages
    np.testing.assert_array_equal(page.pixels, SECOND[0])
