"""The `rotate` operation: lossless quarter turns, and straightening by any angle."""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Rect
from srf_studio.core.geometry import create_translation, transform_rect, warp_tile
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.core.picture import Frame, Picture
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.progress import ProgressGenerator

_MAX_TILT_DEGREES = 15
_TILT_BANDWIDTH_DEGREES = 0.4
_MIN_LINE_FRACTION = 0.06


class RotateParameters(Parameters):
    angle: Annotated[float, Hints(unit="°")] = Field(
        default=0.0,
        ge=-360,
        le=360,
        title="Angle",
        description="Degrees counter-clockwise. Multiples of 90 are lossless; other angles crop"
        " to the largest rectangle of the same aspect ratio.",
    )


def describe_rotated(spec: ImageSpec, parameters: RotateParameters) -> ImageSpec:
    return spec.with_geometry(*_compute_geometry(spec.size, parameters.angle))


def render_rotated(request: RenderRequest, parameters: RotateParameters) -> ProgressGenerator[None]:
    size = request.input_spec.size
    matrix, _ = _compute_geometry(size, parameters.angle)

    def turn_tile(frame: Frame, tile: Rect) -> Array:
        pixels = request.read_exact_pixels(frame, transform_rect(tile, np.linalg.inv(matrix)))
        return np.ascontiguousarray(np.rot90(pixels, round(parameters.angle / 90)))

    def resample_tile(frame: Frame, tile: Rect) -> Array:
        is_missing_anywhere = False

        def read_filled(window: Rect) -> Array:
            nonlocal is_missing_anywhere
            values = request.read_pixels(frame, window)
            is_missing = _find_missing_samples(request.picture, values)
            for sample in np.flatnonzero(is_missing.any(axis=(0, 1))) if is_missing.any() else ():
                is_missing_anywhere, channel = True, values[None, ..., sample]
                values[..., sample] = fill_smoothly(channel, is_missing[..., sample])[0]
            return values

        values = warp_tile(read_filled, size, matrix, tile, cv2.INTER_CUBIC)
        if is_missing_anywhere:
            nearest = warp_tile(
                lambda window: request.read_pixels(frame, window),
                size,
                matrix,
                tile,
                cv2.INTER_NEAREST,
            )
            np.copyto(values, nearest, where=_find_missing_samples(request.picture, nearest))
        return values

    return request.process_tiles(resample_tile if parameters.angle % 90 else turn_tile)


def estimate_straightening(picture: Picture) -> RotateParameters:
    """Return the rotation that levels the dominant near-horizontal and near-vertical lines."""
    plane = picture.list_planes(picture.list_frames()[0])[0]
    scene = PlaneStatistics.from_plane(picture, plane).scene
    segments = cv2.createLineSegmentDetector().detect(scene.clip(0, 255).astype(np.uint8))[0]
    x0, y0, x1, y1 = np.reshape([] if segments is None else segments, (-1, 4)).T
    lengths = np.hypot(x1 - x0, y1 - y0)
    tilts = (np.degrees(np.arctan2(y1 - y0, x1 - x0)) + 45) % 90 - 45
    is_candidate = (np.abs(tilts) < _MAX_TILT_DEGREES) & (
        lengths > _MIN_LINE_FRACTION * max(scene.shape)
    )
    if not is_candidate.any():
        return RotateParameters()
    tilts, weights = tilts[is_candidate], lengths[is_candidate] ** 2
    votes = weights * np.exp(-0.5 * ((tilts[:, None] - tilts) / _TILT_BANDWIDTH_DEGREES) ** 2)
    angle = np.average(tilts, weights=votes[votes.sum(axis=1).argmax()])
    return RotateParameters(angle=round(float(angle), 2))


def _compute_geometry(size: tuple[int, int], angle: float) -> tuple[Array, tuple[int, int]]:
    """Return the matrix and the output size of a rotation about the center."""
    quarter_turns, (height, width) = round(angle / 90), size
    upright_height, upright_width = size[::-1] if quarter_turns % 2 else size
    tilt = abs(math.radians(angle - 90 * quarter_turns))
    scale = 1 / (math.cos(tilt) + math.sin(tilt) * max(height / width, width / height))
    new_height, new_width = (max(int(side * scale), 1) for side in (upright_height, upright_width))
    cosine, sine = (round(function(math.radians(angle)), 14) for function in (math.cos, math.sin))
    matrix = (
        create_translation(new_width / 2, new_height / 2)
        @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
        @ create_translation(-width / 2, -height / 2)
    )
    return matrix, (new_height, new_width)


def _find_missing_samples(picture: Picture, values: Array) -> Array:
    """Return where `values` must not spread: non-finite, no-data or transparent samples."""
    is_missing: Array = ~np.isfinite(values)
    if picture.metadata.nodata is not None:
        is_missing |= values == picture.metadata.nodata
    if "alpha" in picture.samples:
        is_alpha = np.array([sample == "alpha" for sample in picture.samples])
        is_missing[..., ~is_alpha] |= values[..., is_alpha][..., :1] <= 0
    return is_missing


OPERATION = Operation(
    "Rotate",
    RotateParameters,
    render_rotated,
    mask_role="none",
    describe_output=describe_rotated,
    estimate_parameters=estimate_straightening,
)
