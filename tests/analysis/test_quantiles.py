"""Quantiles by sorting."""

import numpy as np
import pytest

from srf_studio.analysis.quantiles import compute_quantiles


@pytest.mark.parametrize("shape", [(1,), (2,), (101,), (40, 3)])
@pytest.mark.parametrize("fractions", [0.4, [0, 0.001, 0.5, 0.93, 1]])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_quantiles_equal_numpy_quantiles(shape, fractions, dtype):
    values = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype)
    expected = np.quantile(values.astype(float), fractions, axis=0)
    np.testing.assert_allclose(compute_quantiles(values, fractions), expected, strict=True)
