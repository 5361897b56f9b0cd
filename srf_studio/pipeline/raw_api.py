"""The public function that develops a camera RAW file."""

from typing import Any

from srf_studio.core.picture import Picture
from srf_studio.files.errors import PathLike
from srf_studio.files.reading import read
from srf_studio.operations.develop import ColorSpaceName, WhiteBalance
from srf_studio.pipeline.api import apply_operation
from srf_studio.restore.progress import ProgressCallback


def develop_raw(
    path: PathLike | Picture,
    *,
    denoise: float = 1.0,
    exposure: float = 0.0,
    white_balance: WhiteBalance = "camera",
    color_space: ColorSpaceName = "srgb",
    progress: ProgressCallback | None = None,
    **settings: Any,
) -> Picture:
    """Demosaic, denoise and render a camera RAW file.

    By default the sensor's white level maps to 65535; the image is never brightened automatically.

    Parameters
    ----------
    path : str, os.PathLike or Picture
        The RAW file, or the Picture that `read` returned for it. That Picture caches the network's
        output, so further calls with other color or tone settings are fast.
    denoise : float, default 1
        Up to 1, the fraction of the noise to remove; from 1 to 2, a factor on the noise level.
    exposure : float, default 0
        The change in brightness in stops, from -8 to 8, added to a DNG's baseline exposure.
    white_balance : {"camera", "auto"}, default "camera"
        The camera's white balance, or one estimated from the image.
    color_space : {"srgb", "display-p3", "adobe-rgb", "prophoto"}, default "srgb"
        The color space of the result, whose ICC profile is attached.
    progress : callable, optional
        `progress(completed_count, total_count, estimate)` is called after each tile.
    **settings
        `highlights`, from 0 to 1; `neutral_region`, a gray (top, left, bottom, right) that sets the
        white balance; `temperature` in kelvins; `tint`, from -150 to 150; `model`, a model file.

    Returns
    -------
    Picture
        An upright 16-bit image with the file's metadata. Writing it as ".dng" gives a linear DNG.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or the file is not a camera RAW file.
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> write("photo.tif", develop_raw("photo.cr3", exposure=0.5, color_space="prophoto"))
    """
    settings |= {
        "denoise": denoise,
        "exposure": exposure,
        "white_balance": white_balance,
        "color_space": color_space,
    }
    picture = path if isinstance(path, Picture) else read(path)
    return apply_operation(picture, "develop", settings, progress=progress)
