"""Conversions required by an output format are reported and preserve appearance."""

import numpy as np
import pytest
import tifffile

from srf_studio import Picture, read, write
from srf_studio.core.picture import CMYK, RGB
from srf_studio.files.conversion import PlaneLossError, describe_conversions


def round_trip_with_warning(path, picture, warning_pattern):
    with pytest.warns(UserWarning, match=warning_pattern):
        write(path, picture)
    return read(path).pixels


def test_no_conversions_for_lossless_output(random_pixels):
    assert (
        describe_conversions(Picture.from_image(random_pixels((4, 4, 4), np.uint16)), "a.png") == []
    )
    assert (
        describe_conversions(Picture.from_image(random_pixels((4, 4, 5), np.float32)), "a.tif")
        == []
    )


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("f4", 1), ("f8", 1e-9)])
def test_bit_depth_is_scaled_from_the_value_range(tmp_path, dtype, white):
    ramp = np.arange(256).reshape(16, 16)
    pixels = (ramp * (white / 255)).astype(dtype)
    np.testing.assert_array_equal(
        round_trip_with_warning(tmp_path / "a.bmp", pixels, "to 8 bits"), ramp
    )


def test_floats_convert_to_uint16_with_opaque_alpha(tmp_path):
    pixels = np.ones((1, 2, 4), np.float32)
    pixels[0, :, :3] = [[0], [300]]
    saved = round_trip_with_warning(tmp_path / "a.png", pixels, "0 to 300 is scaled to 16 bits")
    assert saved.tolist() == [[[0, 0, 0, 65535], [65535] * 4]]


def test_alpha_is_composited_on_white(tmp_path):
    pixels = np.array([[[200, 0, 0, 255], [200, 0, 0, 0], [0, 0, 0, 128]]], np.uint8)
    saved = round_trip_with_warning(tmp_path / "a.ppm", pixels, "transparency")
    assert saved.tolist() == [[[200, 0, 0], [255, 255, 255], [127, 127, 127]]]
    assert pixels[0, 1].tolist() == [200, 0, 0, 0]


def test_cmyk_converts_to_rgb(tmp_path):
    cyan = Picture(np.array([[[255, 0, 0, 0]]], np.uint8), "YXS", CMYK)
    assert round_trip_with_warning(tmp_path / "a.png", cyan, "CMYK").tolist() == [[[0, 255, 255]]]


def test_infrared_is_not_saved_as_alpha(tmp_path, random_pixels):
    scan = Picture(random_pixels((4, 4, 4)), "YXS", (*RGB, "extra"))
    saved = round_trip_with_warning(tmp_path / "a.png", scan, "extra channel")
    np.testing.assert_array_equal(saved, scan.pixels[..., :3])


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("i4", 65535), ("f4", 1)])
@pytest.mark.parametrize("brightness", [0.02, 0.1, 0.6])
def test_dark_frames_are_not_stretched(tmp_path, dtype, white, brightness):
    ramp = np.linspace(0, brightness, 256).reshape(16, 16)
    saved = round_trip_with_warning(tmp_path / "a.bmp", (ramp * white).astype(dtype), "8 bits")
    np.testing.assert_allclose(saved, ramp * 255, atol=0.51)


def test_declared_bit_depth_defines_the_scale(tmp_path):
    pixels = np.uint16([[0, 1024, 2048]])
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(281, "H", 1, 4095)])
    write(tmp_path / "b.tif", read(tmp_path / "a.tif"))
    saved = round_trip_with_warning(tmp_path / "a.bmp", read(tmp_path / "b.tif"), "0 to 4095")
    assert saved.tolist() == [[0, 64, 128]]


def test_write_returns_one_message_for_each_omission(tmp_path, noisy_ramp):
    picture = Picture.from_image(noisy_ramp).with_metadata(
        iptc=b"\x1c\x02\x78\0\x01A", text={"Author": "Zoë", "prompt": "roses"}
    )
    first, second = write(tmp_path / "a.webp", picture, warn=False)
    assert "IPTC" in first
    assert "PNG text (prompt)" in second
    assert "Zoë".encode() in read(tmp_path / "a.webp").metadata.exif
    assert write(tmp_path / "a.png", picture) == []


def test_multiple_planes_raise_plane_loss_error(tmp_path, random_pixels):
    stack = Picture(random_pixels((3, 4, 5)), "ZYX", ("grey",))
    for picture in (stack, random_pixels((4, 5, 2))):
        with pytest.raises(
            PlaneLossError, match=r"a\.png: PNG would keep only one of the . planes"
        ):
            write(tmp_path / "a.png", picture)
    assert not list(tmp_path.iterdir())
    write(tmp_path / "a.png", stack.only((1,)))
    np.testing.assert_array_equal(read(tmp_path / "a.png").pixels, stack.pixels[1])


def test_dimension_above_format_limit_raises():
    with pytest.raises(ValueError, match="WebP is limited to 16,383 pixels per side"):
        describe_conversions(Picture.from_image(np.zeros((1, 20_000), np.uint8)), "a.webp")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_8_bit_range_in_wider_dtype_is_not_stretched(tmp_path, dtype):
    ramp = np.arange(40, 210).reshape(10, 17)
    saved = round_trip_with_warning(tmp_path / "a.bmp", ramp.astype(dtype), "0 to 255 is scaled")
    np.testing.assert_array_equal(saved, ramp)
