"""Measure bleaching and flicker: each plane's gain and offset relative to the mean plane."""

from collections.abc import Iterable

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.restore.cross_plane.filters import extract_finest_band

_STRIDE = 4
_GAIN_RANGE = (0.5, 2)
_NOISE_MARGIN = 3.0  # A variation in gain counts from this multiple of its error variance.


def fit_photometry(planes: Iterable[tuple[Array, Mask]]) -> list[tuple[float, float]]:
    """Return (gain, offset) for two or more registered (C, H, W) planes with validity masks."""
    thumbnails, previous = [], None
    noise: Array | float = 0.0
    is_shared: Mask | bool = True
    for channels, is_valid in planes:
        thumbnails.append(_reduce_plane(channels[0]))
        if previous is not None:
            noise = noise + np.square(extract_finest_band(channels[0] - previous))
        is_shared, previous = is_shared & is_valid, channels[0]
    is_used = _reduce_plane(np.asarray(is_shared, np.float32)) > 0.99
    values = np.array(thumbnails)[:, is_used].astype(float)
    if values.size == 0:
        return [(1, 0)] * len(values)
    variances = _reduce_plane(np.asarray(noise))[is_used] / (2 * (len(values) - 1) * _STRIDE**2)
    scene = values.mean(0) - values.mean()
    energy = np.square(scene).sum() + 1e-30
    changes = (values * scene).sum(1) / energy - 1
    # Without shrinkage, the shot noise of one bright spot would modulate the whole plane.
    error = _NOISE_MARGIN * (scene**2 * variances).sum() / energy**2
    times = np.arange(len(values)) - (len(values) - 1) / 2
    trend = times * (times @ changes) / (times @ times)
    gains = 1 + sum(
        part * max(1 - error * degrees / (part @ part + 1e-30), 0)
        for part, degrees in ((trend, 2), (changes - trend, len(values)))
    )
    gains = np.clip(gains, *_GAIN_RANGE)
    offsets = values.mean(1) - gains * values.mean()
    return list(zip(gains.tolist(), offsets.tolist(), strict=True))


def _reduce_plane(plane: Array) -> Array:
    size = [max(length // _STRIDE, 1) for length in plane.shape[::-1]]
    return cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
