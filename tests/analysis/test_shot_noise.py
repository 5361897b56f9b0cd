"""Recognition of photon counts."""

import numpy as np
import pytest

from srf_studio.analysis.shot_noise import has_low_counts


@pytest.mark.parametrize("shape", [(1, 90, 90, 1), (1, 400, 500, 1), (28, 144, 144, 3)])
@pytest.mark.parametrize("peak", [0.3, 5, 60])
def test_counts_are_recognized_at_any_sample_size(shape, peak):
    means = np.broadcast_to(np.linspace(peak / 5, peak, shape[2])[:, None], shape)
    counts = np.random.default_rng(0).poisson(means).astype(np.float32)
    assert has_low_counts(counts)
    assert not has_low_counts(counts * 2)


def test_one_patch_that_resembles_counts_does_not_decide():
    generator = np.random.default_rng(0)
    patches = generator.normal(50, 2, (28, 144, 144, 3))
    patches[0] = generator.poisson(10, patches.shape[1:])
    assert not has_low_counts(patches)


@pytest.mark.parametrize("shape", [(1, 1, 50_000, 1), (1, 20_000, 3, 3)])
def test_narrow_image_has_no_measurable_counts(shape):
    assert not has_low_counts(np.random.default_rng(0).poisson(5, shape).astype(np.float32))
