"""Denoising settings."""

from typing import Annotated

from pydantic import Field, field_validator

from srf_studio.analysis.noise import NoiseProfile
from srf_studio.core.parameters import Hints
from srf_studio.restore.field_settings import ADVANCED, FieldSettings
from srf_studio.restore.methods import find_method

MAX_STRENGTH = 4.0
_Percentage = Annotated[float, Hints(percent=True)]
_Automatic = Annotated[bool | None, Hints(advanced=True, none_label="Auto")]


class DenoiseSettings(FieldSettings):
    """The parameters of `denoise`, all keyword-only. They are frozen, so threads can share them."""

    method: str = Field(default="adaptive", title="Method", description="The denoising method.")
    sigma: Annotated[float | None, Hints(advanced=True, none_label="Measured")] = Field(
        default=None,
        ge=0,
        title="White noise σ",
        description="The standard deviation of white Gaussian noise, in the image's units."
        " By default the noise is measured.",
    )
    noise: Annotated[NoiseProfile | None, Hints(hidden=True)] = Field(
        default=None,
        title="Noise profile",
        description="A profile to use instead of measuring the noise. sigma overrides it.",
    )
    strength: Annotated[float, Hints(percent=True, curve=2)] = Field(
        default=1.0,
        ge=0,
        le=MAX_STRENGTH,
        title="Strength",
        description="The fraction of the measured noise to remove. More also smooths fine detail.",
    )
    detail: _Percentage = Field(
        default=0.2,
        ge=0,
        le=1,
        title="Detail",
        description="How much uncertain texture to keep. Smooth regions stay free of noise.",
    )
    brightness_amount: _Percentage = Field(
        default=1.0,
        ge=0,
        le=1,
        title="Luminance",
        description="The fraction of the luminance noise to remove.",
    )
    colour_amount: _Percentage = Field(
        default=1.0,
        ge=0,
        le=1,
        title="Color",
        description="The fraction of the color noise to remove.",
    )
    grain: Annotated[float, Hints(percent=True, advanced=True)] = Field(
        default=0.0,
        ge=0,
        le=1,
        title="Keep grain",
        description="The fraction of the finest luminance noise to keep.",
    )
    hot_pixels: _Automatic = Field(
        default=None,
        title="Remove hot pixels",
        description="Replace single-pixel outliers, unless σ is given. By default only those in"
        " one color channel of a photo are replaced, since the others may be stars or spots.",
    )
    preserve_intensity: _Automatic = Field(
        default=None,
        title="Preserve intensity",
        description="Keep local sums unbiased, also after rounding. By default this is on for"
        " measurement data: counts, stacks, deep gray images, micrographs and star fields.",
    )
    cross_plane: Annotated[bool, ADVANCED] = Field(
        default=True,
        title="Use neighboring planes",
        description="Denoise each plane of a z-stack or time series together with related planes."
        " It applies to the adaptive field with the bundled model.",
    )
    alpha: Annotated[float | None, ADVANCED] = Field(
        default=None,
        ge=0,
        le=100,
        title="Weight α",
        description="The weight of the prior relative to the data term.",
    )

    @field_validator("method")
    @classmethod
    def _check_method(cls, method: str) -> str:
        return find_method(method, "denoise").name
