"""Compiled kernels for the fields of Roth and Black 2007, on flattened float32 images.

A clique at pixel i has a short derivative, from i to i + `short`, and a long one, centered on both
of those and extending `long` in each direction. The strides (width, 1) give the 2×3 cliques and (1,
width) the 3×2 ones; `long` = 0 gives pixel pairs. `cos` and `sin` rotate the short derivative into
the orthogonal one. Where both are 0 there is no clique, as at the ends of rows. Neighbors are read
through shifted views, which allows the loops to vectorize.
"""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel
from srf_studio.fields.exponential import DECAY_RATE, Single, approximate_exp_decay
from srf_studio.fields.potentials import ScaleMixture

Component = tuple[Single, Single, Single]
PackedMixture = tuple[Single, tuple[Component, ...]]
"""The widest precision; and each other component's decay, height and excess precision × height."""


def pack_mixture(mixture: ScaleMixture) -> PackedMixture:
    """Return `mixture` relative to its widest component, as scalars that stay in registers."""
    widest, *others = np.argsort(-mixture.variances)
    precisions, heights = 1 / mixture.variances, mixture.heights / mixture.heights[widest]
    excess = precisions - precisions[widest]
    return Single(precisions[widest]), tuple(
        (Single(excess[k] / 2 / DECAY_RATE), Single(heights[k]), Single(excess[k] * heights[k]))
        for k in others
    )


@compile_kernel
def _evaluate_mixture(response: Single, potential: PackedMixture) -> tuple[Single, Single]:
    """Return φ divided by its widest component, and the derivative of −log φ."""
    widest, components = potential
    square = response * response
    total, excess = Single(1), Single(0)
    for decay, height, stiffness in components:
        term = approximate_exp_decay(decay * square)
        total += height * term
        excess += stiffness * term
    return total, response * (widest + excess / total)


@compile_kernel
def _get_stencil_views(values: Array, short: int, long: int) -> tuple[Array, ...]:
    """Return views of the six pixels of each clique; the first clique is at index `long`."""
    return (
        values[:],
        values[long:],
        values[2 * long :],
        values[short:],
        values[short + long :],
        values[short + 2 * long :],
    )


@compile_kernel
def _compute_responses(
    pixels: tuple[Array, ...], cos: Array, sin: Array, i: int
) -> tuple[Single, Single]:
    a, b, c, d, e, f = pixels
    short, long = e[i] - b[i], Single(0.25) * (c[i] - a[i] + f[i] - d[i])
    return cos[i] * short + sin[i] * long, cos[i] * long - sin[i] * short


@compile_kernel
def add_gradient(
    values: Array,
    short: int,
    long: int,
    cos: Array,
    sin: Array,
    orthogonal: PackedMixture,
    aligned: PackedMixture,
    scratch: Array,
    gradient: Array,
) -> None:
    """Add the cliques' energy gradient to `gradient`. `scratch` is (2, size + short + 2·long)."""
    stencil_extent = short + 2 * long
    count = values.size - stencil_extent
    if count <= 0:
        return
    scratch[:, :stencil_extent] = 0
    scratch[:, values.size : values.size + stencil_extent] = 0
    pixels, cos, sin = _get_stencil_views(values, short, long), cos[long:], sin[long:]
    on_short, on_long = scratch[0][stencil_extent:], scratch[1][stencil_extent:]
    for i in range(count):
        across, along = _compute_responses(pixels, cos, sin, i)
        across, along = (
            _evaluate_mixture(across, orthogonal)[1],
            _evaluate_mixture(along, aligned)[1],
        )
        on_short[i] = cos[i] * across - sin[i] * along
        on_long[i] = Single(0.25) * (sin[i] * across + cos[i] * along)
    _, b, _, _, e, _ = _get_stencil_views(scratch[0], short, long)
    a, _, c, d, _, f = _get_stencil_views(scratch[1], short, long)
    for i in range(values.size):
        gradient[i] += b[i] - e[i] + a[i] - c[i] + d[i] - f[i]


@compile_kernel
def accumulate_clique_terms(
    values: Array,
    short: int,
    long: int,
    cos: Array,
    sin: Array,
    orthogonal: PackedMixture,
    aligned: PackedMixture,
    squares: Array,
    products: Array,
) -> None:
    """Add to `squares` and multiply `products`; the energy is `squares` − log(`products`)."""
    pixels, cos, sin = _get_stencil_views(values, short, long), cos[long:], sin[long:]
    squares, products = squares[long:], products[long:]
    # Normalize so that constant and absent cliques have zero energy.
    scale_across = Single(1) / _evaluate_mixture(Single(0), orthogonal)[0]
    scale_along = Single(1) / _evaluate_mixture(Single(0), aligned)[0]
    for i in range(values.size - short - 2 * long):
        across, along = _compute_responses(pixels, cos, sin, i)
        squares[i] += Single(0.5) * (orthogonal[0] * across * across + aligned[0] * along * along)
        products[i] *= (scale_across * _evaluate_mixture(across, orthogonal)[0]) * (
            scale_along * _evaluate_mixture(along, aligned)[0]
        )


@compile_kernel
def compute_clique_responses(
    values: Array, short: int, long: int, cos: Array, sin: Array, responses: Array
) -> None:
    """Write the orthogonal and the aligned derivative to the two rows of `responses`."""
    pixels, cos, sin = _get_stencil_views(values, short, long), cos[long:], sin[long:]
    across, along = responses[0][long:], responses[1][long:]
    for i in range(values.size - short - 2 * long):
        across[i], along[i] = _compute_responses(pixels, cos, sin, i)
