"""Each format preserves bit depth and agrees with an independent decoder."""

import re
import struct
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from srf_studio import read, write
from srf_studio.files.display import convert_for_display


def render_file(path):
    picture = read(path)
    return convert_for_display(picture.get_frame(), picture)


@pytest.mark.parametrize(
    ("name", "dtype", "samples"),
    [
        *[("a.png", dtype, samples) for dtype in ("u1", "u2") for samples in ((), (3,), (4,))],
        *[("a.tif", dtype, (3,)) for dtype in ("u1", "u2", "i2", "u4", "f2", "f4", "f8")],
        *[("a.tif", "u2", samples) for samples in ((), (2,), (4,), (7,))],
        *[("a.pnm", dtype, samples) for dtype in ("u1", "u2") for samples in ((), (3,))],
        ("a.webp", "u1", (3,)),
        ("a.webp", "u1", (4,)),
        ("a.bmp", "u1", ()),
        ("a.bmp", "u1", (3,)),
        ("a.bmp", "u1", (4,)),
    ],
)
@pytest.mark.parametrize("size", [(1, 1), (3, 4), (21, 33)])
def test_lossless_formats_round_trip_exactly(tmp_path, random_pixels, name, dtype, samples, size):
    pixels = random_pixels((*size, *samples), dtype)
    write(tmp_path / name, pixels)
    np.testing.assert_array_equal(read(tmp_path / name).pixels, pixels, strict=True)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm"])
def test_16_bit_color_matches_opencv(tmp_path, random_pixels, name):
    pixels, path = random_pixels((9, 7, 3), np.uint16), tmp_path / name
    cv2.imwrite(str(path), pixels[..., ::-1])
    np.testing.assert_array_equal(read(path).pixels, pixels)
    write(path, pixels[::-1])
    np.testing.assert_array_equal(
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED), pixels[::-1, :, ::-1]
    )


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pnm"])
def test_arrays_of_any_layout_are_written(tmp_path, random_pixels, name):
    pixels = random_pixels((6, 8), np.uint16)
    for array in (pixels.astype(">u2"), np.asfortranarray(pixels), pixels[..., None]):
        write(tmp_path / name, array)
        np.testing.assert_array_equal(read(tmp_path / name).get_frame()[..., 0], pixels)


@pytest.mark.parametrize("name", ["a.jpg", "a.avif"])
def test_lossy_formats_default_to_high_quality(tmp_path, noisy_ramp, name):
    def compute_error(**write_options):
        write(tmp_path / name, noisy_ramp, **write_options)
        return np.std(read(tmp_path / name).pixels - noisy_ramp.astype(float))

    assert (
        compute_error()
        < 5
        < compute_error(subsampling=True)
        < compute_error(quality=30, subsampling=True)
    )


@pytest.mark.parametrize("content", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "PPM"])
def test_format_is_detected_from_content(tmp_path, noisy_ramp, content):
    path = tmp_path / "a.png"
    Image.fromarray(noisy_ramp).save(path, content)
    np.testing.assert_array_equal(read(path).pixels, Image.open(path))


@pytest.mark.parametrize("name", ["a b, 0.TIF", "写真 ü.PNG", "<b>%s&{0}.Png", "-x.webp"])
def test_special_characters_in_file_names(tmp_path, noisy_ramp, name):
    write(tmp_path / name, noisy_ramp)
    np.testing.assert_array_equal(read(tmp_path / name).pixels, noisy_ramp)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[("a.png", mode) for mode in ("1", "P", "LA")],
        *[("a.tif", mode) for mode in ("1", "P", "LA", "CMYK", "YCbCr")],
        *[("a.bmp", mode) for mode in ("1", "P")],
        ("a.jpg", "CMYK"),
        ("a.pbm", "1"),
    ],
)
def test_pillow_modes_round_trip(tmp_path, noisy_ramp, name, mode):
    path, image = tmp_path / name, Image.fromarray(noisy_ramp).convert(mode)
    image.save(path, quality=100) if name == "a.jpg" else image.save(path)
    expected = np.asarray(image.convert("RGB"))
    np.testing.assert_allclose(render_file(path)[..., :3], expected, atol=3)
    write(path, read(path), quality=100)
    np.testing.assert_allclose(np.asarray(Image.open(path).convert("RGB")), expected, atol=3)


