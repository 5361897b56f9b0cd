"""Joint demosaicing and denoising of a Bayer or X-Trans mosaic with the `raw` network."""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.fields.runtime import Network

MARGIN = 16
"""The context, in pixels, beyond which a tile's border has no visible effect."""
ALIGNMENT = 8
_PADDING_PERIOD = 6
_GAIN_RANGE = (1, 3.2)  # The white balance gains of the training examples.


def stabilize_variance(
    signal: Array, shot_gain: Array | float, read_variance: Array | float
) -> Array:
    """Map values of variance `shot_gain * signal + read_variance` to unit variance."""
    floor = read_variance + 0.375 * shot_gain**2
    stabilized: Array = 2 * signal / (np.sqrt(shot_gain * signal.clip(0) + floor) + floor**0.5)
    return stabilized


def invert_stabilization(
    stabilized: Array, shot_gain: Array | float, read_variance: Array | float
) -> Array:
    floor = read_variance + 0.375 * shot_gain**2
    signal: Array = stabilized * (floor**0.5 + shot_gain * stabilized.clip(0) / 4)
    return signal


def demosaic_and_denoise(
    network: Network, mosaic: Array, colors: Array, gains: Array, noise: Array
) -> Array:
    """Return linear camera RGB before white balance, (3, H, W).

    `mosaic` has black at 0 and white at 1, and `colors` holds 0, 1 or 2 for each of its sites.
    `gains` is the white balance; `noise` is the shot gain and read variance of each color, (3, 2).
    """
    height, width = mosaic.shape
    if height % ALIGNMENT or width % ALIGNMENT:
        indices = np.ix_(_extend_indices(height), _extend_indices(width))
        mosaic, colors = mosaic[indices], colors[indices]
    noise_levels = np.sqrt((gains / gains[1]).clip(*_GAIN_RANGE), dtype=np.float32)
    shot_gains, read_variances = noise.T.astype(np.float32)
    stabilized = stabilize_variance(mosaic, shot_gains[colors], read_variances[colors])
    estimate = network(
        mosaic=(stabilized * noise_levels[colors])[None],
        cfa=colors == np.arange(3)[:, None, None],
        noise_levels=noise_levels,
    )[-1][:, :height, :width]
    return invert_stabilization(
        estimate / noise_levels[:, None, None],
        shot_gains[:, None, None],
        read_variances[:, None, None],
    )


def _extend_indices(length: int) -> Array:
    """Pad to a multiple of `ALIGNMENT` by repetition, since mirroring would shift the pattern."""
    indices = np.arange(length + -length % ALIGNMENT)
    indices[length:] = length - _PADDING_PERIOD + (indices[length:] - length) % _PADDING_PERIOD
    return indices
