"""Conditioning inputs of the adaptive field's network, shared by training and inference."""

from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.noise_profile import SCALES, PlaneNoise
from srf_studio.core.arrays import Array

SIZE_MULTIPLE = 8
"""The network's input height and width must be multiples of this."""
CONTEXT_STEP = 4
CONTEXT_CHANNELS = 5
DESCRIPTOR_SIZE = 2 * len(SCALES) * 3 + 3

_UNIT_WEIGHTS = np.outer([0.5, 0.3, 0.15, 0.05], [1, 0.25, 0.25])
_MIN_UNIT = 0.15


class NoiseDescription(NamedTuple):
    unit: float
    """The image is divided by this level, which normalizes the input across noise levels."""
    descriptor: Array


def describe_noise(noise: PlaneNoise) -> NoiseDescription:
    """Return the normalization unit and descriptor of `noise`, which is in working units."""
    quiet, typical = np.zeros((2, len(SCALES), 3))
    quiet[:, : noise.channels], typical[:, : noise.channels] = noise.quiet, noise.typical
    level = np.sqrt((_UNIT_WEIGHTS * quiet * typical).sum()) * np.exp(np.log(noise.factors).mean())
    unit = float(np.hypot(level, _MIN_UNIT))
    floor = 0.05 * unit
    parts = [
        np.log((quiet + floor) / unit).ravel() / 2,
        np.log((typical + floor) / (quiet + floor)).ravel() * 1.5,
        np.array([np.log(unit / 8), noise.white, noise.channels == 1]),
    ]
    return NoiseDescription(unit, np.concatenate(parts).clip(-4, 4).astype(np.float32))


def compute_context_maps(luminance: Array, clipped: Array, noise: PlaneNoise) -> Array:
    """Return low-resolution maps of luminance, the noise level at that luminance, and clipping.

    `clipped` is (H, W, 1 or 3): 1 for samples clipped at white, -1 at black. It may be
    downsampled already.
    """
    height, width = (length // CONTEXT_STEP for length in luminance.shape)
    coarse = cv2.resize(luminance, (width, height), interpolation=cv2.INTER_AREA)
    coarse = cv2.blur(coarse, (3, 3))
    maps = np.empty((CONTEXT_CHANNELS, height, width), np.float32)
    maps[0] = np.clip(coarse / 100 - 1, -1.5, 2)
    logs = np.log(noise.factors)
    maps[1] = np.interp(coarse, noise.knots, 2 * (logs - logs.mean()))
    clipped_fractions = cv2.resize(clipped, (width, height), interpolation=cv2.INTER_AREA)
    maps[2:] = np.moveaxis(np.atleast_3d(clipped_fractions), 2, 0)
    return maps
