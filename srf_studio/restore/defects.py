"""Detect dust and scratches with a network or from a film scanner's infrared channel.

The network has one head for opaque defects in sharp images and one for faint defects in grainy
scans, and classifies each tile as one or the other. The threshold is lower in an image with obvious
defects, and higher in one with none, where a doubtful speck is more likely a highlight.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from srf_studio.analysis.infrared import INFRARED_MARGIN, create_infrared_detector
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import compute_component_areas
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.core.picture import Frame, ImageLike, Picture
from srf_studio.fields.defect_finder import (
    SIZE_MULTIPLE,
    compute_defect_logits,
    compute_scan_weight,
)
from srf_studio.fields.model_file import ModelFile, load_model
from srf_studio.files.masks import check_size_matches, get_infrared_channel
from srf_studio.restore.defect_filters import find_poles, find_star_field, select_components
from srf_studio.restore.defect_scales import find_covered_defects, plan_search_scales, reduce_plane
from srf_studio.restore.halo import find_halo
from srf_studio.restore.plane_statistics import PlaneStatistics
from srf_studio.restore.print_damage import adjust_logits_for_print
from srf_studio.restore.progress import (
    ProgressGenerator,
    ProgressUpdate,
    create_heartbeat,
    run_tile_tasks,
    run_to_completion,
)
from srf_studio.restore.tiles import read_window, split_evenly

_TILE_SIZE = 768
_MARGIN = 16
_MIN_HALO_AREA = 40
_ZERO_LOGIT_SCORE, _SCORE_PER_LOGIT = 128, 12
_LOGITS_BY_SCORE = (np.arange(256) - _ZERO_LOGIT_SCORE) / _SCORE_PER_LOGIT
_HIGH_THRESHOLD_LOGIT = 2.5
_LOW_THRESHOLD_LOGIT = -0.5
_THRESHOLDS_BY_SENSITIVITY = (0, 0.5, 1), (7.5, _HIGH_THRESHOLD_LOGIT, 0.5)
_OBVIOUS_LOGIT, _PSEUDOCOUNT_PIXELS = 8.0, 150
_OBVIOUS_FRACTIONS = 0, 0.05, 0.2
_SHARP_THRESHOLD_LOGITS, _SCAN_THRESHOLD_LOGITS = (5.5, 3.6, 1.0), (4.0, 3.0, 1.0)
_MIN_CLEAN_THRESHOLD_LOGIT = 4.0
_MIN_OVERSAMPLED_LOGIT = 5.0
_SPECULATIVE_PENALTY_LOGITS, _MIN_SPECULATIVE_LOGIT = 2.0, 7.0


class DetectionSettings(Parameters):
    """The numeric parameters of `detect_defects`."""

    sensitivity: Annotated[float, Hints(percent=True)] = Field(
        default=0.5,
        ge=0,
        le=1,
        title="Sensitivity",
        description="A higher value detects fainter defects, with more false positives.",
    )
    defect_size: Annotated[float | None, Hints(unit="px", curve=2)] = Field(
        default=None,
        ge=1,
        le=200,
        title="Defect size",
        description="The width in pixels of the widest scratches. By default it follows from the"
        " image's size and sharpness.",
    )


def detect_defects(
    image: ImageLike,
    *,
    sensitivity: float = 0.5,
    defect_size: float | None = None,
    infrared: Array | None = None,
    model: str | Path | None = None,
) -> Mask:
    """Detect bright and dark dust and scratches.

    Parameters
    ----------
    image : Picture or ndarray
        A single frame, of shape (H, W) or (H, W, S).
    sensitivity : float, default 0.5
        From 0 to 1. A higher value marks more pixels.
    defect_size : float, optional
        The width in pixels of the widest scratches to detect, from 1 to 200. By default it
        follows from the image's size and sharpness.
    infrared : ndarray, optional
        A scan's (H, W) infrared channel. Defaults to the one in `image`, if any. An infrared
        channel is used instead of the network.
    model : str or Path, optional
        A defect model file. Defaults to the bundled model.

    Returns
    -------
    ndarray of bool, shape (H, W)
        True at defects; suitable as the `mask` of `inpaint`.

    Raises
    ------
    InvalidInputError
        If `sensitivity` is out of range, `image` has several frames, or `infrared` differs from
        `image` in size.
    """
    picture = Picture.from_image(image)
    DetectionSettings(sensitivity=sensitivity, defect_size=defect_size)
    if len(picture.list_frames()) > 1:
        raise InvalidInputError(
            "image must be one plane of the stack: defects differ between planes."
        )
    updates = compute_defect_scores(
        picture, picture.list_frames()[0], defect_size=defect_size, infrared=infrared, model=model
    )
    return threshold_defect_scores(run_to_completion(updates), sensitivity)


def compute_defect_scores(
    picture: Picture,
    frame: Frame = (),
    *,
    defect_size: float | None = None,
    infrared: Array | None = None,
    model: str | Path | None = None,
) -> ProgressGenerator[Array]:
    """Return each pixel's defect logit, quantized to uint8. Updates carry only tile counts."""
    infrared = get_infrared_channel(picture) if infrared is None else np.asarray(infrared)
    if infrared is None:
        detector = _MultiscaleDetector(picture, frame, load_model(model, "defects"))
        return (yield from detector.compute_scores(defect_size))
    check_size_matches("infrared channel", infrared.shape[:2], picture.size)
    compute_logits = create_infrared_detector(np.atleast_3d(infrared)[..., 0])
    return (yield from _score_tiles(compute_logits, picture.size, INFRARED_MARGIN, picture, frame))


