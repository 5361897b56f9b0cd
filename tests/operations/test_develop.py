"""The develop operation and linear DNG output."""

import pickle
import shutil
import subprocess
import weakref

import numpy as np
import pytest
import rawpy
import tifffile

import srf_studio as srf
from srf_studio.cli import main
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.raw.decoding import load_sensor_image
from srf_studio.files.raw.white_balance import convert_gains_to_temperature
from srf_studio.operations import get_operation
from srf_studio.restore import demosaicing
from tests.synthetic_dng import (
    BAYER,
    NEUTRAL,
    X_TRANS,
    create_rational_tag,
    create_scene,
    encode_srgb,
    simulate_samples,
    write_dng,
)

XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/">'
    b'<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
    b' xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5"/></rdf:RDF></x:xmpmeta>'
)


@pytest.fixture
def read_scene(tmp_path):
    def read_simulated(scene, pattern=BAYER, shot_gain=0, **options):
        samples = simulate_samples(scene, pattern, shot_gain)
        return srf.read(write_dng(tmp_path / "a.dng", samples, pattern, **options))

    return read_simulated


def compute_rms_error(picture, scene):
    return np.sqrt(np.square(picture.pixels - encode_srgb(scene)).mean())


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, None])
def test_denoise_scales_the_remaining_noise(read_scene, pattern):
    scene = create_scene(61, 75)
    picture = read_scene(scene, pattern, 1e-3)
    none, half, full = (
        compute_rms_error(srf.develop_raw(picture, denoise=strength), scene)
        for strength in (0, 0.5, 1)
    )
    assert full < none / 4
    assert half == pytest.approx(none / 2, rel=0.15)


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS])
@pytest.mark.parametrize("shot_gain", [5e-5, 2e-3])
def test_noise_is_estimated_between_edges(read_scene, pattern, shot_gain):
    scene = np.random.default_rng(0).random((9, 9, 1)).repeat(24, 0).repeat(24, 1) ** 4 * [1, 1, 1]
    sensor = load_sensor_image(read_scene(scene, pattern, shot_gain).metadata.raw)
    estimated_gain, read_variance = demosaicing.measure_noise(sensor)[0]
    assert estimated_gain == pytest.approx(shot_gain, rel=0.15)
    assert read_variance**0.5 == pytest.approx(2 * shot_gain, rel=0.4)


def test_clipped_region_is_pure_white(read_scene):
    scene = np.full((48, 72, 3), 0.2)
    scene[10:40, 20:50] = 100
    assert (srf.develop_raw(read_scene(scene, shot_gain=1e-3)).pixels[12:38, 22:48] == 65535).all()


def test_noise_profile_overrides_the_estimate(read_scene):
    profile = (1e-3, 1e-6, 2e-3, 2e-6, 3e-3, 3e-6)
    picture = read_scene(create_scene(), extra_tags=[(51041, "d", 6, profile)])
    noise = demosaicing.measure_noise(load_sensor_image(picture.metadata.raw))
    assert noise.ravel() == pytest.approx(profile)


def test_tiles_match_the_geometry_of_read_without_seams(read_scene, monkeypatch):
    tags = [(50719, "I", 2, (5, 3)), (50720, "I", 2, (110, 90)), (274, "H", 1, 6)]
    scene = create_scene(100, 120)
    whole = srf.develop_raw(read_scene(scene, shot_gain=1e-4, extra_tags=tags))
    monkeypatch.setattr(demosaicing, "_TILE_SIZE_RANGE", (64, 64))
    tiled = srf.develop_raw(read_scene(scene, shot_gain=1e-4, extra_tags=tags))
    assert len(load_sensor_image(tiled.metadata.raw).demosaicer.tiles) > 2
    assert compute_rms_error(tiled, np.rot90(scene[3:93, 5:115], -1)) < 200
    assert np.abs(tiled.pixels.astype(int) - whole.pixels).max() < 257  # One 8-bit level.