def test_transparent_palette_entry_converts_to_alpha(tmp_path, noisy_ramp):
    Image.fromarray(noisy_ramp).quantize(8).save(tmp_path / "a.png", transparency=3)
    expected = Image.open(tmp_path / "a.png").convert("RGBA")
    picture = read(tmp_path / "a.png")
    assert picture.samples[-1] == "alpha"
    np.testing.assert_array_equal(picture.pixels, expected)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 16)},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "lzw", "predictor": True},
        {"planarconfig": "separate"},
    ],
)
def test_tiff_layouts(tmp_path, random_pixels, options):
    pixels = random_pixels((20, 35, 3), np.uint16)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    picture = read(tmp_path / "a.tif")
    assert not picture.metadata.notes
    np.testing.assert_array_equal(picture.pixels, pixels, strict=True)


def test_min_is_white(tmp_path, random_pixels):
    pixels = random_pixels((5, 6), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="miniswhite")
    np.testing.assert_array_equal(read(tmp_path / "a.tif").pixels, 65535 - pixels)


def test_lab_is_converted_to_rgb(tmp_path):
    lab = np.tile(np.array([138, 81, 70], np.uint8), (4, 4, 1))  # sRGB's red under D50.
    tifffile.imwrite(tmp_path / "a.tif", lab, photometric="cielab")
    np.testing.assert_allclose(render_file(tmp_path / "a.tif")[0, 0], [255, 0, 0], atol=6)


def test_float_lab_is_read_unscaled(tmp_path):
    lab = np.tile(np.float32([54.29, 80.8, 69.89]), (4, 4, 1))
    tifffile.imwrite(tmp_path / "a.tif", lab, photometric="cielab")
    np.testing.assert_allclose(read(tmp_path / "a.tif").pixels[0, 0], [1, 0, 0], atol=0.02)


@pytest.mark.parametrize("rotation", range(1, 9))
def test_studio_range_ycbcr_converts_to_rgb(tmp_path, rotation):
    frame = np.tile(np.uint8([16, 128, 128]), (4, 6, 1))
    frame[0, :2] = 81, 90, 240  # BT.601's red.
    orientation_tags = [(274, "H", 1, rotation)]
    ranges = (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)
    tifffile.imwrite(tmp_path / "a.tif", frame, photometric="ycbcr", extratags=orientation_tags)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ReferenceBlackWhite"].overwrite(ranges)
    expected = (frame[..., :1] > 16) * np.uint8([255, 0, 0])
    tifffile.imwrite(tmp_path / "b.tif", expected, extratags=orientation_tags)
    decoded_images = [read(tmp_path / name).pixels for name in ("a.tif", "b.tif")]
    np.testing.assert_allclose(*decoded_images, atol=2)


def test_unsupported_variant_is_not_reported_as_corrupt(tmp_path, noisy_ramp):
    (tmp_path / "a.jpg").write_bytes(imagecodecs.jpeg8_encode(noisy_ramp * np.uint16(16)))
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)
    for name, cause in (("a.jpg", "more than 8 bits"), ("a.tif", "JBIG")):
        with pytest.raises(OSError, match=f"unsupported .* variant .*{cause}"):
            read(tmp_path / name)


def test_12_bit_pgm_preserves_maximum_value(tmp_path):
    data = b"P5\n64 64\n4095\n" + np.arange(4096).astype(">u2").tobytes()
    (tmp_path / "a.pgm").write_bytes(data)
    write(tmp_path / "b.pgm", read(tmp_path / "a.pgm"))
    assert (tmp_path / "b.pgm").read_bytes() == data


def test_discarded_content_adds_note(tmp_path, noisy_ramp):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 255 ab" * 2)
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp, extratags=[(37724, 7, 6, b"Adobe ")])
    assert "only the first" in read(tmp_path / "a.pgm").metadata.notes[0]
    assert "layers" in read(tmp_path / "a.tif").metadata.notes[0]


