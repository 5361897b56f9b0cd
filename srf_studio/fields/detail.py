"""Inference in the networks that sharpen, enlarge and measure blur.

Arrays are gray or RGB samples, (C, H, W), in working units.
"""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.fields.linear_operators import Resampling, compute_cubic_matrix
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.runtime import load_network, load_result_network, pad_to_multiple

SIZE_MULTIPLE = 8
NEIGHBORHOOD = np.ones((3, 3), np.uint8)
RECEPTIVE_RADIUS = 32
"""The distance in pixels beyond which input changes the result by under one 8-bit level."""
MIN_RADIUS, MAX_RADIUS = 0.5, 4.0
"""The range of blur radii that the network accepts at scale 1."""
MAX_SINGLE_PASS_SCALE = 2.6
"""Above this factor, enlarging without deblurring starts with a pass at 2×."""
_MIN_JOINT_RADIUS, _MAX_JOINT_RADIUS = 0.3, 1.1  # The same when enlarging, in input pixels.
_MIN_JOINT_SCALE = 1.3
_INTERPOLATION_SLOPE = -0.75  # As in `cv2.INTER_CUBIC`, with which the network was trained.
_REDUCTION_SLOPE = -0.5
_BACK_PROJECTION_STEPS = 2
_CORRECTION_STEPS = 5
# A lens blurs linear light (2.2) and software blurs the stored values (1); this suits both.
_BLUR_GAMMA = 1.5
_BLUR_CELL_SIZE = 16


class SamplingGrid(NamedTuple):
    """The centers of the output's rows and columns, in input pixels."""

    rows: Array
    columns: Array
    scales: tuple[float, float]
    """Output pixels per input pixel, vertically and horizontally."""

    def sample_nearest(self, values: Array) -> Array:
        rows, columns = (np.floor(positions + 0.5).astype(int) for positions in self[:2])
        return values.take(rows, -2).take(columns, -1)

    def convert_to_doubled_input(self) -> "SamplingGrid":
        """Return the same positions in the pixels of the input enlarged 2×."""
        scales = self.scales[0] / 2, self.scales[1] / 2
        return SamplingGrid(2 * self.rows + 0.5, 2 * self.columns + 0.5, scales)

    def create_interpolation(self, input_shape: tuple[int, ...]) -> Resampling:
        return Resampling(
            *(
                compute_cubic_matrix(positions, size, 1, _INTERPOLATION_SLOPE)
                for positions, size in zip(self[:2], input_shape, strict=True)
            )
        )

    def create_reduction(self, input_shape: tuple[int, ...]) -> Resampling:
        """Return the antialiased bicubic resampling from this grid to the input's pixels."""
        return Resampling(
            *(
                compute_cubic_matrix(
                    (np.arange(size) - positions[0]) * scale,
                    len(positions),
                    scale,
                    _REDUCTION_SLOPE,
                )
                for positions, scale, size in zip(self[:2], self.scales, input_shape, strict=True)
            )
        )


def can_deblur_while_enlarging(scale: float, radius: float) -> bool:
    """Return whether `enlarge_samples` can remove blur of `radius` input pixels."""
    return scale >= _MIN_JOINT_SCALE and _MIN_JOINT_RADIUS <= radius <= _MAX_JOINT_RADIUS


def sharpen_samples(model: ModelFile, samples: Array, radius: float) -> Array:
    """Remove blur whose standard deviation is `radius` pixels."""
    applied_radius = max(radius, MIN_RADIUS)
    estimate = _run_detail_network(model, samples, 1, applied_radius)
    estimate += _compute_luminance_correction(estimate.mean(0), samples.mean(0), applied_radius)
    # The effect of a small blur is proportional to its variance.
    sharpened: Array = samples + min(radius / MIN_RADIUS, 1) ** 2 * (estimate - samples)
    return sharpened


def enlarge_samples(model: ModelFile, samples: Array, grid: SamplingGrid, radius: float) -> Array:
    """Resample at `grid`, and remove blur of `radius` input pixels.

    For `radius` 0, back-projection makes the reduced result agree with `samples`.
    """
    scale, shape = max(grid.scales), samples.shape[1:]
    source, source_grid = samples, grid
    if not radius and scale > MAX_SINGLE_PASS_SCALE:
        rows, columns = (np.arange(2 * size) / 2 - 0.25 for size in shape)
        doubling = SamplingGrid(rows, columns, (2, 2))
        source = enlarge_samples(model, samples, doubling, 0)
        source_grid, scale = grid.convert_to_doubled_input(), scale / 2
    interpolated = source_grid.create_interpolation(source.shape[1:]).apply_forward(source)
    estimate = _run_detail_network(model, interpolated, scale, radius * scale)
    if not radius:
        reduction = grid.create_reduction(shape)
        coverage = reduction.apply_adjoint(np.ones(shape, np.float32))
        for _ in range(_BACK_PROJECTION_STEPS):
            error = samples - reduction.apply_forward(estimate)
            estimate += reduction.apply_adjoint(error) / coverage
    return estimate


def estimate_blur_radius(model: ModelFile, patches: Iterable[Array]) -> float:
    """Return the standard deviation of the blur at the sharpest edges of gray (H, W) `patches`."""
    network = load_network(model, "cells")
    cells = [network(image=pad_to_multiple(_BLUR_CELL_SIZE, patch[None]))[0] for patch in patches]
    log_radii, logits = np.hstack([values.reshape(2, -1) for values in cells])
    mean = np.average(log_radii, weights=np.exp(logits - logits.max()))
    return max(float(np.exp(mean)) - 0.5, 0)


def _compute_luminance_correction(estimate: Array, blurred: Array, radius: float) -> Array:
    """Return the change of Landweber steps that fit the (H, W) `estimate` to `blurred`.

    They restore the texture that the network smooths. Local bounds keep them from adding halos.
    """

    def apply_blur(values: Array) -> Array:
        return cv2.GaussianBlur(values, (0, 0), radius, borderType=cv2.BORDER_REFLECT)

    def apply_gamma(values: Array, gamma: float) -> Array:
        powers: Array = np.copysign(np.abs(values) ** gamma, values)
        return powers

    minima = cv2.erode(np.minimum(estimate, blurred), NEIGHBORHOOD)
    maxima = cv2.dilate(np.maximum(estimate, blurred), NEIGHBORHOOD)
    corrected = estimate
    for _ in range(_CORRECTION_STEPS):
        predicted = apply_gamma(apply_blur(apply_gamma(corrected, _BLUR_GAMMA)), 1 / _BLUR_GAMMA)
        corrected = (corrected + apply_blur(blurred - predicted)).clip(minima, maxima)
    correction: Array = corrected - estimate
    return correction


def _run_detail_network(model: ModelFile, samples: Array, scale: float, radius: float) -> Array:
    channel_count, height, width = samples.shape
    padded = pad_to_multiple(SIZE_MULTIPLE, samples)
    estimate = load_result_network(model, "stages")(
        image=np.broadcast_to(padded, (3, *padded.shape[1:])), degradation=np.array([scale, radius])
    )[-1][:, :height, :width]
    return estimate if channel_count == 3 else estimate.mean(0, keepdims=True)
