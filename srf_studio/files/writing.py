"""Writing image files. The extension selects the format."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import GAIN_MAP, Attachment, StackHeader
from srf_studio.core.picture import ImageLike, Picture
from srf_studio.files.atomic import write_atomically, write_directory_atomically
from srf_studio.files.conversion import convert_for_format, describe_conversions
from srf_studio.files.errors import PathLike
from srf_studio.files.exif import serialize_exif
from srf_studio.files.formats import OME_ZARR, TIFF, EncodingOptions, Format, get_output_format
from srf_studio.files.location import remove_location
from srf_studio.files.xmp import serialize_xmp


def write(
    path: PathLike,
    image: ImageLike,
    *,
    quality: int | None = None,
    subsampling: bool = False,
    strip_location: bool = False,
    warn: bool = True,
) -> list[str]:
    """Write an image and its metadata atomically: a failure leaves an existing file unchanged.

    Data that the format does not support is converted or omitted. Planes are never dropped.

    Parameters
    ----------
    path : str or os.PathLike
        The output file. Its extension selects the format; `.ome.tif` selects OME-TIFF, and
        `.zarr` an OME-Zarr directory.
    image : Picture or numpy.ndarray
        An array has the shape (H, W) or (H, W, C). A boolean mask is saved as white on black.
    quality : int, optional
        From 1 to 100, for JPEG, WebP, AVIF and JPEG XL. By default JPEG and AVIF use 95, and the
        others are lossless; a masked edit of a JPEG keeps the source's tables and unedited blocks.
    subsampling : bool, default False
        Use 4:2:0 chroma subsampling in JPEG and AVIF. Lossy WebP always uses it.
    strip_location : bool, default False
        Remove coordinates and place names, the maker note and a motion photo's video.
    warn : bool, default True
        Issue a UserWarning that lists the conversions. `describe_conversions` returns them without
        writing.

    Returns
    -------
    list of str
        One message for each conversion or omission.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, the image exceeds the format's maximum dimension, or the format
        would drop planes.
    OSError
        If the file cannot be written.
    """
    if quality is not None and quality not in range(1, 101):
        raise InvalidInputError(f"quality must be an integer from 1 to 100, not {quality!r}.")
    if isinstance(image, np.ndarray) and image.dtype == bool:
        image = image * np.uint8(255)
    picture, format = Picture.from_image(image), get_output_format(path)
    messages: list[str] = []
    if strip_location:
        picture, messages = _strip_location(picture)
    if Path(path).stem.lower().endswith(".ome") and format is TIFF:
        picture = _require_ome_header(picture)
    messages += describe_conversions(picture, path)
    picture = _serialize_metadata(convert_for_format(picture, format), format)
    source_mode = picture.metadata.file_mode
    if format is OME_ZARR:
        with write_directory_atomically(path, source_mode=source_mode) as directory:
            format.load_codec().encode_directory(directory, picture)
    else:
        with (
            write_atomically(path, source_mode=source_mode) as temporary_path,
            temporary_path.open("w+b") as file,
        ):
            format.load_codec().encode_image(
                file, picture, EncodingOptions(quality and int(quality), subsampling)
            )
    if warn and messages:
        warnings.warn(" ".join(messages), stacklevel=2)
    return messages


def _strip_location(picture: Picture) -> tuple[Picture, list[str]]:
    """Return `picture` without location data, and a message for each attachment removed."""
    attachments = picture.metadata.attachments
    retained = tuple(a for a in attachments if a.kind == GAIN_MAP or not a.data)
    kinds = dict.fromkeys(a.kind for a in attachments if a not in retained)
    metadata = replace(remove_location(picture.metadata), attachments=retained)
    pages = tuple(_strip_location(page)[0] for page in picture.other_pages)
    messages = [f"The {kind} may contain the location, and is left out." for kind in kinds]
    return replace(picture, metadata=metadata, other_pages=pages), messages


def _require_ome_header(picture: Picture) -> Picture:
    header = picture.metadata.stack
    if header and header.kind == "ome":
        return picture
    attachments = picture.metadata.attachments
    if header and header.imagej_blocks:
        attachments += (Attachment("ImageJ metadata, such as ROIs and slice labels,"),)
    return picture.with_metadata(
        stack=StackHeader("ome", "", picture.pixels.shape), attachments=attachments
    )


def _serialize_metadata(picture: Picture, format: Format) -> Picture:
    pages = tuple(_serialize_metadata(page, format) for page in picture.other_pages)
    return replace(picture, other_pages=pages).with_metadata(
        exif=serialize_exif(picture, format), xmp=serialize_xmp(picture.metadata)
    )
