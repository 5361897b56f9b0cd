"""The observation model of one channel: the only difference between denoising and inpainting."""

from dataclasses import dataclass

import numpy as np

from srf_studio.core.arrays import Array, Mask


@dataclass(frozen=True, eq=False)
class Observation:
    """`pixels` with white Gaussian noise of `sigma`; pixels in `hole` are unobserved."""

    pixels: Array
    sigma: float = 0.0
    hole: Mask | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the pixels outside `hole` are hard constraints."""
        return self.sigma == 0

    def compute_precisions(self) -> Array:
        """Return the weight of each pixel's squared error; all 0 for an exact observation."""
        precisions = np.full_like(self.pixels, 0 if self.is_exact else self.sigma**-2)
        if self.hole is not None:
            precisions[self.hole] = 0
        return precisions
