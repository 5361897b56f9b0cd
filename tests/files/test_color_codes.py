"""Color codes and PNG color chunks are displayed, and survive conversion to other formats."""

import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from srf_studio import Picture, read, write
from srf_studio.files.display import convert_for_display

P3_CHROMATICITIES = struct.pack(">8L", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


def render_pixel(path):
    picture = read(path)
    return convert_for_display(picture.get_frame(), picture)[0, 0]


@pytest.mark.parametrize(
    ("chunk", "color", "expected"),
    [
        ((b"cICP", bytes([12, 13, 0, 1])), (234, 51, 35), (255, 0, 0)),
        ((b"cHRM", P3_CHROMATICITIES), (234, 51, 35), (255, 0, 0)),
        ((b"gAMA", struct.pack(">L", 100_000)), (55, 55, 55), 128),
        ((b"gAMA", struct.pack(">L", 100_000)), 55, 128),
        ((b"gAMA", struct.pack(">L", 45_455)), (9, 9, 9), 9),
        # ITU-R BT.2408 puts 18% gray at 38% of PQ and HLG, and at 26 of 203 nits.
        ((b"cICP", bytes([9, 16, 0, 1])), (97, 97, 97), 101),
        ((b"cICP", bytes([9, 18, 0, 1])), (97, 97, 97), 101),
    ],
)
def test_png_color_chunks_keep_their_appearance(tmp_path, chunk, color, expected):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(*chunk)
    Image.new("L" if color == 55 else "RGB", (8, 8), color).save(tmp_path / "a.png", pnginfo=chunks)
    for name in ("b.png", "b.tif", "b.webp"):
        assert write(tmp_path / name, read(tmp_path / "a.png")) == []
        np.testing.assert_allclose(render_pixel(tmp_path / name), expected, atol=6)
    assert b"".join(chunk) in (tmp_path / "b.png").read_bytes()


@pytest.mark.parametrize("codes", [(1, 8), (9, 16), (12, 18)])
def test_color_codes_survive_a_chain_of_formats(tmp_path, noisy_ramp, codes):
    encoded = imagecodecs.avif_encode(noisy_ramp[:8, :8], primaries=codes[0], transfer=codes[1])
    (tmp_path / "a.avif").write_bytes(encoded)
    picture = read(tmp_path / "a.avif")
    for name in ("b.tif", "b.png", "b.avif"):
        write(tmp_path / name, picture)
        picture = read(tmp_path / name)
    assert b"cICP" + bytes([*codes, 0, 1]) in (tmp_path / "b.png").read_bytes()
    assert b"colrnclx" + struct.pack(">HH", *codes) in (tmp_path / "b.avif").read_bytes()


def test_invalid_gray_profile_is_not_written_to_webp(tmp_path, noisy_ramp):
    write(tmp_path / "a.webp", Picture.from_image(noisy_ramp[..., 0]).with_metadata(icc=b"junk"))
    assert not read(tmp_path / "a.webp").metadata.icc
