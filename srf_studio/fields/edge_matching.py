"""Find the edges that enter a hole, and connect the pairs that continue each other."""

import cmath
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import downsample_by_two
from srf_studio.core.arrays import Array, Mask

EDGE_HALF_WIDTH = 4
"""The half width, in pixels, of the strip in which to continue a matched edge."""
_RING_DISTANCE = 3
_TENSOR_SIGMA = 1.5
_MAX_ENDPOINT_COUNT = 48
_MIN_GRADIENT = 0.8  # In working units per pixel.
_MIN_INCIDENCE_COSINE = 0.25
_PROFILE_RADIUS, _PROFILE_LENGTH = 3, 9
_STUB_LENGTH, _STUB_PENALTY = 4, 3
_MAX_PAIR_COST = 0.5
_EXCLUSION_WIDTH = 5
_TURN_TOLERANCE, _BEND_TOLERANCE = 0.3, 0.7  # In radians.
_MIN_INSIDE_FRACTION = 0.6
_CURVE_POINT_COUNT = 17
_LONG_PROFILE_LENGTH, _MAX_LONG_ROUGHNESS = 24, 0.45


class _Endpoint(NamedTuple):
    position: complex
    """column + i·row."""
    direction: complex
    """A unit vector along the edge, into the hole."""
    profile: Array
    """The (N, C) colors across the edge."""
    contrast: float
    """The variance of `profile`."""
    roughness: float
    """The variance along the edge."""


def find_crossing_edges(channels: Array, hole: Mask, excluded_lines: list[Array]) -> list[Array]:
    """Return an (N, 2) polyline of (row, column) points for each edge that crosses `hole`.

    `channels` must be smoothly filled. Within `hole`, the polylines cross neither each other nor
    `excluded_lines`.
    """
    candidates = []
    # Edges between textures are distinct only at the coarser scale.
    for scaled, scaled_hole in ((channels, hole), downsample_by_two(channels, hole)):
        scale = np.divide(hole.shape, scaled_hole.shape)
        endpoints = _find_endpoints(np.dstack(list(scaled)), scaled_hole)
        candidates += [
            (cost, (_connect_endpoints(*pair) + 0.5) * scale - 0.5)
            for pair in combinations(endpoints, 2)
            if (cost := _compute_pair_cost(*pair)) < _MAX_PAIR_COST
        ]
    return _select_disjoint_curves(candidates, hole, excluded_lines)


def find_occluded_edges(
    channels: Array, hole: Mask, occluder: Mask, excluded_lines: list[Array]
) -> list[Array]:
    """Return a segment for each long, straight edge that enters `hole` and runs into `occluder`.

    Such an edge has no second end to match. The arguments are as for `find_crossing_edges`.
    """
    missing, pixels, candidates = hole | occluder, np.dstack(list(channels)), []
    masked_pixels, steps = np.dstack([pixels, ~missing]), np.arange(sum(hole.shape))
    for position, direction, *_ in _find_endpoints(pixels, missing):
        endpoint = _measure_endpoint(masked_pixels, position, direction, _LONG_PROFILE_LENGTH)
        ray = position + endpoint.direction * steps
        points = np.column_stack([ray.imag, ray.real])
        indices = tuple(np.rint(points).clip(0, np.subtract(hole.shape, 1)).astype(int).T)
        start = int(missing[indices].argmax())
        end = start + int(hole[indices][start:].argmin())
        cost = endpoint.roughness / endpoint.contrast
        if cost < _MAX_LONG_ROUGHNESS and end > start and occluder[indices][end]:
            candidates.append((cost, points[[0, end]]))
    return _select_disjoint_curves(candidates, hole, excluded_lines)


def _select_disjoint_curves(
    candidates: list[tuple[float, Array]], hole: Mask, excluded_lines: list[Array]
) -> list[Array]:
    """Return the curves of least cost that lie mostly in `hole` and do not cross there."""
    curves, occupied = [], np.zeros(hole.shape, np.uint8)
    for line in excluded_lines:
        _draw_polyline(occupied, line, _EXCLUSION_WIDTH)
    for _, curve in sorted(candidates, key=lambda candidate: candidate[0]):
        path = _draw_polyline(np.zeros_like(occupied), curve, 1).view(bool)
        if hole[path].mean() >= _MIN_INSIDE_FRACTION and not occupied[path & hole].any():
            _draw_polyline(occupied, curve, _EXCLUSION_WIDTH)
            curves.append(curve)
    return curves


def _draw_polyline(canvas: Array, points: Array, width: int) -> Array:
    return cv2.polylines(canvas, [np.rint(points[:, ::-1]).astype(np.int32)], False, [1], width)


