"""A vectorizable approximation of `exp`, whose call prevents vectorization in compiled loops."""

import numpy as np

from srf_studio.core.compiled import compile_kernel

Single = np.float32
DECAY_RATE = 16


@compile_kernel
def approximate_exp_decay(x: Single) -> Single:
    """Approximate exp(−DECAY_RATE·x) for x ≥ 0 as a power of a cubic, within 0.3% or 1e-8."""
    y = Single(1) + x * (Single(-0.996245) + x * (Single(0.473792) - x * Single(0.111053)))
    y = y if x < Single(1.25) else Single(0)
    y *= y
    y *= y
    y *= y
    return y * y
