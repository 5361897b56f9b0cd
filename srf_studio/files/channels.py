"""The names and lookup tables of an image's channels, whatever its file format."""

from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.metadata import Acquisition
from srf_studio.core.picture import Picture

_WHITE = "#ffffff"
# ImageJ's sequence for a composite.
_DEFAULT_COLORS = ("#ff0000", "#00ff00", "#0000ff", _WHITE, "#00ffff", "#ff00ff", "#ffff00")


class Channel(NamedTuple):
    name: str
    color: str
    """The color of the maximum value, as "#rrggbb"."""
    lut: Array
    """A (256, 3) uint8 array that maps the display range to sRGB."""


def list_channels(picture: Picture) -> list[Channel]:
    """Return the display properties of each channel.

    Parameters
    ----------
    picture : Picture
        Its channels lie along the axis C, or are its independent samples.

    Returns
    -------
    list of Channel
        Indexed like `Plane.channel`. What the file does not declare gets a default: "Channel 1"
        and so on, and white for a single channel or ImageJ's colors for several.
    """
    acquisition = picture.metadata.acquisition or Acquisition()
    channel_count = picture.get_axis_size("C") * len(
        picture.list_planes((0,) * len(picture.stack_shape))
    )

    def get_declared(values: tuple[str, ...], index: int) -> str:
        return values[index] if len(values) == channel_count else ""

    channels, is_composite = [], channel_count > 1 and "red" not in picture.samples
    for index in range(channel_count):
        default = _DEFAULT_COLORS[index % len(_DEFAULT_COLORS)] if is_composite else _WHITE
        color = get_declared(acquisition.channel_colors, index) or default
        if len(acquisition.channel_luts) == channel_count:
            lut = np.frombuffer(acquisition.channel_luts[index], np.uint8).reshape(256, 3)
        else:
            lut = np.linspace(0, list(bytes.fromhex(color[1:])), 256).round().astype(np.uint8)
        name = get_declared(acquisition.channel_names, index) or f"Channel {index + 1}"
        channels.append(Channel(name, color, lut))
    return channels
