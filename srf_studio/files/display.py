"""Conversion of pixels of any dtype and color space to 8-bit sRGB for display.

PQ and HLG are tone-mapped. Data that uses little of its dtype's range, such as 12-bit values in a
16-bit file, is displayed from its lowest to its highest value.
"""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from srf_studio.core.arrays import Array
from srf_studio.core.picture import CMYK, RGB, Picture
from srf_studio.files.levels import Levels, compute_default_levels, get_full_scale, rescale_to_dtype

_PILLOW_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


def convert_for_display(
    pixels: Array, picture: Picture, levels: Levels | None = None, *, channel: int = 0
) -> Array:
    """Convert (H, W, S) `pixels` from `picture`, such as a viewport, to contiguous uint8 RGB(A).

    The ICC profile is applied. `channel` selects one of several independent samples. If `levels` is
    None it is computed, so pass it in repeated calls. The result may share memory with `pixels`.
    """
    levels = levels or compute_default_levels(picture)
    if picture.samples[:4] == CMYK:
        color = pixels[..., :4]
    else:
        color = pixels[..., :3] if picture.samples[:3] == RGB else pixels[..., channel, None]
    displayed = convert_to_srgb(color, levels, picture.metadata.icc)
    if "alpha" in picture.samples:
        alpha = pixels[..., picture.samples.index("alpha")]
        max_alpha = get_full_scale(picture.pixels.dtype)
        displayed = np.dstack([displayed, rescale_to_dtype(alpha, Levels(0, max_alpha), np.uint8)])
    return np.ascontiguousarray(displayed)


def convert_to_srgb(color: Array, levels: Levels, icc: bytes) -> Array:
    """Convert gray, RGB or CMYK `color` of shape (H, W, 1, 3 or 4) to 8-bit sRGB."""
    channel_count = color.shape[2]
    transform = _build_icc_transform(icc, channel_count)
    if (
        transform
        and channel_count < 4
        and color.dtype != np.uint8
        and _is_linear(transform, channel_count)
    ):
        # Quantizing linear values to 8 bits would cause banding in the shadows.
        import imagecodecs

        pixels_16bit = np.ascontiguousarray(rescale_to_dtype(color, levels, np.uint16))
        return imagecodecs.cms_transform(
            pixels_16bit if channel_count == 3 else pixels_16bit[..., 0],
            icc,
            imagecodecs.cms_profile("srgb"),
            colorspace="rgb" if channel_count == 3 else "gray",
            outcolorspace="rgb",
            outdtype=np.uint8,
            flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        )
    values = rescale_to_dtype(color, levels, np.uint8)
    if transform:
        return transform(values)
    return values if channel_count == 3 else np.asarray(_to_pillow_image(values).convert("RGB"))


def _to_pillow_image(values: Array) -> Image.Image:
    height, width, channel_count = values.shape
    return Image.frombytes(
        _PILLOW_MODES[channel_count], (width, height), np.ascontiguousarray(values).data
    )


def _is_linear(transform: Callable[[Array], Array], channel_count: int) -> bool:
    return bool(transform(np.ones((1, 1, channel_count), np.uint8)).max() > 4)


@lru_cache(maxsize=8)
def _build_icc_transform(icc: bytes, channel_count: int) -> Callable[[Array], Array] | None:
    """Return a transform to sRGB, or None if `icc` is sRGB, invalid or for other channels."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(icc))
        cms_transform = ImageCms.buildTransform(
            profile, ImageCms.createProfile("sRGB"), _PILLOW_MODES[channel_count], "RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return None

    def apply_transform(values: Array) -> Array:
        return np.asarray(cms_transform.apply(_to_pillow_image(values)))

    probe = np.random.default_rng(0).integers(0, 256, (16, 16, channel_count), np.uint8)
    if channel_count < 4 and np.abs(apply_transform(probe).astype(int) - probe).max() <= 1:
        return None
    return apply_transform
