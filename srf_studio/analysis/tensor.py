"""The structure tensor and the local orientation derived from it (Roth and Black 2007, eq. 1).

Tensor components use array coordinates: x to the right and y down. Only `Orientation.angle` is
measured counterclockwise as displayed.
"""

import math
from collections.abc import Callable
from numbers import Real
from typing import Literal, NamedTuple, get_args

import cv2
import numpy as np

from srf_studio.analysis.source import measure_frames
from srf_studio.analysis.spline_filters import (
    SPLINE_RADIUS,
    compute_cascade_radius,
    compute_cascade_taps,
    compute_spline_derivative,
)
from srf_studio.core.arrays import Array, Mask
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike

Clique = tuple[int, int]
"""Rows and columns."""
WIDE: Clique = (2, 3)
TALL: Clique = (3, 2)
MAX_RHO = 100.0
Gradient = Literal["smoothed", "spline"]
"""The 5×5 filters of equation 2, or OrientationJ's cubic-spline gradient and its window."""

# Equation 2, mirrored because OpenCV correlates.
DERIVATIVE_TAPS = np.array([-0.0838, -0.3323, 0, 0.3323, 0.0838], np.float32)
SMOOTHING_TAPS = np.array([0.0234, 0.2415, 0.4700, 0.2415, 0.0234], np.float32)
_FILTER_RADIUS = 2


class Orientation(NamedTuple):
    """Orientation maps."""

    angle: Array
    """Degrees along the structure, -90 to 90, counter-clockwise from the horizontal."""
    coherence: Array
    """(λ1 − λ2) / (λ1 + λ2), from 0 to 1; 0 where the image is constant."""
    energy: Array
    """λ1 + λ2: the mean squared gradient, in (image units per pixel)²."""


class Tensor(NamedTuple):
    """A symmetric 2×2 matrix at each position."""

    xx: Array
    xy: Array
    yy: Array

    def map_components(self, transform: Callable[[Array], Array]) -> "Tensor":
        return Tensor(transform(self.xx), transform(self.xy), transform(self.yy))

    def crop_components(self, rows: slice, columns: slice) -> "Tensor":
        return self.map_components(lambda part: part[..., rows, columns])

    def smooth_components(self, rho: float) -> "Tensor":
        kernel_size = 2 * compute_window_radius(rho) + 1
        return self.map_components(
            lambda part: cv2.GaussianBlur(
                part, (kernel_size, kernel_size), rho, borderType=cv2.BORDER_REFLECT
            )
        )

    def interpolate_at_cliques(self, clique: Clique) -> "Tensor":
        """Interpolate at clique centers: (H−1, W−2) for `WIDE`, (H−2, W−1) for `TALL`."""
        if clique == WIDE:
            return self.map_components(
                lambda part: (part[..., :-1, 1:-1] + part[..., 1:, 1:-1]) * 0.5
            )
        return self.map_components(lambda part: (part[..., 1:-1, :-1] + part[..., 1:-1, 1:]) * 0.5)

    def compute_normal(self) -> tuple[Array, Array]:
        """Return cos θ and sin θ of equation 4, across the structure; (1, 0) if isotropic."""
        from srf_studio.analysis.tensor_kernels import compute_leading_eigenvectors

        xx, xy, yy = self.map_components(lambda part: np.ravel(np.asarray(part, np.float32)))
        cos, sin = np.empty_like(xx), np.empty_like(xx)
        compute_leading_eigenvectors(xx, xy, yy, cos, sin)
        return cos.reshape(np.shape(self.xx)), sin.reshape(np.shape(self.xx))

    def compute_orientation(self) -> Orientation:
        energy = self.xx + self.yy
        divisor = np.where(energy > 0, energy, np.inf)
        cos_twice, sin_twice = (self.yy - self.xx) / divisor, 2 * self.xy / divisor
        angle = np.arctan2(sin_twice, cos_twice) * (90 / math.pi)
        coherence = np.sqrt(cos_twice * cos_twice + sin_twice * sin_twice)
        return Orientation(np.clip(angle, -90, 90), np.minimum(coherence, 1), energy)


def compute_window_radius(rho: float) -> int:
    return math.ceil(3 * rho)


def compute_tensor_margin(rho: float, gradient: Gradient = "smoothed") -> int:
    """Return the radius, in pixels, of the neighborhood on which a pixel's tensor depends."""
    if gradient == "spline":
        return SPLINE_RADIUS + compute_cascade_radius(rho)
    return _FILTER_RADIUS + max(compute_window_radius(rho), _FILTER_RADIUS)


def structure_tensor(channels: Array, rho: float, *, hole: Mask | None = None) -> Tensor:
    """Return the summed tensor of float32 (C, H, W) `channels`; each component is (H, W).

    Gradients whose support overlaps `hole` are excluded, so the hole creates no false edges. The
    tensor is 0 where the window contains no valid gradient.
    """
    products = _compute_gradient_products(channels[0])
    for channel in channels[1:]:
        for total, part in zip(products, _compute_gradient_products(channel), strict=True):
            total += part
    if hole is None or not hole.any():
        return products.smooth_components(rho)
    filter_support = np.ones((2 * _FILTER_RADIUS + 1,) * 2, np.uint8)
    overlaps_hole = cv2.dilate(hole.astype(np.uint8), filter_support)
    _extend_to_border(overlaps_hole)
    return products.map_components(lambda part: np.where(overlaps_hole, 0, part)).smooth_components(
        rho
    )


