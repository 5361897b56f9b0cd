"""Derivatives on 2×3 and 3×2 cliques, steered to the structure (Roth and Black 2007, eqs. 4–10).

Equation 9 as published has ½ where this module has ¼, which makes one derivative's gain twice the
other's. Derivatives are positive where luminance increases to the right or downward.
"""

from typing import NamedTuple

import numpy as np

from srf_studio.analysis.source import measure_frames
from srf_studio.analysis.tensor import (
    WIDE,
    Clique,
    Tensor,
    check_rho,
    compute_mean_tensor,
    compute_tensor_margin,
)
from srf_studio.core.arrays import Array
from srf_studio.core.picture import ImageLike

_CLIQUE_PADDING = ((0, 1), (1, 1))  # Padding so that every pixel has a 2×3 clique.


class Derivatives(NamedTuple):
    """Luminance derivatives, in image units per pixel."""

    horizontal: Array
    """Computed with the filter (1, −1), as in the paper's figure 1; likewise `vertical`."""
    vertical: Array
    orthogonal: Array
    """Across the structure, on the 2×3 clique whose upper middle is the pixel."""
    aligned: Array
    """Along the structure, on the same clique."""


def compute_clique_derivatives(values: Array, clique: Clique) -> tuple[Array, Array]:
    """Return ∂x and ∂y of (..., H, W) `values` at the center of each interior clique."""
    if clique != WIDE:
        dy, dx = compute_clique_derivatives(values.mT, WIDE)
        return dx.mT, dy.mT
    rows = values[..., :-1, :] + values[..., 1:, :]
    return (rows[..., 2:] - rows[..., :-2]) * 0.25, values[..., 1:, 1:-1] - values[..., :-1, 1:-1]


def apply_derivatives_adjoint(dx: Array, dy: Array, clique: Clique) -> Array:
    """Apply the transpose of `compute_clique_derivatives`, returning (..., H, W)."""
    if clique != WIDE:
        return apply_derivatives_adjoint(dy.mT, dx.mT, WIDE).mT
    *leading, height, width = dx.shape
    values = np.zeros((*leading, height + 1, width + 2), dx.dtype)
    quarter = dx * 0.25
    for rows, sign in ((values[..., :-1, :], -1), (values[..., 1:, :], 1)):
        rows[..., 2:] += quarter
        rows[..., :-2] -= quarter
        rows[..., 1:-1] += sign * dy
    return values


def steer_derivatives(dx: Array, dy: Array, cos: Array, sin: Array) -> tuple[Array, Array]:
    """Return the orthogonal and aligned derivatives. Passing `-sin` applies the transpose."""
    return cos * dx + sin * dy, cos * dy - sin * dx


def compute_steered_filters(cos: float, sin: float, clique: Clique = WIDE) -> tuple[Array, Array]:
    """Return the filter weights of the orthogonal and aligned derivatives on `clique`."""
    across, along = np.full((1, 1), cos), np.full((1, 1), sin)
    return (
        apply_derivatives_adjoint(across, along, clique),
        apply_derivatives_adjoint(-along, across, clique),
    )


def compute_luminance(pixels: Array) -> Array:
    """Return the float32 (H, W) mean of (H, W, S) `pixels`; NaN where a sample is non-finite."""
    total = pixels[..., 0].astype(np.float32)
    with np.errstate(invalid="ignore"):
        for sample in range(1, pixels.shape[2]):
            total += pixels[..., sample]
    total /= pixels.shape[2]
    if pixels.dtype.kind == "f":
        total[np.isinf(total)] = np.nan
    return total


def compute_clique_normals(tensor: Tensor) -> tuple[Array, Array]:
    """Return cos θ and sin θ, each (H, W), on the 2×3 clique whose upper middle is the pixel."""
    return (
        tensor.map_components(lambda part: np.pad(part, _CLIQUE_PADDING, "edge"))
        .interpolate_at_cliques(WIDE)
        .compute_normal()
    )


def compute_derivatives(pixels: Array, tensor: Tensor) -> Derivatives:
    """Return (H, W) derivatives of (H, W, S) `pixels`; NaN where a filter input is non-finite."""
    # Extrapolate linearly, so that the last row and the outer columns keep their gradient.
    values = np.pad(compute_luminance(pixels), _CLIQUE_PADDING, "reflect", reflect_type="odd")
    dx, dy = compute_clique_derivatives(values, WIDE)
    orthogonal, aligned = steer_derivatives(dx, dy, *compute_clique_normals(tensor))
    return Derivatives(values[:-1, 2:] - values[:-1, 1:-1], dy, orthogonal, aligned)


def compute_derivatives_margin(rho: float) -> int:
    return compute_tensor_margin(rho) + 1


def steered_derivatives(image: ImageLike, *, rho: float = 1.0) -> Derivatives:
    """Compute luminance derivatives across and along the local structure.

    Parameters
    ----------
    image : Picture or numpy.ndarray
        The image. An array has shape (H, W) or (H, W, C).
    rho : float, default 1.0
        The standard deviation of the structure tensor's Gaussian window, in pixels.

    Returns
    -------
    Derivatives
        The float32 (H, W) maps `horizontal`, `vertical`, `orthogonal` (across the structure) and
        `aligned` (along it), in image units per pixel. A stack keeps its leading axes.

    Raises
    ------
    InvalidInputError
        If `rho` is not a number in (0, 100].

    References
    ----------
    S. Roth and M. J. Black, "Steerable Random Fields", ICCV 2007, equations 4–10.
    """
    check_rho(rho)
    maps = measure_frames(
        image,
        4,
        lambda pixels: compute_derivatives(pixels, compute_mean_tensor(pixels, rho)),
        compute_derivatives_margin(rho),
    )
    return Derivatives(*maps)
