"""Channel names, colors, times and the pixel size are the same in every format."""

import numpy as np
import pytest
import tifffile

from srf_studio import Picture, read, write
from srf_studio.files.channels import list_channels

RAMP = np.arange(256, dtype=np.uint8)
PIXELS = np.arange(2 * 2 * 4 * 5, dtype=np.uint16).reshape(2, 2, 4, 5)


def describe_channels(picture):
    return [(channel.name, channel.color) for channel in list_channels(picture)]


def test_imagej_luts_are_listed_and_become_ome_colors(tmp_path):
    luts = [np.stack([RAMP, RAMP[::-1], RAMP]), np.stack([0 * RAMP, RAMP, 0 * RAMP])]
    metadata = {"axes": "TCYX", "LUTs": luts, "Labels": ["DAPI", "GFP"], "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, imagej=True, resolution=(4, 4), metadata=metadata)
    picture = read(tmp_path / "a.tif")
    np.testing.assert_array_equal(list_channels(picture)[0].lut, luts[0].T)
    assert describe_channels(picture.only((0, 1))) == [("GFP", "#00ff00")]
    write(tmp_path / "b.ome.tif", picture)
    for result in (picture, read(tmp_path / "b.ome.tif")):
        assert describe_channels(result) == [("DAPI", "#ff00ff"), ("GFP", "#00ff00")]
        assert result.metadata.calibrated_pixel_size == pytest.approx((0.25, 0.25))


def test_ome_colors_and_times_are_read(tmp_path):
    metadata = {
        "axes": "TCYX",
        "Channel": {"Color": [65535, -16776961]},
        "Plane": {"DeltaT": [0, 10, 500, 510], "DeltaTUnit": ["ms"] * 4},
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata=metadata)
    picture = read(tmp_path / "a.ome.tif")
    assert describe_channels(picture) == [("Channel 1", "#0000ff"), ("Channel 2", "#ff0000")]
    assert list_channels(picture)[0].lut[128].tolist() == [0, 0, 128]
    assert picture.metadata.acquisition.frame_times == (0, 0.5)


def test_photo_has_one_white_channel_and_no_calibration():
    picture = Picture.from_image(np.zeros((4, 4, 3))).with_metadata(resolution=(72, 72))
    assert describe_channels(picture) == [("Channel 1", "#ffffff")]
    assert picture.metadata.calibrated_pixel_size is None
