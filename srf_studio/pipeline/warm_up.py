"""Load models and compile kernels ahead of time, to reduce the latency of the first run."""

from collections.abc import Iterator

import numpy as np

from srf_studio.analysis.measurements import probe_pixel
from srf_studio.analysis.overview import compute_tensor_field
from srf_studio.analysis.source import PixelSource
from srf_studio.core.picture import Picture
from srf_studio.pipeline.api import denoise, inpaint


def warm_up_methods() -> Iterator[None]:
    """Run the inspection and the common methods on tiny images; yield to allow cancellation."""
    source = PixelSource.from_picture(Picture.from_image(np.eye(16)))
    probe_pixel(source, 8, 8, 1)
    compute_tensor_field(source, source.bounds, 1, step=2)
    yield
    pixels = np.random.default_rng(0).integers(100, 140, (32, 32, 3), np.uint8)
    hole = np.zeros((32, 32), bool)
    hole[14:17, 14:17] = True
    for method in ("adaptive", "srf"):
        denoise(pixels, method=method)
        denoise(pixels[..., 0], method=method, progress=lambda *_: None)
        yield
    for method in ("auto", "patch"):
        inpaint(pixels, hole, method=method)
        yield
