import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

import srf_studio as srf
from srf_studio.batch.recipe import Recipe
from srf_studio.core.picture import Picture
from srf_studio.files.camera_data import describe_camera_data
from srf_studio.files.thumbnails import read_thumbnail
from srf_studio.pipeline.export import ExportOptions, convert_for_export
from srf_studio.pipeline.node import create_node
from tests.synthetic_dng import create_scene, simulate_samples, write_dng


@pytest.fixture
def portrait_path(tmp_path):
    """A JPEG with camera data, stored sideways, whose upright top half is white."""
    exif = Image.Exif()
    exif.update({Base.Make: "NIKON CORPORATION", Base.Model: "NIKON D800", Base.Orientation: 6})
    exif[IFD.Exif] = {Base.ISOSpeedRatings: 6400, Base.ExposureTime: 0.004, Base.FNumber: 2.8}
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:, :64] = 255
    Image.fromarray(pixels).save(path := tmp_path / "portrait.jpg", exif=exif)
    return path


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_srgb_red_has_published_display_p3_coordinates(dtype):
    white = 1 if dtype == np.float32 else np.iinfo(dtype).max
    red = Picture.from_image(np.full((2, 3, 4), (white, 0, 0, white), dtype))
    result = convert_for_export(red, ExportOptions(color_space="display-p3"))
    np.testing.assert_allclose(result.pixels[0, 0] / white, (0.9175, 0.2003, 0.1386, 1), atol=0.006)


def test_reduction_ignores_transparent_colors_and_keeps_physical_size():
    pixels = np.full((4, 8, 4), (200, 0, 0, 255), np.uint8)
    pixels[:, ::2] = 0, 255, 0, 0
    picture = Picture.from_image(pixels).with_metadata(resolution=(300, 300))
    result = convert_for_export(picture, ExportOptions(max_size=4))
    np.testing.assert_allclose(result.pixels, np.full((2, 4, 4), (200, 0, 0, 128)), atol=1)
    assert result.metadata.dpi == (150, 150)
    assert convert_for_export(picture, ExportOptions(max_size=100)).size == (4, 8)


def test_camera_data_is_described_and_removable(portrait_path, tmp_path):
    picture = srf.read(portrait_path)
    assert describe_camera_data(picture.metadata) == ["ISO 6400  1/250 s  f/2.8", "NIKON D800"]
    srf.write(tmp_path / "a.jpg", convert_for_export(picture, ExportOptions(keeps_metadata=False)))
    assert b"NIKON" not in (tmp_path / "a.jpg").read_bytes()


def test_raw_file_is_developed_into_export_color_space():
    options, develop = ExportOptions(color_space="prophoto"), create_node("develop")
    assert Recipe([develop], export=options).nodes[0].parameters.color_space == "prophoto"
    assert Recipe([develop, create_node("levels")], export=options).nodes[0] == develop


def test_thumbnails_are_upright(portrait_path, tmp_path):
    thumbnail = read_thumbnail(portrait_path, 16)
    assert thumbnail.shape == (16, 8, 3)
    assert thumbnail[:6].min() > 240 > 15 > thumbnail[10:].max()
    raw_path = write_dng(tmp_path / "a.dng", simulate_samples(create_scene()))
    srf.write(tmp_path / "with preview.dng", srf.read(raw_path))
    np.testing.assert_allclose(
        *(
            read_thumbnail(path, 24).astype(int)
            for path in (raw_path, tmp_path / "with preview.dng")
        ),
        atol=8,
    )