def test_color_and_tone_settings_do_not_run_the_network(read_scene, monkeypatch):
    scene = create_scene()
    picture = read_scene(scene)
    srf.develop_raw(picture)
    monkeypatch.delattr(demosaicing, "demosaic_and_denoise")
    assert compute_rms_error(srf.develop_raw(picture, exposure=1), 2 * scene) < 150
    assert compute_rms_error(srf.develop_raw(picture, exposure=-2), scene / 4) < 150
    srf.develop_raw(
        picture, denoise=0.5, white_balance="auto", highlights=1, color_space="prophoto"
    )


@pytest.mark.parametrize("options", [{"white_balance": "auto"}, {"neutral_region": (8, 8, 16, 16)}])
def test_measured_white_balance_removes_a_cast(read_scene, options):
    picture = read_scene(np.full((48, 72, 3), [0.3, 0.2, 0.1]))
    means = srf.develop_raw(picture, **options).pixels.mean(axis=(0, 1))
    assert np.ptp(means) < 150


def test_temperature_and_tint(read_scene):
    picture = read_scene(np.full((48, 72, 3), 0.2))
    sensor = load_sensor_image(picture.metadata.raw)
    temperature, tint = convert_gains_to_temperature(sensor, 1 / NEUTRAL)
    assert (temperature, tint) == pytest.approx((6504, 9.6), rel=0.03)  # D65.

    def measure_color(**options):
        return srf.develop_raw(picture, **options).pixels.mean(axis=(0, 1))

    assert np.ptp(measure_color(temperature=temperature)) < 150
    assert (np.diff(measure_color(temperature=9000)) < -1000).all()
    assert measure_color(tint=60).argmin() == 1


def test_highlight_recovery_restores_neutral_detail(read_scene):
    scene = np.broadcast_to(np.linspace(0.05, 2.4, 96)[:, None], (48, 96, 3))
    picture = read_scene(scene)
    clipped, recovered = (
        srf.develop_raw(picture, highlights=amount).pixels[24] for amount in (0, 1)
    )
    assert clipped[42:].min() > 65000
    assert (np.diff(recovered[42:63:5, 1].astype(int)) > 200).all()
    assert np.allclose(clipped[:12], recovered[:12], atol=8)
    assert np.ptp(recovered[2:], axis=1).max() < 1500
    assert np.ptp(srf.develop_raw(picture, exposure=-2).pixels[24, -8:], axis=1).max() < 100


def test_automatic_exposure_compensates_underexposure(read_scene):
    estimate_parameters = get_operation("develop").estimate_parameters
    bright, dark = (estimate_parameters(read_scene(create_scene() / k)).exposure for k in (2, 8))
    assert dark - bright == pytest.approx(2, abs=0.02)


def test_invalid_input_is_named(read_scene, tmp_path, noisy_ramp):
    picture = read_scene(create_scene())
    with pytest.raises(InvalidInputError, match="first step"):
        srf.apply_pipeline(picture, [("rotate", {"angle": 180}), "develop"])
    with pytest.raises(InvalidInputError, match=r"neutral_region .* outside"):
        srf.develop_raw(picture, neutral_region=(100, 0, 110, 10))
    srf.write(tmp_path / "a.png", noisy_ramp)
    with pytest.raises(InvalidInputError, match="RAW file, not PNG"):
        srf.develop_raw(tmp_path / "a.png")
    with pytest.raises(InvalidInputError, match="RAW file"):
        srf.write(tmp_path / "b.dng", noisy_ramp)


def test_cache_is_freed_with_the_picture(read_scene):
    picture = srf.develop_raw(read_scene(create_scene()))
    reference = weakref.ref(load_sensor_image(picture.metadata.raw).demosaicer)
    del picture
    assert reference() is None


