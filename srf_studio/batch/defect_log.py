"""A record of what the `remove_defects` steps of a pipeline filled in one image."""

import cv2
import numpy as np

from srf_studio.core.arrays import Mask
from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import Frame, Picture
from srf_studio.restore.progress import ProgressUpdate


class DefectLog:
    def __init__(self, *, keeps_masks: bool) -> None:
        self._keeps_masks = keeps_masks
        self._masks: dict[Frame, Mask] = {}
        self._defect_count = self._filled_count = self._pixel_count = 0

    def record_update(self, update: ProgressUpdate) -> None:
        """Count the defects that `update` reports, if any."""
        if (mask := update.maps.get("defects")) is None:
            return
        self._defect_count += cv2.connectedComponents(mask.astype(np.uint8))[0] - 1
        self._filled_count += int(np.count_nonzero(mask))
        self._pixel_count += mask.size
        if self._keeps_masks:
            earlier_mask = self._masks.get(update.frame, mask)
            self._masks[update.frame] = (
                mask | earlier_mask if earlier_mask.shape == mask.shape else mask
            )

    def describe_defects(self) -> list[str]:
        """Return one sentence, or none if no step searched for defects."""
        if not self._defect_count:
            return ["Found no defects."] if self._pixel_count else []
        noun = "defect" if self._defect_count == 1 else "defects"
        percentage = 100 * self._filled_count / self._pixel_count
        return [
            f"Filled {self._defect_count:,} {noun}:"
            f" {self._filled_count:,} pixels, {percentage:.3g}% of the image."
        ]

    def create_mask_image(self, result: Picture) -> Picture | None:
        """Return the kept masks as white on black, with the stack axes of `result`."""
        if not self._masks:
            return None
        size = next(iter(self._masks.values())).shape
        pixels = np.zeros((*result.stack_shape, *size), np.uint8)
        for frame, mask in self._masks.items():
            pixels[frame][mask] = 255
        metadata = Metadata(file_mode=result.metadata.file_mode)
        return Picture(pixels, result.axes.removesuffix("S"), ("grey",), metadata)
