"""Predict the structure and texture amplitude of a wide hole, at a reduced size.

Edges that enter the hole are joined by an arc if their directions and cross-sections agree; the
user's lines take precedence. The rest is a mean of the network's fill and of `directional_fill`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import fill_smoothly, upsample_channels
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.masks import compute_nonzero_bounds
from srf_studio.fields.adaptive_fill import iterate_fill_estimates
from srf_studio.fields.directional_fill import fill_directionally
from srf_studio.fields.edge_matching import (
    EDGE_HALF_WIDTH,
    find_crossing_edges,
    find_occluded_edges,
)
from srf_studio.fields.line_continuation import continue_lines
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.neighboring_object import (
    NeighboringObject,
    find_neighboring_object,
    find_remnants,
)

_MAX_DEPTH_PIXELS = 32
_NETWORK_DEPTH_PIXELS = 12
_CONTEXT_PIXELS = 40
_LINE_HALF_WIDTH = 7
_NETWORK_WEIGHT = 0.5
_VARIANT_REDUCTION_RANGE, _VARIANT_WEIGHT_RANGE = (1.0, 1.5), (0.1, 0.8)
_ROBUST_AMPLITUDE_FACTOR = 1.8
_PREDICTED_SHARPNESS_WEIGHT = 0.1  # Sharp detail in a defocused region is worse than the reverse.


class HoleGuide(NamedTuple):
    structure: Array
    """(C, H, W) opponent channels: the known pixels, and a textureless estimate in the hole."""
    amplitude: Array
    """The local RMS of fine luminance detail at the reduced size, measured or predicted."""
    reduction: float
    """The size of a pixel of `amplitude`, in pixels of `structure`."""
    neighbor: NeighboringObject | None
    """An object beside the hole. `structure` and `amplitude` describe the background behind it."""
    is_excluded: Mask
    """At full size, the hole and the known pixels that are unsuitable as a source of texture."""


def predict_hole_guide(
    model: ModelFile,
    known: Array,
    hole: Mask,
    seed: int = 0,
    lines: Sequence[Sequence[tuple[float, float]]] = (),
    *,
    separates_objects: bool = True,
) -> HoleGuide:
    """Continue `lines` and the edges that cross `hole`, then fill the regions between them.

    `known` is smoothly filled opponent channels, and `model` the adaptive inpainting field. A
    non-zero `seed` varies the reduction and the weights, so that variants differ in structure.
    With `separates_objects`, a sharp object beside `hole` is left out of the guide, and neither
    it nor the remnants of the removed object are a source.
    """
    depth = float(cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3).max())
    reduction, network_weight = max(1, depth / _MAX_DEPTH_PIXELS), _NETWORK_WEIGHT
    if seed:
        rng = np.random.default_rng(seed)
        reduction *= rng.uniform(*_VARIANT_REDUCTION_RANGE)
        network_weight = rng.uniform(*_VARIANT_WEIGHT_RANGE)
    size = [max(round(length / reduction), 1) for length in hole.shape[::-1]]
    *layers, coverage, mean_square = (
        cv2.resize(layer, size, interpolation=cv2.INTER_AREA)
        for layer in (*known, hole.astype(np.float32), np.square(known[0]))
    )
    structure, reduced_hole = np.array(layers), coverage > 0.01
    neighbor, occluder, remnants = None, *np.zeros((2, *reduced_hole.shape), bool)
    if separates_objects:
        remnants = find_remnants(structure[0], reduced_hole)
        if neighbor := find_neighboring_object(known, hole, reduced_hole):
            occluder = neighbor.reduced_mask & ~reduced_hole
    # The variance that the reduction removes tells sharp regions from defocused ones.
    lost_variance = (mean_square - np.square(structure[0])).clip(0)
    amplitude, robust_amplitude = (
        _measure_amplitude(
            structure[0], ~(reduced_hole | remnants), exponent, weight * lost_variance
        )
        for exponent, weight in ((2, 1), (0.5, _PREDICTED_SHARPNESS_WEIGHT))
    )
    # An edge beside the hole raises the RMS, but is not texture that continues through it.
    texture = np.minimum(amplitude, _ROBUST_AMPLITUDE_FACTOR * robust_amplitude)
    stacked = np.concatenate([structure, np.log1p(texture)[None]])
    region = compute_nonzero_bounds(reduced_hole).expand_by(_CONTEXT_PIXELS)
    region = region.intersect_with(Rect.from_shape(reduced_hole.shape))
    if not reduced_hole.all():
        scale = np.divide(reduced_hole.shape, hole.shape)
        polylines = [(np.array(line) + 0.5) * scale - 0.5 - region[:2] for line in lines]
        filled = _fill_region(
            model,
            stacked[:, *region.slices],
            reduced_hole[region.slices],
            occluder[region.slices],
            polylines,
            network_weight,
        )
        structure[:, *region.slices] = filled[:-1]
        predicted = np.hypot(np.expm1(filled[-1]), _measure_amplitude(filled[0], True, 2))
        np.copyto(
            amplitude[region.slices], predicted, where=(reduced_hole | occluder)[region.slices]
        )
    upsampled = upsample_channels(structure, hole.shape)
    is_filled, is_excluded = (
        hole | cv2.resize(mask.view(np.uint8), hole.shape[::-1]).view(bool)
        for mask in (occluder, occluder | remnants)
    )
    np.copyto(upsampled, known, where=~is_filled)
    return HoleGuide(upsampled, amplitude, reduction, neighbor, is_excluded)


def _fill_region(
    model: ModelFile,
    layers: Array,
    hole: Mask,
    occluder: Mask,
    lines: list[Array],
    network_weight: float,
) -> Array:
    """Fill the background of `hole` and `occluder` in `layers`.

    They are the opponent channels, then the log amplitude of their texture.
    """
    missing = hole | occluder
    if occluder.any():
        layers = fill_smoothly(layers, missing)
    layers, remaining = continue_lines(layers, missing, lines, _LINE_HALF_WIDTH)
    edges = find_crossing_edges(layers[:-1], missing, lines)
    if occluder.any():
        edges += find_occluded_edges(layers[:-1], hole, occluder, lines + edges)
    layers, remaining = continue_lines(layers, remaining, edges, EDGE_HALF_WIDTH)
    layers = fill_smoothly(layers, remaining)
    *_, predicted = iterate_fill_estimates(
        model, layers[:-1], remaining, 1, max_depth=_NETWORK_DEPTH_PIXELS
    )
    filled = fill_directionally(layers, remaining, len(predicted))
    # The errors of the two estimates are partly independent, so their mean is better than either.
    filled[:-1] += network_weight * remaining * (predicted - filled[:-1])
    return filled


def _measure_amplitude(
    luminance: Array, is_known: Mask | bool, exponent: float, added_variance: Array | float = 0
) -> Array:
    """Return the 9×9 power mean of |`luminance` − its 5×5 mean|, over the known pixels."""
    weight = np.ones_like(luminance) * is_known

    def compute_local_mean(values: Array, size: int) -> Array:
        sums, counts = (cv2.blur(array, (size, size)) for array in (values * weight, weight))
        return np.asarray(sums / np.maximum(counts, 1e-3))

    energy = np.square(luminance - compute_local_mean(luminance, 5)) + added_variance
    return np.asarray(compute_local_mean(energy ** (exponent / 2), 9).clip(0) ** (1 / exponent))
