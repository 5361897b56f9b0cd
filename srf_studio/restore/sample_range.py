"""Convert between image values and the gray or RGB samples that the deblurring solvers use."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import cv2
import numpy as np

from srf_studio.analysis.patches import find_missing_pixels
from srf_studio.analysis.smooth_fill import fill_smoothly
from srf_studio.core.arrays import Array, Mask, Rect
from srf_studio.core.picture import Frame, Picture, Plane
from srf_studio.restore.plane_statistics import MAX_WORKING_MAGNITUDE, PlaneStatistics

PixelReader = Callable[[Frame, Rect], Array]
"""Returns a new (H, W, S) float array of the input."""
_NEUTRAL_WINDOW = np.ones((17, 17), np.uint8)


class SampleRange(NamedTuple):
    """A sample is (image value − `black`) / `unit`."""

    black: float
    unit: float
    floor: float
    ceiling: float
    """A result exceeds `floor` or `ceiling`, in image units, only as far as its input does."""

    @classmethod
    def from_statistics(cls, picture: Picture, statistics: PlaneStatistics) -> Self:
        """Return the working range, in which non-negative data stays non-negative."""
        floor = 0 if statistics.minimum >= 0 else -math.inf
        if picture.metadata.nodata is not None:  # A result must not become the no-data value.
            floor = statistics.minimum
        return cls(statistics.black, 1 / statistics.gain, floor, statistics.ceiling)

    def convert_to_samples(
        self, picture: Picture, plane: Plane, region: Rect, pixels: Array
    ) -> tuple[Array, Mask]:
        """Return `plane` of the (H, W, S) float `pixels` of `region`, and its missing pixels.

        The samples are float32, (C, H, W), and smoothly filled where they are missing.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = (np.moveaxis(pixels[..., plane.samples], 2, 0) - self.black) / self.unit
            samples = scaled.astype(np.float32, order="C")
        missing: Array = np.any(~(np.abs(samples) < MAX_WORKING_MAGNITUDE), axis=0)
        if (declared := find_missing_pixels(picture, plane, region)) is not None:
            missing |= declared
        return fill_smoothly(samples, missing) if missing.any() else samples, missing

    def write_samples(self, samples: Array, target: Array, missing: Mask) -> None:
        """Write (C, H, W) `samples` over the (H, W, C) input values in `target`, where known."""
        if len(samples) == 3:  # A network would add color to neutral regions.
            has_color = (target[..., 0] != target[..., 1]) | (target[..., 1] != target[..., 2])
            is_neutral = cv2.dilate(has_color.view(np.uint8), _NEUTRAL_WINDOW) == 0
            if is_neutral.any():
                samples = np.where(is_neutral, samples.mean(axis=0), samples)
        values = np.moveaxis(samples, 0, 2).astype(target.dtype) * self.unit + self.black
        values.clip(np.fmin(target, self.floor), np.fmax(target, self.ceiling), out=values)
        np.copyto(target, values, where=~missing[..., None])