def threshold_defect_scores(scores: Array, sensitivity: float = 0.5) -> Mask:
    """Apply hysteresis thresholding to `scores`.

    Connected components are selected whole, because inpainting part of a defect spreads the rest.
    """
    high_threshold = float(np.interp(sensitivity, *_THRESHOLDS_BY_SENSITIVITY))
    strong, candidates = (
        scores > int(_convert_to_score(logits)) for logits in (high_threshold, _LOW_THRESHOLD_LOGIT)
    )
    return select_components(candidates, strong)


def _estimate_threshold(scores: Array, scan_weight: float) -> float:
    """Return the logit above which a detection is probably a defect.

    A low-confidence detection is dust in a scan or among obvious defects, else a highlight.
    """
    counts = cv2.calcHist([scores], [0], None, [256], [0, 256]).ravel()
    obvious_fraction = counts[_LOGITS_BY_SCORE > _OBVIOUS_LOGIT].sum() / (
        counts[_LOGITS_BY_SCORE > _HIGH_THRESHOLD_LOGIT].sum() + _PSEUDOCOUNT_PIXELS
    )
    thresholds = np.average(
        [_SHARP_THRESHOLD_LOGITS, _SCAN_THRESHOLD_LOGITS], 0, [1 - scan_weight, scan_weight]
    )
    return float(np.interp(obvious_fraction, _OBVIOUS_FRACTIONS, thresholds))


def _calibrate_scores(scores: Array, threshold: float) -> Array:
    """Remap `scores` so that the logit `threshold` becomes `_HIGH_THRESHOLD_LOGIT`."""
    logits = _LOGITS_BY_SCORE.copy()
    # Logits up to `_LOW_THRESHOLD_LOGIT` are unchanged, which preserves each defect's outline.
    logits += np.interp(
        logits, (_LOW_THRESHOLD_LOGIT, threshold), (0, _HIGH_THRESHOLD_LOGIT - threshold)
    )
    return cv2.LUT(scores, np.rint(_convert_to_score(logits)).clip(0, 255).astype(np.uint8))


def _convert_to_score(logits: Array | float) -> Array:
    return np.asarray(_ZERO_LOGIT_SCORE + _SCORE_PER_LOGIT * logits)


def _include_halos(logits: Array, channels: Array) -> Array:
    """Raise `logits` in each defect's halo, which would remain as an outline of the fill."""
    candidates = logits > _LOW_THRESHOLD_LOGIT
    if np.count_nonzero(candidates) < _MIN_HALO_AREA:
        return logits
    # The perimeter of a smaller component is too short to measure a halo.
    large = compute_component_areas(candidates) >= _MIN_HALO_AREA
    return np.where(find_halo(channels, large) & ~candidates, 0, logits)


def _score_tiles(
    compute_logits: Callable[[Rect], Array],
    shape: tuple[int, ...],
    margin: int,
    picture: Picture,
    frame: Frame,
) -> ProgressGenerator[Array]:
    """Return the scores of an image of `shape`, from `compute_logits` of each tile's window."""
    bounds, scores = Rect.from_shape(shape), np.zeros(shape, np.uint8)

    def score_tile(tile: Rect) -> Iterator[ProgressUpdate]:
        window = tile.expand_by(margin).intersect_with(bounds)
        logits = compute_logits(window)[tile.relative_to(window).slices]
        scores[tile.slices] = _convert_to_score(logits).clip(0, 255)
        yield create_heartbeat(0, 0, picture, frame)

    yield from run_tile_tasks(score_tile, split_evenly(bounds, _TILE_SIZE, SIZE_MULTIPLE), picture)
    return scores


