"""Reading camera RAW files: color, geometry, DNG calibration and metadata."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD, Base

import srf_studio as srf
from srf_studio.files.color_spaces import COLOR_SPACES, SRGB
from srf_studio.files.raw.metadata import attach_metadata
from tests.synthetic_dng import (
    BAYER,
    BLACK_LEVEL,
    X_TRANS,
    create_opcode_tag,
    create_rational_tag,
    create_scene,
    encode_srgb,
    simulate_samples,
    write_dng,
)

GRAY = np.full((48, 72, 3), 0.1)


@pytest.fixture
def read_dng(tmp_path):
    def read_samples(samples, *extra_tags, pattern=BAYER):
        return srf.read(write_dng(tmp_path / "a.dng", samples, pattern, extra_tags))

    return read_samples


@pytest.mark.parametrize(
    "pattern", [BAYER, BAYER[::-1], BAYER[:, ::-1], X_TRANS, np.roll(X_TRANS, 1, 0), None]
)
@pytest.mark.parametrize("exposure_factor", [1, 1 / 16])
def test_read_reproduces_scene_without_brightening(read_dng, pattern, exposure_factor):
    scene = create_scene(48, 204) * exposure_factor  # Wider than one tile.
    picture = read_dng(simulate_samples(scene, pattern), pattern=pattern)
    assert picture.pixels.dtype == np.uint16
    errors = np.abs(picture.pixels - encode_srgb(scene))
    assert errors[3:-3, 3:-3].max() < 200
    assert errors.max() < 800


def test_white_level_maps_to_65535(read_dng):
    assert (read_dng(simulate_samples(GRAY * 100)).pixels == 65535).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_default_crop_precedes_orientation(read_dng, orientation):
    samples = simulate_samples(create_scene())
    cropped = Image.fromarray((read_dng(samples).pixels[3:43, 5:55] >> 8).astype(np.uint8))
    cropped.getexif()[Base.Orientation] = orientation
    tags = (50719, "I", 2, (5, 3)), (50720, "I", 2, (50, 40)), (274, "H", 1, orientation)
    assert np.array_equal(read_dng(samples, *tags).pixels >> 8, ImageOps.exif_transpose(cropped))


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS])
def test_pattern_starts_at_odd_active_area(read_dng, pattern):
    samples = simulate_samples(create_scene(), pattern)
    padded = np.pad(samples, ((3, 0), (9, 0)))
    picture = read_dng(padded, (50829, "I", 4, (3, 9, 51, 81)), pattern=pattern)
    assert np.array_equal(picture.pixels, read_dng(samples, pattern=pattern).pixels)


def test_baseline_exposure_is_applied(read_dng):
    picture = read_dng(simulate_samples(GRAY), create_rational_tag(50730, 1))
    assert np.allclose(picture.pixels, encode_srgb(0.2), atol=20)


def test_gain_maps_apply_to_their_own_sites(read_dng):
    def pack_gain_map(top, left, right_gain):
        header = struct.pack(">10I4dI", top, left, 48, 72, 0, 1, 2, 2, 1, 2, 1, 1, 0, 0, 1)
        return 9, header + struct.pack(">2f", 1, right_gain)

    right_gains = np.array([[2, 1.5], [1.5, 3]])
    shading = 1 + (np.tile(right_gains, (24, 36)) - 1) * (np.arange(72) + 0.5) / 72
    samples = BLACK_LEVEL + (simulate_samples(GRAY) - BLACK_LEVEL) / shading
    opcodes = [pack_gain_map(*site, gain) for site, gain in np.ndenumerate(right_gains)]
    picture = read_dng(samples, create_opcode_tag(51009, *opcodes))
    assert np.allclose(picture.pixels[:, 3:-3], encode_srgb(0.1), atol=60)


def test_radial_vignetting_is_corrected_and_distortion_is_reported(read_dng):
    vignette = 3, struct.pack(">7d", 1, 0, 0, 0, 0, 0.5, 0.5)
    picture = read_dng(simulate_samples(GRAY), create_opcode_tag(51022, vignette, (1, bytes(68))))
    assert np.allclose(picture.pixels[24, 36], encode_srgb(0.1), rtol=0.01)
    assert np.allclose(picture.pixels[0, 0], encode_srgb(0.2), rtol=0.01)
    assert picture.metadata.notes == ("Its DNG lens distortion correction is not applied.",)


def test_masked_columns_correct_the_declared_black_level(read_dng):
    scene = np.full((96, 104, 3), 0.004)
    scene[:, :32] = 0
    samples = simulate_samples(scene) + np.random.default_rng(0).normal(0, 16, (96, 104))
    tags = (50829, "I", 4, (0, 32, 96, 104)), (50714, "I", 1, BLACK_LEVEL + 9)
    means = read_dng(samples, *tags).pixels.mean(axis=(0, 1))
    assert np.allclose(means, encode_srgb(0.004), rtol=0.04)


def create_exif(tags):
    exif = Image.Exif()
    exif.update(tags)
    exif.endian = "<"
    return exif.tobytes()[6:]


def create_cr3_header():
    boxes = {
        b"CMT1": create_exif({Base.Model: "Camera"}),
        b"CMT2": create_exif({Base.ISOSpeedRatings: 800}),
        b"CMT4": create_exif({GPS.GPSLatitudeRef: "N"}),
    }
    return b"\0\0\0\x0cftypcrx " + b"".join(
        struct.pack(">I4s", len(data) + 8, name) + data for name, data in boxes.items()
    )


def create_rw2_header():
    tags = {
        Base.Model: "Camera",
        IFD.Exif: {Base.ISOSpeedRatings: 800},
        IFD.GPSInfo: {GPS.GPSLatitudeRef: "N"},
    }
    preview = io.BytesIO()
    Image.new("RGB", (8, 8)).save(preview, "JPEG", exif=b"Exif\0\0" + create_exif(tags))
    return b"IIU\0" + bytes(20) + preview.getvalue()


@pytest.mark.parametrize("create_header", [create_cr3_header, create_rw2_header])
def test_exif_and_xmp_are_read_from_other_containers(create_header):
    xmp = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"></x:xmpmeta>'
    metadata = attach_metadata(srf.Picture.from_image(GRAY), create_header() + xmp).metadata
    exif = Image.Exif()
    exif.load(metadata.exif)
    assert exif[Base.Model] == "Camera"
    assert exif.get_ifd(IFD.Exif)[Base.ISOSpeedRatings] == 800
    assert exif.get_ifd(IFD.GPSInfo)[GPS.GPSLatitudeRef] == "N"
    assert metadata.xmp == xmp


@pytest.mark.parametrize("name", COLOR_SPACES)
def test_icc_profile_agrees_with_little_cms(name):
    space = COLOR_SPACES[name]
    linear = np.random.default_rng(0).uniform(0.02, 1, (8, 8, 3))
    matrix = np.linalg.solve(space.compute_xyz_matrix(), SRGB.compute_xyz_matrix())
    converted = imagecodecs.cms_transform(
        np.rint(65535 * space.encode(linear @ matrix.T)).astype(np.uint16),
        space.create_icc_profile(),
        imagecodecs.cms_profile("srgb"),
        colorspace="rgb",
        outcolorspace="rgb",
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
    )
    assert np.allclose(converted, encode_srgb(linear), atol=60)
