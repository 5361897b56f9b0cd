"""JPEG XL keeps depth, alpha and color; libjxl is the reference for the header code."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from srf_studio import Picture, read, write
from srf_studio.files.color_codes import ColorCodes, get_color_codes
from srf_studio.files.color_spaces import COLOR_SPACES

PROPHOTO = COLOR_SPACES["prophoto"].create_icc_profile()
GRAY = imagecodecs.cms_profile("gray", gamma=1.8)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    ("samples", "icc"),
    [
        (("grey",), b""),
        (("grey", "alpha"), GRAY),
        (("red", "green", "blue"), b""),
        (("red", "green", "blue", "alpha"), PROPHOTO),
    ],
    ids=["gray", "gray-alpha-icc", "rgb", "rgba-icc"],
)
def test_pixels_and_profile_round_trip(tmp_path, random_pixels, dtype, samples, icc):
    white = 1 if dtype == "f4" else np.iinfo(dtype).max
    ramp = np.linspace(0.3, 0.6, 24)[:, None] + np.arange(len(samples)) / 12
    pixels = (np.tile(ramp, (16, 1, 1)) * white).astype(dtype)
    picture = Picture(pixels, "YXS", samples).with_metadata(icc=icc)
    for quality, tolerance in ((None, 0), (98, 0.03 * white)):
        assert write(tmp_path / "a.jxl", picture, quality=quality) == []
        saved = read(tmp_path / "a.jxl")
        assert (saved.samples, saved.pixels.dtype, saved.metadata.icc) == (samples, dtype, icc)
        np.testing.assert_allclose(saved.get_frame(), pixels.astype(float), atol=tolerance)
    write(tmp_path / "a.jxl", picture.with_pixels(noise := random_pixels(pixels.shape, dtype)))
    decoded = imagecodecs.jpegxl_decode((tmp_path / "a.jxl").read_bytes())
    np.testing.assert_array_equal(decoded, noise.squeeze())


@pytest.mark.parametrize("icc", [PROPHOTO, imagecodecs.cms_profile("adobergb")], ids=["v2", "v4"])
def test_metadata_compressed_by_libjxl_is_read(tmp_path, noisy_ramp, icc):
    jpeg, exif = io.BytesIO(), Image.Exif()
    exif[271], exif[274] = "Maker", 6
    Image.fromarray(noisy_ramp).save(jpeg, "JPEG", icc_profile=icc, exif=exif, xmp=b"<a/>")
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode_jpeg(jpeg.getvalue()))
    picture = read(tmp_path / "a.jxl")
    assert (picture.size, picture.metadata.icc, picture.metadata.xmp) == ((64, 48), icc, b"<a/>")
    write(tmp_path / "b.jxl", picture.with_metadata(resolution=(300, 300)))
    saved = read(tmp_path / "b.jxl")
    assert (saved.size, saved.metadata.dpi) == ((64, 48), (300, 300))
    assert b"Maker" in saved.metadata.exif


def test_12_bit_linear_file_is_scaled_and_tagged(tmp_path, random_pixels):
    pixels = random_pixels((8, 9, 3), np.uint16) >> 4
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels, bitspersample=12))
    picture = read(tmp_path / "a.jxl")
    np.testing.assert_allclose(picture.pixels, pixels * (65535 / 4095), atol=0.51)
    assert get_color_codes(picture.metadata.icc) == ColorCodes(1, 8)


def test_invalid_profile_does_not_make_the_file_unreadable(tmp_path, noisy_ramp):
    for icc in (b"junk", GRAY):
        write(tmp_path / "a.jxl", Picture.from_image(noisy_ramp).with_metadata(icc=icc))
        np.testing.assert_array_equal(read(tmp_path / "a.jxl").pixels, noisy_ramp)


def test_animation_is_read_as_a_stack(tmp_path, random_pixels):
    frames = random_pixels((2, 8, 9, 3))
    (tmp_path / "a.jxl").write_bytes(imagecodecs.jpegxl_encode(frames))
    picture = read(tmp_path / "a.jxl")
    assert picture.axes == "TYXS"
    np.testing.assert_array_equal(picture.pixels, frames)
