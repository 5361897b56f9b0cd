"""Reading image files. The format is detected from the content, not the extension.

In memory an image is upright, with straight alpha. Palettes and 1-bit images become 8-bit samples,
and min-is-white is inverted. The 10 and 12 bits of AVIF, HEIC, JPEG XL and PNM are scaled to 16; in
TIFF and PNG, 10- to 14-bit values keep their scale.
"""

import stat
from pathlib import Path

from srf_studio.core.picture import Picture
from srf_studio.files.errors import (
    CORRUPT_FILE_CAUSE,
    PathLike,
    UnusableFileError,
    translate_io_errors,
)
from srf_studio.files.formats import OME_ZARR, SIGNATURE_BYTES, detect_format, is_zarr_directory


def read(path: PathLike) -> Picture:
    """Read an image file at its full bit depth, with its metadata.

    Parameters
    ----------
    path : str or os.PathLike
        The file, or OME-Zarr directory, to read. Its format is detected from its content.

    Returns
    -------
    Picture
        The pixels with the EXIF orientation applied, and the metadata that `write` preserves.

    Raises
    ------
    OSError
        If the file cannot be read or decoded. The message names the file and the cause.
    """
    with translate_io_errors("read", path, fallback_cause=CORRUPT_FILE_CAUSE):
        mode = Path(path).stat().st_mode
        format = OME_ZARR
        try:
            if stat.S_ISREG(mode):
                with Path(path).open("rb") as file:
                    format = detect_format(file.read(SIGNATURE_BYTES))
                    file.seek(0)
                    picture: Picture = format.load_codec().decode_image(file)
            elif is_zarr_directory(path):
                picture = format.load_codec().decode_directory(Path(path))
                mode &= picture.metadata.file_mode or 0
            else:
                cause = "it is a directory" if stat.S_ISDIR(mode) else "it is not a file"
                raise UnusableFileError(cause)
        except NotImplementedError as error:
            raise UnusableFileError(f"unsupported {format.name} variant ({error})") from error
        if picture.pixels.size == 0:
            raise UnusableFileError("it has no pixels")
    return picture.with_metadata(
        format=picture.metadata.format or format.name, file_mode=mode & 0o777
    )
