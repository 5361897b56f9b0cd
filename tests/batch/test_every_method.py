"""Seeded shapes, types and value ranges go from a file through every method and back."""

import numpy as np
import pytest

from srf_studio import Picture, read, write
from srf_studio.batch.plan import Task
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.running import run_batch
from srf_studio.core.picture import CMYK, RGB
from srf_studio.pipeline.node import create_node
from srf_studio.restore.methods import list_methods
from srf_studio.restore.settings import DenoiseSettings

SIZES = [(1, 1), (1, 19), (17, 1), (5, 5), (2, 3), (23, 18), (16, 33)]
SAMPLES = [("grey",), RGB, (*RGB, "alpha"), ("grey", "alpha"), ("grey",) * 2, CMYK, (*RGB, "extra")]
RANGES = [
    ("u1", 0, 255),
    ("u2", 0, 4095),
    ("u2", 60_000, 61_000),
    ("i2", -2000, 2000),
    ("u4", 0, 10**9),
    ("f2", 0, 1),
    ("f4", -1e-9, 1e-9),
    ("f4", 0, 5000),
    ("f8", 1e6, 1e6 + 1),
]


def generate_cases(method):
    """Each range once, with sizes and samples shuffled differently for each method."""
    generator = np.random.default_rng(list(method.encode()))
    sizes, kinds = (generator.permutation(len(RANGES)) for _ in range(2))
    for size, kind, (dtype, black, white) in zip(sizes, kinds, RANGES, strict=True):
        samples, stack = SAMPLES[kind % len(SAMPLES)], (2,) if kind == len(RANGES) - 1 else ()
        values = generator.normal(0.5, 0.08, (*stack, *SIZES[size % len(SIZES)], len(samples)))
        pixels = (black + (white - black) * values.clip(0, 1)).astype(dtype)
        yield Picture(pixels, "Z" * len(stack) + "YXS", samples), black, white


def process_via_files(directory, picture, recipe):
    write(directory / "a.tif", picture)
    *_, report = run_batch([Task(directory / "a.tif", directory / "b.tif")], recipe, overwrite=True)
    assert report.status == "done", report.message
    result = read(directory / "b.tif")
    assert (result.pixels.dtype, result.samples) == (picture.pixels.dtype, picture.samples)
    pixels = result.pixels.reshape(picture.pixels.shape)
    is_passthrough = np.isin(picture.samples, ["alpha", "extra"])
    np.testing.assert_array_equal(pixels[..., is_passthrough], picture.pixels[..., is_passthrough])
    return pixels


@pytest.mark.parametrize("method", [method.name for method in list_methods("denoise")])
def test_denoising_keeps_the_scale_and_the_mean(tmp_path, method):
    for picture, black, white in generate_cases(method):
        settings = DenoiseSettings(method=method, sigma=0.08 * (white - black), iterations=4)
        result = process_via_files(tmp_path, picture, Recipe(settings))
        before, after = (
            (p.astype(float) - black) / (white - black) for p in (picture.pixels, result)
        )
        assert after.mean() == pytest.approx(before.mean(), abs=0.03)
        assert np.abs(after - 0.5).max() < 0.5
        if min(picture.size) > 10:
            assert after.std() < before.std()


@pytest.mark.parametrize("method", [method.name for method in list_methods("inpaint")])
def test_inpainting_stays_in_range_and_preserves_unmasked_pixels(tmp_path, method):
    for picture, black, white in generate_cases(method):
        mask = np.zeros(picture.size, bool)
        mask[: picture.size[0] // 3 + 1, : picture.size[1] // 3 + 1] = mask.size > 1
        picture.pixels[..., mask, 0] = white
        recipe = Recipe([create_node("inpaint", {"method": method, "iterations": 4, "mask": mask})])
        result = process_via_files(tmp_path, picture, recipe)
        np.testing.assert_array_equal(result[..., ~mask, :], picture.pixels[..., ~mask, :])
        filled = (result[..., mask, 0].astype(float) - black) / (white - black)
        assert (np.abs(filled - 0.5) < 0.45).all()
