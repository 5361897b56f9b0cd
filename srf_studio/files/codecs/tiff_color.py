"""Conversion of TIFF photometric interpretations to gray, RGB or CMYK with straight alpha."""

from dataclasses import replace

import imagecodecs
import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, SAMPLEFORMAT, TiffPage

from srf_studio.core.arrays import Array
from srf_studio.core.picture import CMYK, RGB, Picture, Sample
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.levels import get_full_scale

_MAX_LOOKUP_TABLE_STEP = 10 * 256
_COLOR_SAMPLES: dict[int, tuple[Sample, ...]] = {
    PHOTOMETRIC.MINISWHITE: ("grey",),
    PHOTOMETRIC.MINISBLACK: ("grey",),
    PHOTOMETRIC.MASK: ("grey",),
    PHOTOMETRIC.PALETTE: ("grey",),
    PHOTOMETRIC.RGB: RGB,
    PHOTOMETRIC.YCBCR: RGB,
    PHOTOMETRIC.CIELAB: RGB,
    PHOTOMETRIC.SEPARATED: CMYK,
}


def get_sample_types(page: TiffPage, sample_count: int) -> tuple[Sample, ...]:
    if page.photometric not in _COLOR_SAMPLES:
        name = getattr(page.photometric, "name", page.photometric)
        raise UnusableFileError(f"its color space, {name}, is not gray, RGB, CMYK or Lab")
    color_samples = _COLOR_SAMPLES[page.photometric]
    if sample_count < len(color_samples):
        raise UnusableFileError("it has too few samples for its color space")
    extra_types = [*page.extrasamples, *[EXTRASAMPLE.UNSPECIFIED] * sample_count][
        : sample_count - len(color_samples)
    ]
    # In a gray image, one unspecified extra sample is infrared; several are separate channels.
    is_channel = color_samples == ("grey",) and (
        len(extra_types) > 1 or page.is_shaped or page.is_ome
    )
    names: list[Sample] = ["grey" if is_channel else "extra"] * len(extra_types)
    alpha_indices = [
        index
        for index, extra_type in enumerate(extra_types)
        if extra_type != EXTRASAMPLE.UNSPECIFIED
    ]
    if alpha_indices:
        names[alpha_indices[0]] = "alpha"
    return (*color_samples, *names)


def normalize_photometric(picture: Picture, page: TiffPage) -> Picture:
    """Decode palettes, depths below 8 bits, MinIsWhite, Lab and premultiplied alpha."""
    pixels = picture.pixels.view(np.uint8) if picture.pixels.dtype == bool else picture.pixels
    if page.photometric == PHOTOMETRIC.PALETTE and not _is_lookup_table(page):
        return _expand_palette(picture.with_pixels(pixels), np.asarray(page.colormap))
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        pixels = (np.arange(256) * 255 // (2**page.bitspersample - 1)).astype(np.uint8)[pixels]
    picture = picture.with_pixels(pixels)
    color = pixels[..., : len(_COLOR_SAMPLES[page.photometric])] if "S" in picture.axes else pixels
    if page.photometric == PHOTOMETRIC.MINISWHITE and not page.is_imagej:
        if pixels.dtype.kind == "f":
            np.subtract(1, color, out=color)
        else:
            np.invert(color, out=color)
            if _is_packed(page):
                color &= 2**page.bitspersample - 1
    if page.photometric == PHOTOMETRIC.CIELAB:
        picture = _convert_lab_to_srgb(picture)
    if picture.metadata.premultiplied:
        scale_by_alpha(picture, -1)
    if _is_packed(page):
        picture = picture.with_note(
            f"Its {page.bitspersample}-bit values keep their scale in {8 * pixels.itemsize} bits,"
            " so other viewers may show the saved file dark."
        )
    if "ImageSourceData" in page.tags:
        picture = picture.with_note("Its Photoshop layers are merged and are not saved separately.")
    if "extra" in picture.samples:
        note = "Its extra channel, which may be a scanner's infrared, is kept unchanged."
        picture = picture.with_note(note)
    return picture


def scale_by_alpha(picture: Picture, power: int) -> None:
    """In place, multiply the colors by alpha (`power` 1) or divide them by it (`power` -1).

    Colors with zero alpha are unchanged, so dividing and then multiplying restores the integers.
    """
    max_value, index = get_full_scale(picture.pixels.dtype), picture.samples.index("alpha")
    for frame in picture.list_frames():
        color_count = picture.list_planes(frame)[-1].samples.stop
        for row in picture.get_frame(frame):
            alpha = row[:, index, None].astype(float) / max_value
            scaled_colors = row[:, :color_count] * np.where(alpha > 0, alpha, 1) ** power
            row[:, :color_count] = (
                scaled_colors if max_value == 1 else np.minimum(np.rint(scaled_colors), max_value)
            )


def _is_lookup_table(page: TiffPage) -> bool:
    """Detect a smooth ImageJ palette, which is a display lookup table and not indexed color."""
    steps = np.abs(np.diff(np.asarray(page.colormap, int)))
    return page.is_imagej and bool(np.median(steps.max(axis=0)) < _MAX_LOOKUP_TABLE_STEP)


def _is_packed(page: TiffPage) -> bool:
    return page.bitspersample in (10, 12, 14, 24) and page.sampleformat == SAMPLEFORMAT.UINT


def _expand_palette(picture: Picture, color_map: Array) -> Picture:
    palette = (color_map.T >> 8 if color_map.max() > 255 else color_map.T).astype(np.uint8)
    if "S" not in picture.axes:
        return replace(
            picture, pixels=palette[picture.pixels], axes=picture.axes + "S", samples=RGB
        )
    pixels = np.concatenate([palette[picture.pixels[..., 0]], picture.pixels[..., 1:]], axis=-1)
    return replace(picture, pixels=pixels, samples=(*RGB, *picture.samples[1:]))


def _convert_lab_to_srgb(picture: Picture) -> Picture:
    """Convert Lab to sRGB in place. For integer dtypes, L is unsigned, and a and b are signed."""
    dtype = picture.pixels.dtype
    max_value = get_full_scale(dtype)
    profiles = imagecodecs.cms_profile("lab4"), imagecodecs.cms_profile("srgb")
    for frame in map(picture.get_frame, picture.list_frames()):
        for band in np.array_split(frame[..., :3], frame.size // 2**22 + 1):
            lab = band.astype(np.float32)
            if dtype.kind != "f":
                lab[..., 0] *= 100 / max_value
                lab[..., 1:] = band[..., 1:].view(f"i{dtype.itemsize}") * (256 / (max_value + 1))
            band[:] = imagecodecs.cms_transform(
                lab, *profiles, colorspace="lab", outcolorspace="rgb", outdtype=dtype
            )
    return picture.with_metadata(icc=b"").with_note("Its Lab colors are converted to sRGB.")
