"""Camera RAW, interpolated quickly to 16-bit sRGB with the geometry and tone of `develop`."""

from dataclasses import replace
from typing import BinaryIO

import numpy as np

from srf_studio.core.arrays import Rect
from srf_studio.core.metadata import RawRendering, RawSource
from srf_studio.core.picture import Picture
from srf_studio.core.threads import map_parallel
from srf_studio.files.raw.decoding import load_sensor_image
from srf_studio.files.raw.metadata import apply_rendering, attach_metadata
from srf_studio.files.raw.rendering import Renderer

_TILE_SIZE = 192  # Its intermediate arrays fit in the processor's cache.


def decode_image(file: BinaryIO) -> Picture:
    file.seek(0)
    source = RawSource(file.read())
    sensor = load_sensor_image(source)
    rendering = RawRendering(tuple(sensor.as_shot_gains.tolist()), sensor.baseline_exposure)
    renderer = Renderer(sensor, rendering)
    pixels = np.empty((*sensor.upright_shape, 1 if sensor.is_monochrome else 3), np.uint16)

    def render_tile(tile: Rect) -> None:
        pixels[tile.slices] = renderer.render_pixels(renderer.read_camera_rgb(tile))

    map_parallel(render_tile, [*Rect.from_shape(pixels.shape).iter_tiles(_TILE_SIZE, _TILE_SIZE)])
    picture = Picture.from_image(pixels[..., 0] if sensor.is_monochrome else pixels)
    picture = picture.with_metadata(format="RAW", raw=source, notes=tuple(sensor.notes))
    picture = attach_metadata(picture, source.file_bytes)
    return replace(picture, metadata=apply_rendering(picture.metadata, sensor, rendering))
