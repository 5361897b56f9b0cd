"""Reading masks and infrared channels."""

from pathlib import Path

import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import CMYK, RGB, Picture
from srf_studio.files.errors import PathLike
from srf_studio.files.levels import get_full_scale
from srf_studio.files.reading import read

_LOSSY_FORMATS = ("JPEG", "WebP", "AVIF", "HEIC")
_MAX_RINGING_AMPLITUDE = 40
_MAX_PAINT_FRACTION = 0.75


def read_mask(path: PathLike, size: tuple[int, int] | None = None) -> Mask:
    """Read a mask from an image file.

    Parameters
    ----------
    path : str or os.PathLike
        An image file with one plane. Non-zero pixels are masked. Paint on transparency is masked
        whatever its color; of a mostly opaque image, the erased part is masked. If the file has
        JPEG artifacts or a lossy format, the threshold is half the maximum value.
    size : tuple of int, optional
        The required (height, width). By default any size is accepted.

    Returns
    -------
    numpy.ndarray
        Boolean array of shape (H, W), True at masked pixels.

    Raises
    ------
    OSError
        If the file cannot be read.
    InvalidInputError
        If the file has several planes, or its size differs from `size`.
    """
    return extract_mask(_read_single_plane(path, size, "mask"))


def extract_mask(picture: Picture) -> Mask:
    """Return the boolean (H, W) mask encoded by a single-plane `picture`."""
    pixels, alpha = picture.get_frame(), picture.get_alpha()
    if picture.samples[:4] == CMYK:
        mask_values = get_full_scale(pixels.dtype) - pixels[..., :4].max(axis=2)
    else:
        mask_values = pixels[..., :3].max(axis=2) if picture.samples[:3] == RGB else pixels[..., 0]
    if alpha is not None and (
        alpha.min() < alpha.max() or not (alpha.any() or np.ptp(mask_values))
    ):
        is_visible = np.asarray(alpha > 0)
        mask_values = np.where(is_visible, mask_values, 0)
        # Unless paint lies on a black background layer, the transparency defines the mask.
        if not mask_values.any() or np.mean(is_visible & (mask_values == 0)) < 0.5:
            is_cutout = is_visible.mean() > 0.5 and not _is_paint(mask_values, is_visible)
            return np.asarray(alpha < alpha.max()) if is_cutout else is_visible
    max_value = float(mask_values.max())
    if max_value > _MAX_RINGING_AMPLITUDE and (
        picture.metadata.format in _LOSSY_FORMATS or _has_compression_artifacts(mask_values)
    ):
        return np.asarray(mask_values > max_value / 2)
    return np.asarray((mask_values != 0) & ~np.isnan(mask_values))


def _is_paint(values: Array, is_visible: Mask) -> bool:
    """Distinguish paint over most of the image from an image or a black layer with holes."""
    visible_values = values[is_visible]
    color = np.median(visible_values)
    if color == 0 or np.mean(visible_values == color) < 0.9:
        return False
    if is_visible.mean() > _MAX_PAINT_FRACTION:
        raise InvalidInputError(
            "The mask is one color with a transparent hole, so either part could be meant;"
            " paint the region to fill white on black."
        )
    return True


def _has_compression_artifacts(values: Array) -> bool:
    """Detect a two-level mask that was saved as JPEG before, unlike labels or feathered edges."""
    max_value = values.max()
    is_low = values <= max_value / 4
    if values.dtype.kind != "u" or max_value < 64 or not is_low.any():
        return False
    if 0 < np.median(values[is_low]) <= max_value / 25:  # Quantization shifted the background.
        return True
    is_low &= values > 0
    is_high = values > max_value / 2
    intermediate_count = np.count_nonzero(values > max_value / 4) - np.count_nonzero(is_high)
    if intermediate_count >= np.count_nonzero(is_low) / 4 or not np.ptp(values[is_high]):
        return False
    differs_from_neighbor = (values != np.roll(values, 1, 0)) | (values != np.roll(values, 1, 1))
    return bool(differs_from_neighbor[is_low].mean() > 0.3)


def get_infrared_channel(picture: Picture) -> Array | None:
    """Return a film scan's (H, W) infrared channel: an extra sample or an additional gray page."""
    if picture.metadata.source_headers:  # In FITS and OpenEXR those are errors, flags or depth.
        return None
    if "extra" in picture.samples and not picture.stack_shape:
        return picture.get_frame()[..., picture.samples.index("extra")]
    for page in picture.other_pages:
        is_gray_plane = len(page.samples) == 1 and not page.stack_shape
        if is_gray_plane and page.size == picture.size and not page.metadata.is_independent:
            return page.get_frame()[..., 0]
    return None


def read_infrared(path: PathLike, size: tuple[int, int] | None = None) -> Array:
    """Read an (H, W) infrared channel from a separate file."""
    picture = _read_single_plane(path, size, "infrared channel")
    embedded = get_infrared_channel(picture)
    return picture.get_frame()[..., 0] if embedded is None else embedded


def check_size_matches(
    description: str, size: tuple[int, ...], image_size: tuple[int, int]
) -> None:
    if size != image_size:
        raise InvalidInputError(
            f"The {description} is {size[1]}×{size[0]} pixels,"
            f" but the image is {image_size[1]}×{image_size[0]}."
        )


def _read_single_plane(path: PathLike, size: tuple[int, int] | None, description: str) -> Picture:
    picture, name = read(path), Path(path).name
    frames = picture.list_frames()
    if len(frames) > 1:
        raise InvalidInputError(
            f"The {description} {name} has {len(frames)} planes, but must have one."
        )
    if size is not None:
        check_size_matches(f"{description} {name}", picture.size, size)
    return picture.only(frames[0]) if picture.stack_shape else picture
