"""Conversion to and from Pillow, which handles 8-bit pixels and most formats' metadata."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageSequence

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import CMYK, RGB, Picture, Sample
from srf_studio.files.exif import apply_exif
from srf_studio.files.formats import MAX_PIXELS, check_pixel_count

DEFAULT_QUALITY = 95

_SAMPLES_BY_COUNT: dict[int, tuple[Sample, ...]] = {
    1: ("grey",),
    2: ("grey", "alpha"),
    3: RGB,
    4: (*RGB, "alpha"),
}

# Pillow's default limit is below `MAX_PIXELS`, which `check_pixel_count` enforces.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS)


def check_header(image: Image.Image) -> None:
    check_pixel_count(image.width * image.height * getattr(image, "n_frames", 1))


def decode_frames(
    image: Image.Image, high_depth_pixels: Array | None = None, crop: Rect | None = None
) -> Picture:
    """Decode all frames of `image`; animation frames are stacked on the T axis.

    Pillow reduces color to 8 bits, so `high_depth_pixels` may supply another decoder's pixels.
    `crop` is applied before the orientation.
    """
    check_header(image)
    if not getattr(image, "is_animated", False):
        pixels = extract_pixels(image) if high_depth_pixels is None else high_depth_pixels
        return create_picture(pixels[crop.slices].copy() if crop else pixels, image.info)
    info, frames, durations = dict(image.info), [], []
    for frame in ImageSequence.Iterator(image):
        frames.append(extract_pixels(frame))
        durations.append(round(frame.info.get("duration", 0)))
    pixels = np.stack(frames) if high_depth_pixels is None else high_depth_pixels
    picture = create_picture(
        pixels[:, *crop.slices].copy() if crop else pixels, info, animated=True
    )
    return picture.with_metadata(durations=tuple(durations), loops=info.get("loop", 0))


def extract_pixels(image: Image.Image) -> Array:
    """Return the pixels of `image`, expanding palette and 1-bit modes to 8-bit samples."""
    if image.mode in ("1", "P", "PA"):
        opaque_mode = "L" if image.mode == "1" else "RGB"
        image = image.convert("RGBA" if image.has_transparency_data else opaque_mode)
    corner = np.asarray(image.crop((0, 0, 1, 1)))
    pixels = np.empty((image.height, image.width, *corner.shape[2:]), corner.dtype)
    # Convert in bands, because converting the whole image makes two more full copies.
    for band in Rect.from_shape(pixels.shape).iter_tiles(max(1, 2**18 // image.width), image.width):
        pixels[band.slices] = np.asarray(image.crop((0, band.top, band.right, band.bottom)))
    return pixels


def create_picture(
    pixels: Array,
    info: Mapping[Any, Any],
    *,
    is_cmyk: bool = False,
    animated: bool = False,
    exif_orientation: int | None = None,
) -> Picture:
    """Build a Picture from decoded `pixels` and Pillow's `info`, applying the orientation."""
    has_samples = pixels.ndim == 3 + animated
    axes = "T" * animated + "YX" + "S" * has_samples
    samples = CMYK if is_cmyk else _SAMPLES_BY_COUNT[pixels.shape[-1] if has_samples else 1]
    dpi = tuple(float(value) for value in info.get("dpi", (0, 0)))
    metadata = Metadata(
        icc=info.get("icc_profile") or b"",
        xmp=info.get("xmp") or b"",
        resolution=(dpi[0], dpi[1]) if all(0 < value < 1e12 for value in dpi) else None,
    )
    picture = Picture(pixels, axes, samples, metadata)
    return apply_exif(picture, info.get("exif") or b"", exif_orientation=exif_orientation)


def rescale_to_uint16(pixels: Array, white: int) -> Array:
    """Rescale samples from the range 0 to `white` to the full uint16 range."""
    lookup_table = np.rint(np.minimum(np.arange(2**16) / white, 1) * 65535).astype(np.uint16)
    rescaled: Array = lookup_table[pixels]
    return rescaled


def encode_frames(picture: Picture, format: str, **options: Any) -> bytearray:
    """Encode 8-bit pixels and their metadata."""
    height, width = picture.size
    mode = (
        "CMYK" if picture.samples == CMYK else ("L", "LA", "RGB", "RGBA")[len(picture.samples) - 1]
    )
    first, *rest = (
        Image.frombytes(mode, (width, height), np.ascontiguousarray(picture.get_frame(frame)).data)
        for frame in picture.list_frames()
    )
    metadata = picture.metadata
    if rest:
        options.update(
            save_all=True,
            append_images=rest,
            duration=list(metadata.durations),
            loop=metadata.loops,
        )
    # When writing to a real file, Pillow ignores a partial final write on a full disk.
    encoded = io.BytesIO()
    first.save(encoded, format, **{**get_metadata_options(metadata), **options})
    return bytearray(encoded.getbuffer())


def get_metadata_options(metadata: Metadata) -> dict[str, Any]:
    options = {
        "icc_profile": metadata.icc,
        "exif": metadata.exif,
        "xmp": metadata.xmp,
        "dpi": metadata.dpi,
    }
    return {name: value for name, value in options.items() if value}