@pytest.mark.parametrize("name", ["a.png", "a.avif"])
def test_high_depth_animation_preserves_depth_and_durations(tmp_path, random_pixels, name):
    frames = random_pixels((2, 16, 16, 3), np.uint16) >> 6
    if name == "a.png":
        encoded = imagecodecs.apng_encode(frames)
    else:
        encoded = imagecodecs.avif_encode(frames, 100, bitspersample=10, pixelformat="yuv444")
    (tmp_path / name).write_bytes(encoded)
    picture = read(tmp_path / name)
    assert len(np.unique(picture.pixels)) > 500
    assert len(picture.metadata.durations) == len(picture.pixels) == 2


def test_premultiplied_alpha_round_trips(tmp_path, random_pixels):
    stored = random_pixels((30, 30, 4))
    stored[..., :3] = stored[..., :3] * (stored[..., 3:] / 255)
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="rgb", extrasamples=["assocalpha"])
    np.testing.assert_allclose(read(path).pixels, np.asarray(Image.open(path)), atol=1)
    write(path, read(path))
    np.testing.assert_array_equal(tifffile.imread(path), stored)


@pytest.mark.parametrize("bits", [10, 12])
def test_high_depth_avif_preserves_bit_depth(tmp_path, random_pixels, bits):
    pixels = random_pixels((16, 16, 3), np.uint16) >> (16 - bits)
    encoded = imagecodecs.avif_encode(pixels, 100, bitspersample=bits, pixelformat="yuv444")
    (tmp_path / "a.avif").write_bytes(encoded)
    expected = imagecodecs.avif_decode(encoded) / (2**bits - 1)
    np.testing.assert_allclose(read(tmp_path / "a.avif").pixels / 65535, expected, atol=1e-5)


def test_nclx_display_p3_is_applied(tmp_path):
    red = np.full((16, 16, 3), (234, 51, 35), np.uint8)  # sRGB's red in Display P3.
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(red, 100, primaries=12, transfer=13))
    write(tmp_path / "a.png", read(tmp_path / "a.avif"))
    np.testing.assert_allclose(render_file(tmp_path / "a.png")[0, 0], [255, 0, 0], atol=6)


def test_10_bit_heic_preserves_bit_depth(tmp_path):
    ramp = np.tile(np.arange(0, 65536, 64, dtype=np.uint16)[None, :, None], (64, 1, 3))
    heif = pillow_heif.from_bytes("RGB;16", ramp.shape[1::-1], ramp.tobytes())
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444)
    pixels = read(tmp_path / "a.heic").pixels
    assert len(np.unique(pixels)) > 800
    np.testing.assert_allclose(pixels, ramp, atol=200)


def test_missing_heic_extra_error_names_package(tmp_path, monkeypatch):
    (tmp_path / "a.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(60))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(OSError, match=r"a\.heic: .*srf-studio\[heic\]"):
        read(tmp_path / "a.heic")


def test_raw_uses_camera_white_balance(tmp_path):
    mosaic = np.tile(np.array([[5000, 10000], [10000, 2500]], np.uint16), (32, 40))
    mosaic[:, 40:] //= 4
    tags = [
        (271, "s", 0, "Maker"),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50728, "2I", 3, (1, 2, 1, 1, 1, 4)),  # AsShotNeutral.
    ]
    tifffile.imwrite(tmp_path / "a.tif", mosaic, photometric="cfa", extratags=tags, metadata=None)
    picture = read(tmp_path / "a.tif")
    assert (picture.pixels.dtype, picture.pixels.shape) == (np.uint16, (64, 80, 3))
    assert b"Maker" in picture.metadata.exif
    red, green, blue = picture.pixels[32, 60]
    assert 10_000 < green < 60_000
    np.testing.assert_allclose([red, blue], green, rtol=0.02)
    # 2,500 and 10,000 of 65,535 on the sRGB curve, with no automatic brightening.
    np.testing.assert_allclose(picture.pixels[32, [60, 20], 1] / 65535, [0.2155, 0.427], atol=0.003)
    assert picture.metadata.icc


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.jpg", "a.bmp"])
def test_dimension_above_32767(tmp_path, name):
    write(tmp_path / name, np.full((2, 40_000), 90, np.uint8))
    assert read(tmp_path / name).size == (2, 40_000)


