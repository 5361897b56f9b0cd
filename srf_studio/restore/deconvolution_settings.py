"""Deconvolution settings, and the PSF that they select."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from srf_studio.analysis.beads import measure_bead_psf
from srf_studio.analysis.psf import (
    compute_optical_psf,
    normalize_psf,
    rasterize_motion_path,
    subtract_psf_background,
)
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.parameters import ArrayParameter, Hints, Parameters
from srf_studio.core.picture import Picture, Plane
from srf_studio.files.reading import read
from srf_studio.restore.field_settings import ADVANCED
from srf_studio.restore.methods import find_method

_MAX_OPTICAL_PLANE_OFFSET = 24
_MAX_MICROSCOPE_PIXEL_SIZE = 20  # In micrometers. A larger value comes from a print resolution.
_Length = Annotated[float | None, Hints(advanced=True, unit="µm", curve=3, none_label="From file")]


class DeconvolutionSettings(Parameters):
    """One of `psf`, `beads`, `motion_path` and `numerical_aperture` selects the PSF."""

    psf: Annotated[ArrayParameter | Path | None, Hints(none_label="None")] = Field(
        default=None,
        title="PSF",
        description="The point spread function: a 2-D or 3-D image, centered on its middle pixel.",
    )
    beads: bool = Field(
        default=False,
        title="Measure from beads",
        description="Measure the PSF from isolated beads or stars in the image.",
    )
    motion_path: Annotated[ArrayParameter | None, Hints(hidden=True)] = Field(
        default=None,
        title="Motion path",
        description="The (row, column) points along the streak that motion made of one point.",
    )
    numerical_aperture: Annotated[float | None, Hints(none_label="None")] = Field(
        default=None,
        ge=0.02,
        le=1.7,
        title="Numerical aperture",
        description="Compute the PSF of an objective with this numerical aperture.",
    )
    wavelength: Annotated[float, Hints(unit="nm")] = Field(
        default=520.0,
        ge=200,
        le=2000,
        title="Wavelength",
        description="The emission wavelength in nanometers, for a computed PSF.",
    )
    refractive_index: Annotated[float | None, ADVANCED] = Field(
        default=None,
        ge=1,
        le=1.8,
        title="Refractive index",
        description="That of the immersion medium. By default air's up to a numerical aperture of"
        " 0.95, water's up to 1.2, and oil's above.",
    )
    confocal: Annotated[bool, ADVANCED] = Field(
        default=False,
        title="Confocal",
        description="Compute the PSF of a confocal microscope instead of a widefield one.",
    )
    pixel_size: _Length = Field(
        default=None,
        ge=0.005,
        le=_MAX_MICROSCOPE_PIXEL_SIZE,
        title="Pixel size",
        description="In micrometers, for a computed PSF. By default it is read from the file.",
    )
    z_spacing: _Length = Field(
        default=None,
        ge=0.005,
        le=100,
        title="Z spacing",
        description="In micrometers, for a computed PSF. By default it is read from the file.",
    )
    method: str = Field(
        default="adaptive", title="Method", description="The denoising method used as the prior."
    )
    sigma: Annotated[float | None, Hints(none_label="Measured")] = Field(
        default=None,
        ge=0,
        title="White noise σ",
        description="The standard deviation of the noise, in the image's units; more gives a"
        " smoother result. By default the noise is measured.",
    )
    noise_model: Annotated[Literal["auto", "gaussian", "poisson"], ADVANCED] = Field(
        default="auto",
        title="Noise model",
        description="Poisson is for photon counts, and keeps their total.",
    )
    blur_space: Annotated[Literal["auto", "linear-light", "stored-values"], ADVANCED] = Field(
        default="auto",
        title="Blur space",
        description="A camera blurs linear light, before the tone curve; software and scientific"
        " instruments blur the stored values. By default a camera's photo is recognized by its"
        " metadata.",
    )
    iterations: Annotated[int, ADVANCED] = Field(
        default=8,
        ge=2,
        le=100,
        title="Iterations",
        description="The number of alternations between the data and the prior.",
    )
    model: Annotated[Path | None, Hints(advanced=True, none_label="Bundled")] = Field(
        default=None, title="Model", description="A denoising model file that you trained."
    )

    @field_validator("psf", mode="before")
    @classmethod
    def _convert_picture(cls, psf: Any) -> Any:
        return _extract_psf(psf) if isinstance(psf, Picture) else psf

    @field_validator("method")
    @classmethod
    def _check_method(cls, method: str) -> str:
        return find_method(method, "denoise").name

    def check_psf_source(self) -> None:
        """Raise `InvalidInputError` unless exactly one source of the PSF is set."""
        sources = ("psf", "beads", "motion_path", "numerical_aperture")
        names = [
            name
            for name in sources
            if (value := getattr(self, name)) is not None and value is not False
        ]
        if len(names) != 1:
            raise InvalidInputError(
                f"Deconvolution needs exactly one of {', '.join(sources)};"
                f" got {' and '.join(names) or 'none'}."
            )


def find_depth_axis(picture: Picture) -> int | None:
    """Return the index of the Z axis, or of a stack's only axis if it is unnamed."""
    names = picture.axes[: len(picture.stack_shape)]
    if "Z" in names:
        return names.index("Z")
    return 0 if names in ("Q", "I") else None


