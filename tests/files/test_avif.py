"""AVIF is written with 10 or 12 bits, and with its metadata."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from srf_studio import Picture, read, write
from srf_studio.files.color_codes import get_color_codes
from srf_studio.files.color_spaces import SRGB


@pytest.mark.parametrize(("bits", "shape"), [(10, (8, 9, 3)), (12, (8, 9, 4)), (10, (8, 9))])
def test_source_depth_and_hdr_codes_are_kept(tmp_path, bits, shape):
    pixels = np.random.default_rng(0).integers(0, 2**bits, shape, np.uint16)
    encoded = imagecodecs.avif_encode(pixels, 100, bitspersample=bits, primaries=9, transfer=16)
    (tmp_path / "a.avif").write_bytes(encoded)
    assert write(tmp_path / "b.avif", read(tmp_path / "a.avif"), quality=100) == []
    np.testing.assert_array_equal(
        imagecodecs.avif_decode((tmp_path / "b.avif").read_bytes()), pixels
    )
    assert get_color_codes(read(tmp_path / "b.avif").metadata.icc) == (9, 16)


@pytest.mark.parametrize("sample_count", [3, 4])
def test_16_bits_become_10_with_profile_exif_and_xmp(tmp_path, sample_count):
    exif, icc = Image.Exif(), SRGB.create_icc_profile()
    exif[271] = "Maker"
    ramp = np.linspace(0, 65535, 8 * 9 * sample_count).astype(np.uint16).reshape(8, 9, -1)
    picture = Picture.from_image(ramp).with_metadata(icc=icc, exif=exif.tobytes()[6:])
    (message,) = write(tmp_path / "a.avif", picture, warn=False)
    assert "scaled to 10 bits" in message
    np.testing.assert_allclose(read(tmp_path / "a.avif").pixels, ramp, atol=655)
    with Image.open(tmp_path / "a.avif") as image:
        assert (image.info["icc_profile"], image.getexif()[271]) == (icc, "Maker")
        assert b"srf-studio" in image.info["xmp"]
