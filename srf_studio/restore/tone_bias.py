"""Remove the bias that a tone curve gives to the noise of a color photo.

A sensor's noise has zero mean in linear light. A concave curve skews it and lowers its mean, most
in the noisiest channels, so a denoiser that keeps the mean returns a darker, greener photo.
"""

import cv2
import numpy as np

from srf_studio.analysis.color import convert_from_opponent, convert_to_opponent
from srf_studio.analysis.patches import split_into_blocks
from srf_studio.core.arrays import Array
from srf_studio.restore.faint_spots import normalize_range
from srf_studio.restore.plane_statistics import WORKING_WHITE

# In sRGB, linear light is proportional to (working value + _TOE) ** (_CURVATURE + 1).
_CURVATURE, _TOE = 1.4, 14.0
_BLOCK_SIZE, _MAX_BLOCK_COUNT = 8, 1500
_MAX_LUMINANCE_VARIANCE_RATIO = 0.7  # Structure, unlike noise, is the same in all channels.
_UNCLIPPED_SIGMAS = 2.2
_BLOCK_SKEW_VARIANCE = 0.12
# The measured skew over the predicted one is 0.5 to 1 for sensor noise, and near 0 for other noise.
_MIN_SKEW_RATIO, _STANDARD_ERROR_COUNT = 0.25, 3
# Closer to black, in standard deviations, the network itself corrects for clipping.
_BLACK_DISTANCE_RANGE = (1.5, 3.0)
_CORRECTED_FRACTION = 0.7  # The network corrects the rest.
_VARIANCE_WINDOW = 7  # At half resolution.


def detect_tone_bias(patches: Array, gain: float) -> bool:
    """Return whether the noise in RGB `patches` (N, h, w, 3) is skewed as by a tone curve.

    `gain` converts their values to working units.
    """
    blocks = np.moveaxis(split_into_blocks(patches, _BLOCK_SIZE), 5, 3)
    indices = np.argwhere(np.ones(blocks.shape[:3]))
    selected = blocks[*indices[:: len(indices) // _MAX_BLOCK_COUNT + 1].T]
    samples = np.nan_to_num(selected.reshape(-1, 3, _BLOCK_SIZE**2) * gain).clip(0, WORKING_WHITE)
    mean = samples.mean(2)
    centered = samples - mean[..., None]
    squares = np.square(centered)
    variance = squares.mean(2) + 1e-6
    sigma = np.sqrt(variance)
    is_flat = centered.mean(1).var(1) < _MAX_LUMINANCE_VARIANCE_RATIO * variance.mean(1)
    clipping_distance = np.minimum(mean, WORKING_WHITE - mean)
    is_usable = is_flat[:, None] & (clipping_distance > _UNCLIPPED_SIGMAS * sigma)
    skew = ((squares * centered).mean(2) / (variance * sigma))[is_usable]
    predicted = (-3 * _CURVATURE * sigma / (mean + _TOE))[is_usable]
    energy = float(predicted @ predicted)
    margin = _STANDARD_ERROR_COUNT * (_BLOCK_SKEW_VARIANCE * energy) ** 0.5
    return bool(skew @ predicted > _MIN_SKEW_RATIO * energy + margin)


def compute_tone_correction(estimate: Array, residual: Array, black: float) -> Array:
    """Return what to add to `estimate`. All are opponent channels, (3, H, W), in working units.

    `black` is the working value of no light.
    """
    level = cv2.pyrDown(convert_from_opponent(estimate)) - black
    variance = cv2.pyrDown(np.square(convert_from_opponent(residual)))
    variance = np.abs(cv2.blur(variance, (_VARIANCE_WINDOW,) * 2)) + 1e-6
    weight = normalize_range(level / np.sqrt(variance), _BLACK_DISTANCE_RANGE)
    # The second-order term of the curve's Taylor series.
    bias = _CURVATURE / 2 * variance / (np.abs(level) + _TOE)
    height, width = estimate.shape[1:]
    correction = cv2.resize(_CORRECTED_FRACTION * weight * bias, None, fx=2, fy=2)
    return convert_to_opponent(correction[:height, :width])
