import json

import cv2
import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.cli import main
from srf_studio.core.threads import exhaust_generator
from srf_studio.fields.model_file import ModelFile, load_model
from srf_studio.learn import training
from srf_studio.learn.adaptation import api, tiles, validation
from srf_studio.learn.adaptation.spectrum import fit_noise_model

SCENE = data.camera()[40:168, 130:322]


def add_streaks(clean, seed):
    white = np.random.default_rng(seed).standard_normal((2, *clean.shape))
    noise = 5 * cv2.filter2D(white[0], -1, np.eye(9)) + 4 * white[1]
    return np.rint(clean + noise).clip(0, 255).astype(np.uint8)


def collect_tiles(images):
    pictures = api._wrap_images(images, None)
    return exhaust_generator(tiles.collect_tiles(pictures, np.random.default_rng(0)))


def compute_covariance(noise, rows, columns):
    return np.mean(noise * np.roll(noise, (rows, columns), (0, 1)))


@pytest.fixture
def small_batches(monkeypatch):
    pytest.importorskip("torch")
    from srf_studio.learn.networks import trainer

    config = trainer._BatchConfig((4, 64), (4, 64), 1, 8, 0)
    monkeypatch.setattr(trainer, "_BATCH_CONFIGS", {"cpu": config, "cuda": config})


def test_noise_model_recovers_direction_and_variance_beside_signal():
    noisy = add_streaks(data.camera()[:256] * 0.7 + 40, 0)[..., None].astype(np.float32)
    model = fit_noise_model([(noisy, noisy)])
    noise = model.sample_noise(np.random.default_rng(0), np.full((192, 192, 1), 170))
    assert noise.var() == pytest.approx(25 * 9 + 16, rel=0.2)
    assert compute_covariance(noise, 3, 3) == pytest.approx(25 * 6, rel=0.25)
    assert abs(compute_covariance(noise, 3, -3)) < 20


def test_noise_model_recovers_shot_noise_and_channel_correlation():
    rng = np.random.default_rng(0)
    clean = np.broadcast_to(np.linspace(20, 200, 384)[:, None], (192, 384, 3))
    noisy = clean + np.sqrt(clean) * rng.standard_normal((192, 384, 1)) * [1, 0, -1]
    model = fit_noise_model([(noisy, noisy)])
    for luminance in (50, 400):
        noise = model.sample_noise(rng, np.full((192, 192, 3), luminance)).reshape(-1, 3)
        expected = luminance * np.outer([1, 0, -1], [1, 0, -1])
        np.testing.assert_allclose(np.cov(noise.T), expected, atol=0.2 * luminance)


@pytest.mark.parametrize(("shift", "is_static"), [(0, True), (1, False)])
def test_only_static_frames_are_paired(shift, is_static):
    series = np.array([add_streaks(np.roll(SCENE, shift * i, 1), i) for i in range(4)])
    split = collect_tiles(series)
    paired_count = sum(tile.repeat is not None for tile in split.training + split.validation)
    assert paired_count == (8 if is_static else 0)
    assert (len(split.training), len(split.validation)) == (6, 2)


def test_duplicate_frames_are_not_paired():
    split = collect_tiles([add_streaks(SCENE, 0)] * 2)
    assert all(tile.repeat is None for tile in split.training)


def test_tile_count_is_bounded_and_missing_pixels_are_skipped(monkeypatch):
    monkeypatch.setattr(tiles, "_MAX_TILE_COUNT", 3)
    image = np.random.default_rng(0).normal(5e4, 30, (64, 192 * 8))
    image[0, :: 192 * 2] = np.nan
    split = collect_tiles(image)
    assert len(split.training + split.validation) == 3
    assert all(np.isfinite(tile.pixels).all() for tile in split.training + split.validation)


