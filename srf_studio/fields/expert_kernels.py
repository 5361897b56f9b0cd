"""Compiled kernels for a field of eight 3×3 experts, on a flattened float32 block of pixels.

Clique i has its top left pixel at index i. Cliques are processed in chunks that fit the L1 cache.
`heights` is (filters, scales), and `precisions` is ascending.
"""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel
from srf_studio.fields.banded_solver import BAND_COUNT
from srf_studio.fields.exponential import DECAY_RATE, Single, approximate_exp_decay
from srf_studio.fields.scale_sampling import sample_precisions

FILTER_COUNT = 8
_CHUNK_SIZE = 512


@compile_kernel
def _get_tap_offset(k: int, width: int) -> int:
    return k // 3 * width + k % 3


@compile_kernel
def _apply_filter(pixels: Array, width: int, taps: Array, responses: Array) -> None:
    responses[:] = 0
    for row in range(3):
        a, b, c = taps[3 * row], taps[3 * row + 1], taps[3 * row + 2]
        line = pixels[row * width :]
        for i in range(responses.size):
            responses[i] += a * line[i] + b * line[i + 1] + c * line[i + 2]


@compile_kernel
def _evaluate_components(
    responses: Array, heights: Array, precisions: Array, terms: Array, totals: Array
) -> None:
    """Write each scale's unnormalized responsibility to `terms`, and their sum to `totals`."""
    totals[:] = 0
    for scale in range(heights.size):
        term, height = terms[scale], heights[scale]
        decay = (precisions[scale] - precisions[0]) * Single(0.5 / DECAY_RATE)
        for i in range(responses.size):
            component = height * approximate_exp_decay(decay * responses[i] * responses[i])
            term[i] = component
            totals[i] += component


@compile_kernel
def _add_over_filters(rows: Array, factors: Array, total: Array) -> None:
    a, b, c, d, e, f, g, h = factors
    for i in range(total.size):
        first = a * rows[0, i] + b * rows[1, i] + c * rows[2, i] + d * rows[3, i]
        total[i] += first + e * rows[4, i] + f * rows[5, i] + g * rows[6, i] + h * rows[7, i]


@compile_kernel
def create_observation_system(
    pixels: Array,
    observed: Array,
    precisions: Array,
    normals: Array,
    mean_weight: Single,
    noise_weight: Single,
) -> tuple[Array, Array]:
    """Return the observation's terms in the arrays that `sample_gaussian_system` adds to."""
    bands, right_hand_side = np.zeros((BAND_COUNT, pixels.size), Single), np.empty_like(pixels)
    for i in range(pixels.size):
        bands[0, i] = precision = precisions[i]
        noise = noise_weight * np.sqrt(precision) * normals[i]
        right_hand_side[i] = mean_weight * precision * (observed[i] - pixels[i]) + noise
    return bands, right_hand_side


@compile_kernel
def sample_gaussian_system(
    pixels: Array,
    width: int,
    present: Array,
    filters: Array,
    alias_tables: Array,
    precisions: Array,
    uniforms: Array,
    normals: Array,
    starts: Array,
    mean_weight: Single,
    noise_weight: Single,
    bands: Array,
    right_hand_side: Array,
) -> None:
    """Sample a scale for each response, which makes the field Gaussian with precision matrix A.

    A is added to `bands`, and −mean_weight · A·pixels + noise_weight · N(0, A) to
    `right_hand_side`. Each filter reads random numbers from its offset in `starts`. Only cliques
    marked in `present` contribute.
    """
    sampled_precisions, fluxes = (
        np.empty((FILTER_COUNT, _CHUNK_SIZE), Single),
        np.empty((FILTER_COUNT, _CHUNK_SIZE), Single),
    )
    response_buffer, indices = np.empty(_CHUNK_SIZE, Single), np.empty(_CHUNK_SIZE, np.uint32)
    taps = np.ascontiguousarray(filters.T)
    pairs = taps.reshape(9, 1, FILTER_COUNT) * taps.reshape(1, 9, FILTER_COUNT)
    for start in range(0, pixels.size - _get_tap_offset(8, width), _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, pixels.size - _get_tap_offset(8, width) - start)
        responses, exists = response_buffer[:count], present[start:]
        for f in range(FILTER_COUNT):
            _apply_filter(pixels[start:], width, filters[f], responses)
            uniform, normal = uniforms[starts[f] + start :], normals[starts[f] + start :]
            precision, flux = sampled_precisions[f], fluxes[f]
            sample_precisions(responses, alias_tables[f], precisions, uniform, indices, precision)
            for i in range(count):
                weight = precision[i] * exists[i]
                precision[i] = weight
                flux[i] = (
                    noise_weight * np.sqrt(weight) * normal[i] - mean_weight * weight * responses[i]
                )
        for k in range(9):
            first = start + _get_tap_offset(k, width)
            _add_over_filters(fluxes, taps[k], right_hand_side[first : first + count])
            for later in range(k, 9):
                band = (later // 3 - k // 3) * 5 + later % 3 - k % 3
                _add_over_filters(
                    sampled_precisions, pairs[k, later], bands[band][first : first + count]
                )


@compile_kernel
def compute_likelihood_gradients(
    pixels: Array, width: int, filters: Array, heights: Array, precisions: Array
) -> tuple[Array, Array]:
    """Return the gradients of Σ log φ with respect to the filter taps and the log weights.

    Cliques that wrap around row ends are included; the caller keeps their pixels fixed.
    """
    tap_gradients, weight_gradients = np.zeros(filters.shape), np.zeros(heights.shape)
    terms, buffers = (
        np.empty((precisions.size, _CHUNK_SIZE), Single),
        np.empty((3, _CHUNK_SIZE), Single),
    )
    for start in range(0, pixels.size - _get_tap_offset(8, width), _CHUNK_SIZE):
        count = min(_CHUNK_SIZE, pixels.size - _get_tap_offset(8, width) - start)
        responses, totals, derivatives = buffers[0][:count], buffers[1][:count], buffers[2][:count]
        for f in range(FILTER_COUNT):
            _apply_filter(pixels[start:], width, filters[f], responses)
            _evaluate_components(responses, heights[f], precisions, terms, totals)
            for i in range(count):
                totals[i] = Single(1) / totals[i]
                derivatives[i] = 0
            for scale in range(precisions.size):
                term, precision, total = terms[scale], precisions[scale], Single(0)
                for i in range(count):
                    total += term[i] * totals[i]
                    derivatives[i] -= term[i] * totals[i] * precision * responses[i]
                weight_gradients[f, scale] += total
            for k in range(9):
                tap_pixels, center = (
                    pixels[start + _get_tap_offset(k, width) :],
                    pixels[start + width + 1 :],
                )
                total = Single(0)
                # Subtract the center, which zero-mean filters ignore, to preserve precision.
                for i in range(count):
                    total += derivatives[i] * (tap_pixels[i] - center[i])
                tap_gradients[f, k] += total
    return tap_gradients, weight_gradients
