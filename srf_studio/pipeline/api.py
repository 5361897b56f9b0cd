"""The public functions that run operations on arrays and pictures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import ImageLike, ImageT, Picture
from srf_studio.fields.model_file import ModelFile
from srf_studio.pipeline.axes import wrap_image
from srf_studio.pipeline.node import Node, create_node
from srf_studio.pipeline.render import render_pipeline
from srf_studio.pipeline.steps import plan_steps
from srf_studio.restore.field_settings import Quality
from srf_studio.restore.progress import (
    ModelPath,
    ProgressCallback,
    ProgressReporter,
    ProgressUpdate,
    run_to_completion,
)
from srf_studio.restore.settings import DenoiseSettings

StepDescription = str | tuple[str, Mapping[str, Any]] | Node


def apply_pipeline(
    image: ImageT,
    steps: Iterable[StepDescription],
    *,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    progress: ProgressCallback | None = None,
) -> ImageT:
    """Apply several operations in order, without accumulating rounding errors.

    Parameters
    ----------
    image : Picture or ndarray
        The input. It is not modified.
    steps : iterable of (str, dict)
        Each operation's name and parameters. The parameters may include `mask`, of the size of that
        step's input or of `image`; `opacity`, from 0 to 1; and `frames`, a list of stack indices.
        "remove_defects" takes the arguments of `detect_defects`, and `inpaint`, a dict of the
        options of `inpaint`.
    axes : str, optional
        The axes of an array, as letters from "TZCYXS". By default "YX" or "YXS".
    dtype : dtype, optional
        The dtype of the result, whose values keep their scale. By default that of `image`.
    progress : callable, optional
        `progress(completed_count, total_count, estimate)` is called after each iteration or tile.
        The counts restart with each step.

    Returns
    -------
    Picture or ndarray
        The result, of the same type as `image`.

    Raises
    ------
    InvalidInputError
        If an operation is unknown, or a parameter is invalid.

    Examples
    --------
    >>> apply_pipeline(image, [("denoise", {"strength": 0.8}), ("rotate", {"angle": 90})])
    """
    picture, restore_axes = wrap_image(image, axes)
    nodes = [_convert_to_node(step) for step in steps]
    updates = render_pipeline(picture, nodes, dtype=dtype, yield_iterations=progress is not None)
    on_update = progress and _create_step_reporter(
        picture, nodes, lambda count, total, pixels: progress(count, total, restore_axes(pixels))
    )
    result = run_to_completion(updates, on_update)
    return result if isinstance(image, Picture) else restore_axes(result.pixels)


def apply_operation(
    image: ImageT,
    name: str,
    options: Mapping[str, Any],
    *,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    progress: ProgressCallback | None = None,
) -> ImageT:
    """Apply the operation `name` alone. The arguments are those of `apply_pipeline`."""
    return apply_pipeline(image, [(name, options)], axes=axes, dtype=dtype, progress=progress)


def denoise(
    image: ImageT,
    *,
    method: str = "adaptive",
    sigma: float | None = None,
    strength: float = 1.0,
    detail: float = DenoiseSettings.model_fields["detail"].default,
    preserve_intensity: bool | None = None,
    cross_plane: bool = True,
    quality: Quality = "fast",
    st_update: bool = False,
    model: ModelPath | ModelFile | None = None,
    progress: ProgressCallback | None = None,
    mask: ImageLike | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    **settings: Any,
) -> ImageT:
    """Remove noise from an image.

    Parameters
    ----------
    image : Picture or ndarray
        The noisy image. It is not modified.
    method : str, default "adaptive"
        The name of a denoising method.
    sigma : float, optional
        The standard deviation of white Gaussian noise, in the image's units. By default the noise
        is measured.
    strength : float, default 1
        Up to 1, the fraction of the noise to remove; from 1 to 4, a factor on the noise level.
    detail : float, optional
        From 0 to 1: how much uncertain texture is kept.
    preserve_intensity : bool, optional
        Keep local sums unbiased, also after rounding. By default this is decided from the data.
    cross_plane : bool, default True
        Use the related planes of a z-stack or time series, with the default method and model.
    quality : {"fast", "best"}, default "fast"
        "best" uses the larger network or more iterations.
    st_update : bool, default False
        Recompute the structure tensor from the current estimate.
    model : str, path-like or ModelFile, optional
        A model file, or the result of `adapt_model`. By default the bundled model.
    progress : callable, optional
        `progress(completed_count, total_count, estimate)` is called after each iteration or tile.
    mask : Picture or ndarray, optional
        Limits the change to its non-zero pixels, with a soft edge. Its shape is (H, W).
    axes : str, optional
        The axes of an array, as letters from "TZCYXS". By default "YX" or "YXS".
    dtype : dtype, optional
        The dtype of the result, whose values keep their scale. By default that of `image`.
    **settings
        Any other field of `DenoiseSettings`, such as `noise` or `grain`.

    Returns
    -------
    Picture or ndarray
        The denoised image, with the type and shape of `image`.

    Raises
    ------
    InvalidInputError
        If an argument is invalid.
    """
    settings |= {
        "method": method,
        "sigma": sigma,
        "strength": strength,
        "detail": detail,
        "preserve_intensity": preserve_intensity,
        "cross_plane": cross_plane,
        "quality": quality,
        "st_update": st_update,
        "model": model,
        "mask": mask,
    }
    return apply_operation(image, "denoise", settings, axes=axes, dtype=dtype, progress=progress)


def inpaint(
    image: ImageT,
    mask: ImageLike,
    *,
    method: str = "auto",
    st_update: bool = True,
    model: ModelPath | None = None,
    progress: ProgressCallback | None = None,
    axes: str | None = None,
    dtype: DTypeLike | None = None,
    **settings: Any,
) -> ImageT:
    """Fill the masked pixels of an image from their surroundings.

    Parameters
    ----------
    image : Picture or ndarray
        The damaged image. It is not modified.
    mask : Picture or ndarray
        Non-zero at the pixels to fill. Its shape is (H, W), and it applies to every frame.
    method : str, default "auto"
        The name of an inpainting method.
    st_update : bool, default True
        Recompute the structure tensor from the current estimate.
    model, progress, axes, dtype
        As in `denoise`.
    **settings
        Any other field of `InpaintSettings`. `seed` selects a variant of the fill. `source` is a
        mask of the only pixels to copy texture from. `lines` are polylines of (row, column) points,
        each starting on the visible part of an edge that must continue through the hole.

    Returns
    -------
    Picture or ndarray
        The image, with the type and shape of `image`. Unmasked pixels and alpha are unchanged.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or `mask` covers the whole image.
    """
    settings |= {"method": method, "st_update": st_update, "model": model, "mask": mask}
    return apply_operation(image, "inpaint", settings, axes=axes, dtype=dtype, progress=progress)


def _convert_to_node(step: object) -> Node:
    match step:
        case Node():
            return step
        case str():
            return create_node(step)
        case [str(name), Mapping() as options]:
            return create_node(name, options)
    raise InvalidInputError(f"Each step must be (name, parameter dict), not {step!r:.80}.")


def _create_step_reporter(
    picture: Picture, nodes: Sequence[Node], progress: ProgressCallback
) -> Callable[[ProgressUpdate], None]:
    """Return a callback that reports each step's estimate, starting from the previous step's."""
    steps, reporter = plan_steps(picture, nodes), ProgressReporter(picture, progress)

    def report_update(update: ProgressUpdate) -> None:
        template, current = steps[update.node_index].output_spec.template, reporter.estimate.pixels
        if (current.shape, current.dtype) != (template.pixels.shape, update.estimate.dtype):
            initial: Array = current if current.shape == template.pixels.shape else template.pixels
            with np.errstate(invalid="ignore"):
                reporter.estimate = template.with_pixels(initial.astype(update.estimate.dtype))
        reporter.report_update(update)

    return report_update