def test_risk_estimate_matches_true_error_of_linear_filter(monkeypatch):
    clean = cv2.GaussianBlur(data.camera()[:192, :384], (0, 0), 2) * 0.7 + 40
    (tile,) = collect_tiles(add_streaks(clean, 0)).validation

    def blur_tile(tile, sigma, perturbation=0):
        return cv2.GaussianBlur(tile.pixels + perturbation, (0, 0), sigma)[..., None]

    monkeypatch.setattr(validation, "denoise_tile", blur_tile)
    reference = [clean[:, :192], clean[:, 192:]]
    reference = min(reference, key=lambda part: np.abs(part - tile.pixels[..., 0]).mean())
    errors = [np.square(blur_tile(tile, sigma)[..., 0] - reference).mean() for sigma in (0.3, 1.5)]
    before, after = ([validation.estimate_block_risks(tile, sigma, 1)] for sigma in (0.3, 1.5))
    expected = (errors[0] - errors[1]) / (25 * 9 + 16)
    assert validation.measure_risk_reduction(before, after) == pytest.approx(expected, rel=0.25)
    assert validation.measure_risk_reduction(after, before) is None


@pytest.mark.usefixtures("small_batches")
def test_adapted_model_removes_streaks_from_unseen_image(tmp_path):
    counts = []
    model = srf.adapt_model(
        [add_streaks(SCENE, 0), add_streaks(SCENE[::-1], 1)],
        max_steps=20,
        max_seconds=250,
        progress=lambda count, total: counts.append(count),
    )
    assert len(counts) == 20
    clean = data.moon()[:96, :96]
    noisy = add_streaks(clean, 2)
    result = srf.denoise(noisy, model=model)
    assert compute_psnr(result, clean) > compute_psnr(srf.denoise(noisy), clean) + 0.5
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(srf.denoise(noisy, model=tmp_path / "model"), result)
    np.testing.assert_array_equal(srf.denoise(noisy, model=model, quality="best"), result)
    (entry,) = srf.denoise(srf.Picture.from_image(noisy), model=model).metadata.history
    assert json.loads(entry)["model"] == str(model)


@pytest.mark.usefixtures("small_batches")
def test_bundled_model_is_returned_if_training_harms_it(monkeypatch):
    monkeypatch.setattr(api, "_LEARNING_RATE", 300)
    expected = load_model(None, "adaptive", content="gray")
    assert srf.adapt_model(add_streaks(SCENE, 0), max_steps=1) is expected


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("image", "content"), [(add_streaks(SCENE, 0), "gray"), (np.zeros_like(SCENE), "color")]
)
def test_command_writes_bundled_model_without_time_or_noise(image, content, tmp_path, capsys):
    srf.write(tmp_path / "a.png", image)
    arguments = ["adapt", str(tmp_path), "-o", str(tmp_path / "a.srfmodel"), "--seconds", "1e-3"]
    assert main(arguments) == 0
    assert "the bundled model." in capsys.readouterr().err
    expected = load_model(None, "adaptive", content=content)
    assert load_model(tmp_path / "a.srfmodel").digest == expected.digest
    assert main(arguments) == 1
    assert main([*arguments, "-o", str(tmp_path / "a.png"), "--overwrite"]) == 2


@pytest.mark.parametrize(
    ("images", "options", "expected_message"),
    [
        ([], {}, "at least one image"),
        (SCENE[:40], {}, "got 192 × 40"),
        ("a.png", {}, r"use read\(path\)"),
        (SCENE, {"max_seconds": 0}, "max_seconds must be a number above 0"),
    ],
)
def test_invalid_arguments_raise(images, options, expected_message, monkeypatch):
    monkeypatch.setattr(training, "find_spec", lambda name: True)
    with pytest.raises(srf.InvalidInputError, match=expected_message):
        srf.adapt_model(images, **options)


def test_missing_torch_error_names_install_command(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    assert main(["adapt", "a.png", "-o", str(tmp_path / "model")]) == 2
    assert "pip install '.[train]'" in capsys.readouterr().err


def test_model_object_of_other_kind_raises():
    with pytest.raises(OSError, match="for teapot, not for adaptive"):
        srf.denoise(add_streaks(SCENE, 0), model=ModelFile("teapot", {}, {}))