def create_psf(settings: DeconvolutionSettings, picture: Picture, planes: list[Plane]) -> Array:
    """Return the normalized PSF for the channel of `picture` that consists of `planes`."""
    depth = picture.stack_shape[picture.axes.index("Z")] if "Z" in picture.axes else 1
    if settings.motion_path is not None:
        return rasterize_motion_path(settings.motion_path)
    if settings.numerical_aperture is not None:
        return _create_optical_psf(settings, settings.numerical_aperture, picture, depth)
    if settings.psf is None:
        return _measure_psf(picture, planes, depth)
    source = settings.psf
    psf = normalize_psf(_extract_psf(read(source)) if isinstance(source, Path) else source)
    if psf.ndim == 3 and find_depth_axis(picture) is None:
        raise InvalidInputError(
            f"psf is 3-D, with shape {psf.shape}, but the image's axes {picture.axes} have no Z."
        )
    return psf


def _measure_psf(picture: Picture, planes: list[Plane], depth: int) -> Array:
    """Measure the beads in the first plane, or in the first volume if `depth` exceeds 1."""
    first_plane, axis = planes[0], find_depth_axis(picture)
    index = tuple(
        slice(None) if other_axis == axis and depth > 1 else position
        for other_axis, position in enumerate(first_plane.frame)
    )
    pixels = picture.pixels[index]
    if picture.axes.endswith("S"):  # Green, if the plane is RGB.
        pixels = pixels[..., (first_plane.samples.start + first_plane.samples.stop) // 2]
    return measure_bead_psf(pixels)


def _create_optical_psf(
    settings: DeconvolutionSettings, aperture: float, picture: Picture, depth: int
) -> Array:
    metadata = picture.metadata
    pixel_size = settings.pixel_size or (metadata.pixel_size and metadata.pixel_size[0])
    z_spacing = settings.z_spacing or (metadata.acquisition and metadata.acquisition.z_spacing)
    if not pixel_size or pixel_size > _MAX_MICROSCOPE_PIXEL_SIZE:
        raise InvalidInputError("pixel_size is required, because the image does not record it.")
    if depth > 1 and not z_spacing:
        raise InvalidInputError("z_spacing is required, because the image does not record it.")
    index = settings.refractive_index or (
        1 if aperture <= 0.95 else 1.333 if aperture <= 1.2 else 1.515
    )
    if aperture >= index:
        raise InvalidInputError(
            f"numerical_aperture must be below refractive_index {index:g}, not {aperture:g}."
        )
    max_offset = min(depth - 1, _MAX_OPTICAL_PLANE_OFFSET)
    depths = [offset * (z_spacing or 0) for offset in range(-max_offset, max_offset + 1)]
    wavelength = settings.wavelength / 1000
    return compute_optical_psf(
        aperture, wavelength, index, pixel_size, depths, is_confocal=settings.confocal
    )


def _extract_psf(picture: Picture) -> Array:
    """Return the gray values of a PSF image, without its background."""
    if "C" in picture.axes and picture.stack_shape[picture.axes.index("C")] > 1:
        raise InvalidInputError(f"psf must have one channel; its axes are {picture.axes}.")
    planes = [picture.get_plane(picture.list_planes(frame)[0]) for frame in picture.list_frames()]
    return subtract_psf_background(np.mean(planes, axis=3, dtype=float))