class _MultiscaleDetector:
    """Runs the network at full resolution, then on reductions of a half-resolution copy."""

    def __init__(self, picture: Picture, frame: Frame, model: ModelFile) -> None:
        self._picture, self._frame, self._model = picture, frame, model
        self._planes = picture.list_planes(frame)
        self._statistics = [PlaneStatistics.from_plane(picture, plane) for plane in self._planes]
        self._scan_weights: list[float] = []
        half_shape = [length // 2 for length in picture.size]
        self._half_planes = [
            np.empty((picture.get_plane(plane).shape[2], *half_shape), np.float32)
            for plane in self._planes
        ]

    def compute_scores(self, defect_size: float | None) -> ProgressGenerator[Array]:
        scores, threshold = yield from self._score_scale(self._detect_full, self._picture.size)
        scores, luminance = _calibrate_scores(scores, threshold), self._half_planes[0][0]
        for scale in plan_search_scales(luminance, defect_size):
            planes = [
                np.array([reduce_plane(channel, scale.reduction / 2) for channel in half])
                for half in self._half_planes
            ]
            reduced, reduced_threshold = yield from self._score_scale(
                partial(self._detect_reduced, planes), planes[0].shape[1:]
            )
            if scale.role == "speculative":
                # Accept only confident defects, and only those that no finer scale has outlined.
                min_logit = max(threshold + _SPECULATIVE_PENALTY_LOGITS, _MIN_SPECULATIVE_LOGIT)
                reduced = _calibrate_scores(reduced, min_logit)
                if not (defects := threshold_defect_scores(reduced)).any():
                    continue
                reduced *= defects & ~find_covered_defects(defects, threshold_defect_scores(scores))
            else:
                # Oversampled grain resembles faint specks.
                min_logit = _MIN_OVERSAMPLED_LOGIT if scale.role == "oversampled" else 0
                threshold = max(reduced_threshold, min_logit)
                reduced = _calibrate_scores(reduced, threshold)
            np.maximum(scores, cv2.resize(reduced, scores.shape[::-1]), out=scores)
        scores[find_star_field(threshold_defect_scores(scores, 1), luminance)] = 0
        if threshold > _MIN_CLEAN_THRESHOLD_LOGIT:
            # A straight fold looks the same, so a higher sensitivity still marks these.
            poles = find_poles(threshold_defect_scores(scores))
            scores[poles] = np.minimum(scores[poles], _convert_to_score(_HIGH_THRESHOLD_LOGIT - 1))
        return scores

    def _score_scale(
        self, compute_logits: Callable[[Rect], Array], shape: tuple[int, ...]
    ) -> ProgressGenerator[tuple[Array, float]]:
        """Return the scores of one scale, and their detection threshold in logits."""
        self._scan_weights.clear()
        scores = yield from _score_tiles(compute_logits, shape, _MARGIN, self._picture, self._frame)
        return scores, _estimate_threshold(scores, float(np.median(self._scan_weights)))

    def _detect_full(self, window: Rect) -> Array:
        """Return the logits of `window`, and store its half-resolution copy."""
        planes = [
            read_window(self._picture, plane, window, statistics).channels
            for plane, statistics in zip(self._planes, self._statistics, strict=True)
        ]
        half_window = Rect(*(edge // 2 for edge in window))
        height, width = half_window.shape
        for half, channels in zip(self._half_planes, planes, strict=True) if height * width else ():
            half[:, *half_window.slices] = [
                reduce_plane(channel[: 2 * height, : 2 * width], 2) for channel in channels
            ]
        return self._detect_reduced(planes, Rect.from_shape(window.shape))

    def _detect_reduced(self, planes: list[Array], window: Rect) -> Array:
        logits, scan_probabilities = zip(
            *(compute_defect_logits(self._model, plane[:, *window.slices]) for plane in planes),
            strict=True,
        )
        self._scan_weights.extend(map(compute_scan_weight, scan_probabilities))
        channels = planes[0][:, *window.slices]
        max_logits = _include_halos(reduce(np.maximum, logits), channels)
        return adjust_logits_for_print(max_logits, channels[0], scan_probabilities[0])
