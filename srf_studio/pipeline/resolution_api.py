"""The public functions that sharpen, enlarge and deconvolve."""

import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.picture import ImageLike, ImageT, Picture
from srf_studio.pipeline.api import apply_operation
from srf_studio.restore.progress import ModelPath, ProgressCallback


def sharpen_image(
    image: ImageT,
    *,
    radius: float | None = None,
    amount: float = 1.0,
    model: ModelPath | None = None,
    mask: ImageLike | None = None,
    progress: ProgressCallback | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
) -> ImageT:
    """Remove defocus and slight camera shake, without halos or amplified noise.

    Parameters
    ----------
    image : Picture or ndarray
        The blurred image. It is not modified.
    radius : float, optional
        The standard deviation of the blur, from 0 to 4 pixels. By default it is estimated at the
        sharpest edges, so an image with a sharp subject is unchanged.
    amount : float, default 1
        A factor on the change, from 0 to 2.
    model : str or path-like, optional
        A model file of kind "detail". By default the bundled model.
    mask, progress, axes, dtype
        As in `denoise`. The radius is estimated within the bounds of `mask`.

    Returns
    -------
    Picture or ndarray
        The sharpened image, with the type and shape of `image`.

    Raises
    ------
    InvalidInputError
        If an argument is invalid.
    """
    options = {"radius": radius, "amount": amount, "model": model, "mask": mask}
    return apply_operation(image, "sharpen", options, axes=axes, dtype=dtype, progress=progress)


def upscale_image(
    image: ImageT,
    scale: float = 2,
    *,
    deblur: bool = False,
    radius: float | None = None,
    model: ModelPath | None = None,
    progress: ProgressCallback | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
) -> ImageT:
    """Enlarge an image with sharp edges and no invented detail.

    Parameters
    ----------
    image : Picture or ndarray
        The input. It is not modified.
    scale : float, default 2
        The factor on the width and the height, from 1 to 4. Sizes are rounded to whole pixels.
    deblur : bool, default False
        Also estimate and remove blur, as `sharpen_image` does.
    radius : float, optional
        Remove blur of this standard deviation, from 0 to 4 input pixels, with no estimate.
    model : str or path-like, optional
        A model file of kind "detail". By default the bundled model.
    progress, axes, dtype
        As in `denoise`.

    Returns
    -------
    Picture or ndarray
        The enlarged image, of the same type as `image`. A Picture keeps its physical size.

    Raises
    ------
    InvalidInputError
        If an argument is invalid.
    """
    options = {"scale": scale, "deblur": deblur, "radius": radius, "model": model}
    return apply_operation(image, "upscale", options, axes=axes, dtype=dtype, progress=progress)


def deconvolve_image(
    image: ImageT,
    psf: ImageLike | str | os.PathLike[str] | None = None,
    *,
    sigma: float | None = None,
    method: str = "adaptive",
    model: ModelPath | None = None,
    mask: ImageLike | None = None,
    progress: ProgressCallback | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    **settings: Any,
) -> ImageT:
    """Remove a known blur, by half-quadratic splitting with a denoising method as the prior.

    Parameters
    ----------
    image : Picture or ndarray
        The blurred image. It is not modified.
    psf : ndarray, Picture or path-like, optional
        The point spread function, (Y, X) or (Z, Y, X), with its origin at index `size // 2` and any
        scale. Without it, pass `beads=True`, `motion_path` or `numerical_aperture`.
    sigma : float, optional
        The standard deviation of white Gaussian noise, in the image's units. By default the noise
        is measured; photon counts then stay non-negative and keep their total.
    method : str, default "adaptive"
        The name of a denoising method.
    model, mask, progress, axes, dtype
        As in `denoise`. With a 3-D `psf` array, the axes of a 3-D array default to "ZYX".
    **settings
        Any other field of `DeconvolutionSettings`, such as `noise_model` or `wavelength`.

    Returns
    -------
    Picture or ndarray
        The deconvolved image, with the type and shape of `image`.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or there is not exactly one source of the PSF.
    """
    if axes is None and not isinstance(image, Picture) and np.ndim(image) == 3:
        axes = "ZYX" if isinstance(psf, np.ndarray) and psf.ndim == 3 else None
    settings |= {"psf": psf, "sigma": sigma, "method": method, "model": model, "mask": mask}
    return apply_operation(image, "deconvolve", settings, axes=axes, dtype=dtype, progress=progress)