def _find_endpoints(pixels: Array, hole: Mask) -> list[_Endpoint]:
    """Return the maxima of oriented gradient energy on a ring around `hole`."""
    distance = cv2.distanceTransform((~hole).view(np.uint8), cv2.DIST_L2, 5)
    gradients = _compute_gradient(cv2.GaussianBlur(pixels, (0, 0), 0.8))
    # Squaring doubles the angle: this is the traceless part of the structure tensor.
    squares = np.atleast_3d(gradients * gradients).sum(axis=2) * (distance > 1.5)
    real, imaginary = (
        cv2.GaussianBlur(part, (0, 0), _TENSOR_SIGMA) for part in (squares.real, squares.imag)
    )
    strength = np.hypot(real, imaginary) * (np.abs(distance - _RING_DISTANCE) <= 0.7)
    is_peak = (strength == cv2.dilate(strength, np.ones((7, 7)))) & (strength > _MIN_GRADIENT**2)
    peaks = np.argwhere(is_peak)[np.argsort(-strength[is_peak])[:_MAX_ENDPOINT_COUNT]]
    outward_normals = _compute_gradient(cv2.blur(distance, (3, 3)))
    masked_pixels, endpoints = np.dstack([pixels, ~hole]), []
    for row, column in peaks.tolist():
        direction = 1j * np.exp(0.5j * np.arctan2(imaginary[row, column], real[row, column]))
        incidence = (direction * outward_normals[row, column].conjugate()).real
        if abs(incidence) >= _MIN_INCIDENCE_COSINE:
            inward = complex(-np.sign(incidence) * direction)
            position = complex(column, row)
            endpoint = _measure_endpoint(masked_pixels, position, inward, _PROFILE_LENGTH)
            if endpoint.roughness > endpoint.contrast / 2:  # The edge may end just outside.
                stub = _measure_endpoint(masked_pixels, position, inward, _STUB_LENGTH)
                endpoint = stub._replace(roughness=_STUB_PENALTY * stub.roughness)
            endpoints.append(endpoint)
    return endpoints


def _compute_gradient(values: Array) -> Array:
    x_slope, y_slope = (cv2.Sobel(values, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    gradient: Array = (x_slope + np.complex64(1j) * y_slope) / 8
    return gradient


def _measure_endpoint(
    pixels: Array, position: complex, direction: complex, length: int
) -> _Endpoint:
    """Refine `direction` to that of least variation, and measure the profile across it.

    The last channel of `pixels` is 1 where they are known.
    """
    directions = direction * np.exp(1j * np.linspace(-0.24, 0.24, 13))
    along, across = np.ogrid[2 - length : 2, -_PROFILE_RADIUS : _PROFILE_RADIUS + 1]
    points = position + directions[:, None, None] * (along + 1j * across)
    x, y = (part.reshape(-1, across.size).astype(np.float32) for part in (points.real, points.imag))
    samples = cv2.remap(pixels, x, y, cv2.INTER_LINEAR).reshape(*points.shape, -1)
    colors, weights = samples[..., :-1], (samples[..., -1:] > 0.99) + np.float32(1e-3)
    profiles = (colors * weights).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    roughness = (np.square(colors - profiles) * weights).sum(axis=(1, 2, 3))
    roughness /= weights.sum(axis=(1, 2, 3))
    best = int(roughness.argmin())
    profile = profiles[best, 0]
    contrast = float(profile.var(axis=0).sum()) + 1e-6
    return _Endpoint(position, complex(directions[best]), profile, contrast, float(roughness[best]))


def _compute_pair_cost(first: _Endpoint, second: _Endpoint) -> float:
    """Penalize unlike or rough profiles, and deviation from a circular arc and from a line."""
    chord = second.position - first.position
    first_angle = cmath.phase(first.direction / chord)
    second_angle = cmath.phase(-second.direction / chord)
    geometry_cost = ((first_angle + second_angle) / _TURN_TOLERANCE) ** 2
    geometry_cost += ((first_angle - second_angle) / _BEND_TOLERANCE) ** 2
    if geometry_cost > 2 * _MAX_PAIR_COST:
        return np.inf
    difference = first.profile - second.profile[::-1]
    mismatch = difference.var(axis=0).sum() + 0.25 * np.square(difference.mean(axis=0)).sum()
    error = mismatch + first.roughness + second.roughness
    return float(0.5 * geometry_cost + error / (first.contrast + second.contrast))


def _connect_endpoints(first: _Endpoint, second: _Endpoint) -> Array:
    """Return a parabolic arc, which is straight unless the directions differ significantly."""
    chord = second.position - first.position
    bend = cmath.phase(-first.direction / second.direction)
    bend *= min((bend / _TURN_TOLERANCE) ** 2, 1)
    steps = np.linspace(0, 1, _CURVE_POINT_COUNT)
    points = first.position + chord * (steps + 0.5j * bend * steps * (1 - steps))
    return np.column_stack([points.imag, points.real])
