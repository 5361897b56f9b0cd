"""Inference in the adaptive inpainting field, defined in `learn.networks.filling_field`."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.smooth_fill import downsample_by_two, fill_smoothly, upsample_channels
from srf_studio.core.arrays import Array, Mask
from srf_studio.core.threads import imap_parallel
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.runtime import apply_augmented, load_network

SIZE_MULTIPLE = 16
_MIN_CONTRAST = 1.5
_MAX_DEPTH_PIXELS = 20
_MAX_DOWNSAMPLED_DEPTH_PIXELS = 12  # Once downsampled, edges continue better in a small hole.
_BOUNDARY_PIXELS = 6


class NormalizedInput(NamedTuple):
    detail: Array
    """The image minus its local mean, divided by its local contrast, (3, H, W)."""
    contrast: Array
    """The scale factor of the network's output. It is 0 where the image is constant or gray, so the
    network cannot add detail or color there."""


def normalize_contrast(channels: Array) -> NormalizedInput:
    """Normalize smoothly filled opponent `channels` with sizes divisible by `SIZE_MULTIPLE`."""
    detail, contrast = np.zeros((2, 3, *channels.shape[1:]), np.float32)
    for index, channel in enumerate(channels):
        centered = channel - _compute_local_mean(channel, 1.5)
        contrast[index] = np.sqrt(_compute_local_mean(centered * centered, 3.0).clip(0))
        detail[index] = centered / (contrast[index] + _MIN_CONTRAST)
    return NormalizedInput(detail, contrast)


def iterate_fill_estimates(
    model: ModelFile,
    known: Array,
    hole: Mask,
    augmentation_count: int,
    *,
    coarse_only: bool = False,
    max_depth: float = _MAX_DEPTH_PIXELS,
) -> Iterator[Array]:
    """Yield each stage's estimate, then the running mean after each further augmentation.

    `known` must be smoothly filled. With `coarse_only`, a hole deeper than `max_depth` yields one
    estimate, without full-resolution refinement of its boundary.
    """
    depth = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3)
    if depth.max() > max_depth and min(hole.shape) > 2 * SIZE_MULTIPLE:
        # The receptive field is limited, so a wide hole's interior is filled at half resolution.
        half, half_hole = downsample_by_two(known, hole)
        *_, half = iterate_fill_estimates(
            model,
            half,
            half_hole,
            augmentation_count,
            coarse_only=coarse_only,
            max_depth=_MAX_DOWNSAMPLED_DEPTH_PIXELS,
        )
        known = np.where(hole, upsample_channels(half, hole.shape), known)
        if coarse_only:
            yield known
            return
        hole = hole & (depth <= _BOUNDARY_PIXELS)
        known = fill_smoothly(known, hole)
    with closing(
        imap_parallel(partial(_compute_stages, model, known, hole), range(augmentation_count))
    ) as results:
        stages = next(results)
        yield from stages
        mean = stages[-1]
        for count, stages in enumerate(results, 2):
            mean = mean + (stages[-1] - mean) / count
            yield mean


def _compute_stages(model: ModelFile, known: Array, hole: Mask, augmentation: int) -> list[Array]:
    # Odd augmentations also negate the image, which cancels the network's additive bias.
    sign = np.float32(-1 if augmentation % 2 else 1)

    def predict_residuals(augmented: Array) -> list[Array]:
        detail, contrast = normalize_contrast(augmented[:-1] * sign)
        outputs = load_network(model, "stages")(detail=detail, hole=augmented[-1:])
        return [output[: len(known)] * contrast[: len(known)] * sign for output in outputs]

    stacked = np.concatenate([known, hole[None]])
    return [
        known + residual
        for residual in apply_augmented(predict_residuals, stacked, SIZE_MULTIPLE, augmentation)
    ]


def _compute_local_mean(channel: Array, sigma: float) -> Array:
    """Return the Gaussian local mean; `sigma` is in units of four pixels."""
    coarse = cv2.resize(channel, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(coarse, (0, 0), sigma), channel.shape[::-1])