def test_monochrome_sensor_gives_a_gray_image(tmp_path):
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Test"), (50717, "I", 1, 10000)]
    path = tmp_path / "a.dng"
    tifffile.imwrite(path, np.full((32, 48), 1000, np.uint16), metadata=None, extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags[262].overwrite(tifffile.PHOTOMETRIC.LINEAR_RAW)
    developed = srf.develop_raw(path, exposure=1)
    srf.write(tmp_path / "b.dng", developed)
    for picture in (developed, srf.read(tmp_path / "b.dng")):
        assert (picture.pixels.shape, picture.metadata.icc) == ((32, 48), b"")
        assert np.allclose(picture.pixels, encode_srgb(0.2), atol=20)


def test_pickled_picture_can_be_developed_again(read_scene):
    picture = read_scene(create_scene())
    expected = srf.develop_raw(picture).pixels
    assert np.array_equal(srf.develop_raw(pickle.loads(pickle.dumps(picture))).pixels, expected)


@pytest.mark.parametrize("byteorder", "<>")
def test_linear_dng_keeps_clipped_highlights_and_settings(read_scene, tmp_path, byteorder):
    forward_matrix = create_rational_tag(50964, np.eye(3) * [0.9642, 1, 0.8249])
    picture = read_scene(create_scene(), extra_tags=[forward_matrix], byteorder=byteorder)
    developed = srf.develop_raw(picture, exposure=2.5, temperature=4000)
    assert (developed.pixels == 65535).any()
    srf.write(tmp_path / "b.dng", developed)
    assert np.abs(srf.read(tmp_path / "b.dng").pixels.astype(int) - developed.pixels).max() < 16
    with rawpy.imread(str(tmp_path / "b.dng")) as raw:
        expected = (simulate_samples(create_scene(), None) - 1000) / 60000 * 65535
        assert np.allclose(raw.raw_image[..., :3], expected, rtol=0.03)
        assert raw.extract_thumb().format == rawpy.ThumbFormat.JPEG
    with tifffile.TiffFile(tmp_path / "b.dng") as tiff:
        assert list(tiff.pages.first.tags[50964].value) == forward_matrix[3]


@pytest.mark.parametrize(
    "step",
    [("crop", {"rect": (2, 4, 40, 60)}), ("levels", {"gamma": 1.2}), ("rotate", {"angle": 180})],
)
def test_linear_dng_includes_later_steps(read_scene, tmp_path, step):
    develop_step = "develop", {"color_space": "srgb", "highlights": 0.7, "exposure": 1}
    edited = srf.apply_pipeline(read_scene(create_scene()), [develop_step, step])
    srf.write(tmp_path / "b.dng", edited)
    restored = srf.develop_raw(tmp_path / "b.dng", denoise=0, highlights=0.7)
    assert np.abs(restored.pixels.astype(int) - edited.pixels).max() < 32


@pytest.mark.skipif(not shutil.which("exiftool"), reason="ExifTool is not installed")
def test_exiftool_validates_linear_dng(read_scene, tmp_path):
    picture = read_scene(create_scene(), extra_tags=[(700, "B", len(XMP), XMP)])
    srf.write(tmp_path / "b.dng", srf.develop_raw(picture))
    arguments = ["-s3", "-a", "-validate", "-warning", "-Model", "-Rating", tmp_path / "b.dng"]
    output = subprocess.run(["exiftool", *arguments], capture_output=True, text=True).stdout
    assert output.splitlines() == ["OK", "Camera", "5"]


def test_commands_develop_a_raw_file(tmp_path):
    path = write_dng(tmp_path / "a.dng", simulate_samples(create_scene(), shot_gain=1e-3))
    expected = srf.develop_raw(path).pixels
    assert main(["denoise", str(path)]) == 0
    assert np.array_equal(srf.read(tmp_path / "a-denoised.tif").pixels, expected)
    for extension, dtype_scale in (("tif", 1), ("dng", 1), ("jpg", 257)):
        assert main(["develop", str(path), "--format", extension]) == 0
        pixels = srf.read(tmp_path / f"a-developed.{extension}").pixels.astype(int) * dtype_scale
        assert np.abs(pixels - expected).mean() < dtype_scale + 4