def build_png_header(width, height):
    def build_chunk(data):
        return struct.pack(">L", len(data) - 4) + data + struct.pack(">L", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">LLBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + build_chunk(header) + build_chunk(b"IDAT") + build_chunk(b"IEND")


def test_pixel_limit_is_checked_from_header(tmp_path):
    (tmp_path / "a.png").write_bytes(build_png_header(25_000, 20_001))
    (tmp_path / "a.pgm").write_bytes(b"P5 25000 20001 255 ")
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((1, 1), np.uint8), metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(25_000)
        tiff.pages[0].tags["ImageLength"].overwrite(20_001)
    write(tmp_path / "a.jpg", np.zeros((8, 8), np.uint8))
    jpeg = (tmp_path / "a.jpg").read_bytes()
    size = struct.pack(">BHH", 8, 20_001, 25_000)
    (tmp_path / "a.jpg").write_bytes(jpeg.replace(b"\x08\0\x08\0\x08", size))
    for path in tmp_path.iterdir():
        with pytest.raises(OSError, match="501 megapixels, and the limit is 500"):
            read(path)


@pytest.mark.filterwarnings("error")
def test_pillow_pixel_limit_does_not_apply(tmp_path):
    (tmp_path / "a.png").write_bytes(build_png_header(25_000, 20_000))
    with pytest.raises(OSError, match="damaged"):  # The size check passed; IDAT is empty.
        read(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("lzw", "LZW"),
        ("zlib", "ADOBE_DEFLATE"),
        ("zstd", "ZSTD"),
        ("packbits", "PACKBITS"),
        ("jpeg", "ADOBE_DEFLATE"),
        (None, "NONE"),
    ],
)
def test_tiff_compression_is_preserved_without_loss(tmp_path, noisy_ramp, source, expected):
    tifffile.imwrite(tmp_path / "a.tif", noisy_ramp, compression=source, predictor=source == "lzw")
    picture = read(tmp_path / "a.tif")
    write(tmp_path / "b.tif", picture)
    with tifffile.TiffFile(tmp_path / "b.tif") as saved:
        assert saved.pages[0].compression.name == expected
    np.testing.assert_array_equal(Image.open(tmp_path / "b.tif"), picture.pixels)


def test_premultiplied_heic_alpha_is_straightened(tmp_path):
    stored = np.tile(np.uint8([100, 100, 100, 128]), (64, 64, 1))
    heif = pillow_heif.from_bytes("RGBa", (64, 64), stored.tobytes())
    heif.save(tmp_path / "a.heic", quality=-1, chroma=444)
    np.testing.assert_allclose(read(tmp_path / "a.heic").pixels[5, 5], [199, 199, 199, 128], atol=2)


def test_avif_clean_aperture_is_applied_before_rotation(tmp_path, noisy_ramp):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(noisy_ramp).save(
        tmp_path / "a.avif", exif=exif, icc_profile=bytes(28), speed=10
    )
    uncropped = read(tmp_path / "a.avif").pixels
    data = bytearray((tmp_path / "a.avif").read_bytes())
    # Replace the profile by a crop box of the same size: rows 4 to 24 and columns 10 to 40.
    start, essential_flag = data.index(b"colrprof"), 0x80
    data[start : start + 36] = struct.pack(">4s8l", b"clap", 30, 1, 20, 1, -7, 1, -10, 1)
    names = re.findall(b"ispe|pixi|av1C|clap|colr|irot", data[data.index(b"ipco") : start + 4])
    data[data.index(len(names), data.index(b"ipma") + 15)] |= essential_flag
    (tmp_path / "a.avif").write_bytes(data)
    np.testing.assert_array_equal(read(tmp_path / "a.avif").pixels, uncropped[10:40, 24:44])
