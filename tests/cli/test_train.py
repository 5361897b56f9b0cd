import numpy as np
import pytest
from skimage import data

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.cli import main
from srf_studio.fields.model_file import load_model
from srf_studio.learn import training

CLEAN = data.camera()[100:164, 180:244]


@pytest.fixture
def image_directory(tmp_path):
    image_directory = tmp_path / "pictures"
    image_directory.mkdir()
    for index, pixels in enumerate([data.astronaut(), data.coins(), data.camera(), data.brick()]):
        srf.write(image_directory / f"{index}.png", pixels[150:214, 200:264])
    return image_directory


def run_train(kind, image_directory, *options):
    return main(
        ["train", kind, str(image_directory), "-o", str(image_directory.parent / "model"), *options]
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("srf", ["--learning", "em"]),
        ("srf", ["--steps", "20"]),
        ("generative-srf", ["--steps", "20"]),
        ("pairwise", []),
        ("non-steerable", []),
        ("sa-mrf", ["--steps", "1", "--start-from", "shipped"]),
    ],
)
def test_trained_model_improves_psnr(kind, options, image_directory):
    (image_directory / "TERMS.txt").write_text("Free for all.")
    load_model(None, kind).save(image_directory.parent / "shipped")
    options = [
        str(image_directory.parent / argument) if argument == "shipped" else argument
        for argument in options
    ]
    assert run_train(kind, image_directory, *options) == 0
    model = image_directory.parent / "model"
    assert load_model(model, kind).card["Terms"].startswith("Free for all.")
    noisy = CLEAN + np.random.default_rng(0).normal(0, 20, CLEAN.shape)
    result = srf.denoise(noisy, method=kind, sigma=20, model=model)
    assert compute_psnr(result, CLEAN) > compute_psnr(noisy, CLEAN) + 4


@pytest.mark.parametrize("kind", ["sa-mrf", "generic-mrf"])
def test_scene_model_is_deterministic_for_fixed_seed(kind, image_directory):
    models = []
    for name in "ab":
        options = training.TrainingOptions(steps=2)
        *_, first, _ = training.train_model(
            kind, image_directory, image_directory.parent / name, options
        )
        models.append(load_model(image_directory.parent / name, kind))
    assert len(first.fits) == 8
    assert np.isfinite(
        srf.denoise(
            CLEAN / 1, method=kind, sigma=5, iterations=2, model=image_directory.parent / "a"
        )
    ).all()
    for name, array in models[0].arrays.items():
        np.testing.assert_array_equal(array, models[1].arrays[name])


def test_updates_report_potential_fits_and_cancellation_writes_nothing(image_directory):
    steps = training.train_model("srf", image_directory, image_directory.parent / "model")
    fits = (step.fits[0] for step in steps if step.fits)
    first, second = next(fits), next(fits)
    steps.close()
    assert np.trapezoid(first.histogram, first.responses) == pytest.approx(1, abs=0.02)
    assert (first.potential != second.potential).any()
    assert list(image_directory.parent.iterdir()) == [image_directory]


@pytest.mark.parametrize(
    ("kind", "options", "expected_message"),
    [
        ("pairwise", ["--minutes", "3"], "has no minutes option"),
        ("srf", ["--steps", "0"], "steps must be above 0"),
        ("srf", ["--learning", "em", "--steps", "5"], "not to EM"),
        ("defects", ["--rate", "nan"], "rate must be above 0"),
        ("srf", ["--seed", "-1"], "seed must be"),
    ],
)
def test_invalid_options_print_usage_error(
    kind, options, expected_message, image_directory, capsys
):
    assert run_train(kind, image_directory, *options) == 2
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "pixels", "expected_message"),
    [
        ("srf", None, "no images"),
        ("srf", np.zeros((80, 80), np.uint8), "too little contrast"),
        ("srf", CLEAN[:20], "too small"),
        ("sa-mrf", CLEAN, "at least 4 images"),
    ],
)
def test_unusable_training_data_prints_error(kind, pixels, expected_message, tmp_path, capsys):
    image_directory = tmp_path / "pictures"
    image_directory.mkdir()
    if pixels is not None:
        srf.write(image_directory / "a.png", pixels)
    assert run_train(kind, image_directory) == 2
    assert expected_message in capsys.readouterr().err


def test_existing_model_is_not_overwritten(image_directory, capsys):
    (image_directory.parent / "model").write_text("precious")
    assert run_train("pairwise", image_directory) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (image_directory.parent / "model").read_text() == "precious"


def test_missing_torch_error_names_train_extra(image_directory, monkeypatch, capsys):
    monkeypatch.setattr(training, "find_spec", lambda name: None)
    assert run_train("adaptive", image_directory) == 2
    assert "'train' extra" in capsys.readouterr().err
