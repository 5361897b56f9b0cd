"""Display of independent channels through their lookup tables, as an additive composite."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.picture import Frame, Picture
from srf_studio.files.channels import Channel, list_channels
from srf_studio.files.levels import Levels, rescale_to_dtype

DisplayTransform = Callable[[Array], Array]
"""Maps (H, W, S) pixels to uint8 screen values."""


class Compositor(NamedTuple):
    """The frames that are displayed together, each with its transform."""

    layers: tuple[tuple[Frame, DisplayTransform], ...] = ()

    def render_frames(self, read_frame: Callable[[Frame], Array]) -> Array:
        """Return the saturating sum of the layers. `read_frame` returns (H, W, S) pixels."""
        return reduce(cv2.add, (transform(read_frame(frame)) for frame, transform in self.layers))


def list_gray_channels(picture: Picture) -> list[Channel]:
    """Return the channels that can take a lookup table: none if `picture` has color or alpha."""
    return [] if set(picture.samples) - {"grey", "extra"} else list_channels(picture)


def get_channel_name(picture: Picture, channel: int) -> str:
    """Return the name of `channel`, or an empty string unless there are several gray channels."""
    channels = list_gray_channels(picture)
    return channels[channel].name if len(channels) > 1 else ""


def apply_lookup_table(pixels: Array, sample: int, levels: Levels, lookup_table: Array) -> Array:
    """Map one `sample` of (H, W, S) `pixels` to uint8 RGB; `levels` spans the table."""
    indices = np.ascontiguousarray(rescale_to_dtype(pixels[..., sample], levels, np.uint8))
    colors: Array = cv2.applyColorMap(indices, lookup_table.reshape(256, 1, 3))
    return colors
