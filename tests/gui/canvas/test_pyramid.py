import numpy as np
import pytest

from srf_studio.core.arrays import Rect
from srf_studio.gui.canvas.pyramid import Pyramid, get_level_shape


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float16", "float32"])
@pytest.mark.parametrize("samples", [1, 3, 5])
def test_downsampled_levels_equal_block_means(dtype, samples):
    pixels = np.random.default_rng(0).integers(0, 200, (320, 1088, samples)).astype(dtype)
    pyramid = Pyramid(pixels).build_levels()
    for level in range(5):
        block_size = 2**level
        means = pixels.reshape(320 // block_size, block_size, -1, block_size, samples).mean(
            (1, 3), dtype=float
        )
        actual = pyramid.read_region(pyramid.bounds, level)
        assert actual.dtype == dtype
        np.testing.assert_allclose(actual, means, atol=2)


@pytest.mark.parametrize("built", [False, True])
def test_paste_region_updates_all_levels_without_modifying_base_array(built, random_pixels):
    rng = np.random.default_rng(1)
    pixels = random_pixels((704, 1104, 3))
    original, changed = pixels.copy(), pixels.copy()
    pyramid = Pyramid(pixels).build_levels() if built else Pyramid(pixels)
    for _ in range(12):
        top, left = rng.integers(0, 600, 2).tolist()
        region = Rect(top, left, top + int(rng.integers(1, 104)), left + int(rng.integers(1, 500)))
        changed[region.slices] = random_pixels((*region.shape, 3))
        pyramid.paste_region(region, changed[region.slices])
    expected = Pyramid(changed).build_levels() if built else Pyramid(changed)
    for level in range(5):
        read_rect = Rect(33, 70, 690, 1001)
        np.testing.assert_array_equal(
            pyramid.read_region(read_rect, level), expected.read_region(read_rect, level)
        )
    np.testing.assert_array_equal(pixels, original)


@pytest.mark.parametrize("shape", [(1, 1), (1, 999), (777, 3), (301, 1031)])
def test_read_region_returns_level_shape_for_any_image_size(shape, random_pixels):
    sampled = Pyramid(random_pixels((*shape, 1)))
    for pyramid in (sampled, sampled.build_levels()):
        for level in range(9):
            assert pyramid.read_region(pyramid.bounds, level).shape == (
                *get_level_shape(shape, level),
                1,
            )