def _compute_gradient_products(channel: Array) -> Tensor:
    dx = cv2.sepFilter2D(
        channel, -1, DERIVATIVE_TAPS, SMOOTHING_TAPS, borderType=cv2.BORDER_REFLECT
    )
    dy = cv2.sepFilter2D(
        channel, -1, SMOOTHING_TAPS, DERIVATIVE_TAPS, borderType=cv2.BORDER_REFLECT
    )
    _extend_to_border(dx)
    _extend_to_border(dy)
    return Tensor(dx * dx, dx * dy, dy * dy)


def _extend_to_border(responses: Array) -> None:
    """Replicate the nearest valid response; a reflected border would bias diagonal orientations."""
    for lines in (responses, responses.T):
        if len(lines) > 2 * _FILTER_RADIUS:
            lines[:_FILTER_RADIUS] = lines[_FILTER_RADIUS]
            lines[-_FILTER_RADIUS:] = lines[-_FILTER_RADIUS - 1]


def _compute_spline_tensor(channels: Array, rho: float, *, hole: Mask | None = None) -> Tensor:
    """Like `structure_tensor`, with OrientationJ's gradient, window and mirrored borders."""
    products = np.zeros((3, *channels.shape[1:]), np.float32)
    for channel in channels:
        dx, dy = compute_spline_derivative(channel.T).T, compute_spline_derivative(channel)
        products += (dx * dx, dx * dy, dy * dy)
    if hole is not None:
        support = cv2.getStructuringElement(cv2.MORPH_CROSS, (2 * SPLINE_RADIUS + 1,) * 2)
        products[:, cv2.dilate(hole.astype(np.uint8), support) > 0] = 0
    if rho == 0:
        return Tensor(*products)
    taps = compute_cascade_taps(rho)
    return Tensor(*(cv2.sepFilter2D(part, -1, taps, taps) for part in products))


def compute_mean_tensor(pixels: Array, rho: float, gradient: Gradient = "smoothed") -> Tensor:
    """Return the channel-mean tensor of (H, W, S) `pixels` in their units; NaN if non-finite."""
    compute_tensor = _compute_spline_tensor if gradient == "spline" else structure_tensor
    channels = np.ascontiguousarray(np.moveaxis(pixels, 2, 0), np.float32)
    hole = np.logical_not(np.isfinite(channels).all(axis=0)) if pixels.dtype.kind == "f" else None
    if hole is not None and hole.any():
        tensor = compute_tensor(np.where(hole, 0, channels), rho, hole=hole)
        tensor = tensor.map_components(lambda part: np.where(hole, np.nan, part))
    else:
        tensor = compute_tensor(channels, rho)
    return (
        tensor if len(channels) == 1 else tensor.map_components(lambda part: part / len(channels))
    )


def check_rho(rho: float) -> None:
    if not (isinstance(rho, Real) and 0 < float(rho) <= MAX_RHO):
        raise InvalidInputError(f"rho must be a number above 0 and up to {MAX_RHO:g}, not {rho!r}.")


def orientation(
    image: ImageLike, *, rho: float = 1.0, gradient: Gradient = "smoothed"
) -> Orientation:
    """Compute the local orientation from the structure tensor.

    Parameters
    ----------
    image : Picture or numpy.ndarray
        The image. An array has shape (H, W) or (H, W, C). Color channels share one tensor.
    rho : float, default 1.0
        The standard deviation of the Gaussian window, in pixels.
    gradient : {"smoothed", "spline"}, default "smoothed"
        "smoothed" uses the 5×5 filters of Roth and Black. "spline" reproduces OrientationJ: its
        cubic-spline gradient, and its window for σ = `rho`, which is √3 times as wide.

    Returns
    -------
    Orientation
        The float32 (H, W) maps `angle` (degrees along the structure, -90 to 90, counterclockwise),
        `coherence` (0 to 1) and `energy` (the mean squared gradient). A stack keeps its leading
        axes. A non-finite pixel gives NaN at that pixel only.

    Raises
    ------
    InvalidInputError
        If `rho` is not a number in (0, 100], or `gradient` is unknown.

    References
    ----------
    S. Roth and M. J. Black, "Steerable Random Fields", ICCV 2007, equation 1.
    """
    check_rho(rho)
    if gradient not in get_args(Gradient):
        raise InvalidInputError(f"gradient must be 'smoothed' or 'spline'; got {gradient!r}.")
    maps = measure_frames(
        image,
        3,
        lambda pixels: compute_mean_tensor(pixels, rho, gradient).compute_orientation(),
        compute_tensor_margin(rho, gradient),
    )
    return Orientation(*maps)
