"""The `develop` operation: from the sensor data of a RAW file to an RGB image."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.metadata import Metadata, RawRendering, RawSource
from srf_studio.core.parameters import Hints, Parameters
from srf_studio.core.picture import Picture
from srf_studio.fields.model_file import load_model
from srf_studio.files.raw.decoding import load_sensor_image
from srf_studio.files.raw.metadata import apply_rendering
from srf_studio.files.raw.rendering import Renderer
from srf_studio.files.raw.white_balance import (
    MAX_TEMPERATURE,
    MIN_TEMPERATURE,
    convert_gains_to_temperature,
    convert_temperature_to_gains,
    estimate_exposure,
    estimate_gains,
    measure_gains,
)
from srf_studio.operations.operation import Operation, RenderRequest
from srf_studio.operations.spec import ImageSpec
from srf_studio.restore.demosaicing import CameraRgbDenoiser, Demosaicer
from srf_studio.restore.progress import ProgressGenerator, ProgressUpdate, run_tile_tasks
from srf_studio.restore.settings import DenoiseSettings
from srf_studio.restore.tiles import sort_by_distance

WhiteBalance = Literal["camera", "auto"]
ColorSpaceName = Literal["srgb", "display-p3", "adobe-rgb", "prophoto"]
_MAX_EXPOSURE, _MAX_DENOISE = 8, 2


class DevelopParameters(Parameters):
    denoise: Annotated[float, Hints(percent=True)] = Field(
        default=1.0,
        ge=0,
        le=_MAX_DENOISE,
        title="Noise reduction",
        description="The fraction of the noise to remove. More than all also smooths fine detail.",
    )
    exposure: Annotated[float, Hints(unit="EV")] = Field(
        default=0.0,
        ge=-_MAX_EXPOSURE,
        le=_MAX_EXPOSURE,
        title="Exposure",
        description="The change in brightness, in stops.",
    )
    highlights: Annotated[float, Hints(percent=True)] = Field(
        default=0.0,
        ge=0,
        le=1,
        title="Highlight recovery",
        description="Rebuilds clipped channels, and compresses highlights to show their detail.",
    )
    white_balance: WhiteBalance = Field(
        default="camera",
        title="White balance",
        description="As the camera recorded it, or estimated from the image.",
    )
    neutral_region: Annotated[Rect | None, Hints(none_label="None")] = Field(
        default=None,
        title="Neutral region",
        description="A gray or white region from which the white balance is measured instead.",
    )
    temperature: Annotated[float | None, Hints(unit="K", curve=2, none_label="Unchanged")] = Field(
        default=None,
        ge=MIN_TEMPERATURE,
        le=MAX_TEMPERATURE,
        title="Temperature",
        description="The color temperature of the light. A higher value gives a warmer image.",
    )
    tint: Annotated[float | None, Hints(none_label="Unchanged")] = Field(
        default=None,
        ge=-150,
        le=150,
        title="Tint",
        description="Negative values give a greener image, and positive values a more magenta one.",
    )
    color_space: Annotated[ColorSpaceName, Hints(advanced=True)] = Field(
        default="srgb",
        title="Color space",
        description="The color space of the result, whose ICC profile is embedded.",
    )
    model: Annotated[Path | None, Hints(advanced=True, none_label="Bundled")] = Field(
        default=None, title="Model", description="A raw model file that you trained."
    )


def describe_developed(spec: ImageSpec, parameters: DevelopParameters) -> ImageSpec:
    source = _get_source(spec.metadata)
    sensor = load_sensor_image(source)
    if spec.metadata.history or spec.size != sensor.upright_shape:
        raise InvalidInputError("develop must be the first step, since it reads the sensor data.")
    rendering = RawRendering(
        gains=tuple(_resolve_gains(source, parameters).tolist()),
        exposure=sensor.baseline_exposure + parameters.exposure,
        highlights=parameters.highlights,
        color_space=parameters.color_space,
        denoise=parameters.denoise,
    )
    metadata = apply_rendering(spec.metadata, sensor, rendering)
    return spec.with_dtype(np.uint16).with_metadata(**vars(metadata))


def render_developed(
    request: RenderRequest, parameters: DevelopParameters
) -> ProgressGenerator[None]:
    metadata = request.output_spec.metadata
    assert metadata.raw_rendering is not None
    sensor = load_sensor_image(_get_source(metadata))
    demosaicer = sensor.demosaicer
    if sensor.pattern is None:
        if not isinstance(demosaicer, CameraRgbDenoiser):
            demosaicer = sensor.demosaicer = CameraRgbDenoiser(sensor)
        yield from demosaicer.prepare_estimate(parameters.denoise, request.picture)
    else:
        model = load_model(parameters.model, "raw")
        if not (isinstance(demosaicer, Demosaicer) and demosaicer.model is model):
            demosaicer = sensor.demosaicer = Demosaicer(sensor, model)
    renderer = Renderer(sensor, metadata.raw_rendering)

    def render_tile(tile: Rect) -> Iterator[ProgressUpdate]:
        yield ProgressUpdate(0, 0, (), tile, renderer.render_pixels(renderer.read_camera_rgb(tile)))

    upright_tiles = map(sensor.convert_to_upright_rect, demosaicer.tiles)
    tiles = [part for tile in upright_tiles if (part := tile.intersect_with(request.region)).size]
    if request.preview_region is not None:
        tiles = sort_by_distance(tiles, request.preview_region)
    yield from run_tile_tasks(render_tile, tiles, request.output_spec.template)


def estimate_parameters(picture: Picture) -> DevelopParameters:
    """Return the default parameters with the exposure that makes full use of the output range."""
    sensor = load_sensor_image(_get_source(picture.metadata))
    exposure = estimate_exposure(sensor, sensor.as_shot_gains)
    return DevelopParameters(
        exposure=round(float(np.clip(exposure, -_MAX_EXPOSURE, _MAX_EXPOSURE)), 2)
    )


def measure_white_balance(source: RawSource, parameters: DevelopParameters) -> tuple[float, float]:
    """Return the temperature and the tint that `parameters` amount to."""
    gains = _resolve_gains(source, parameters)
    return convert_gains_to_temperature(load_sensor_image(source), gains)


def convert_denoise_settings(picture: Picture, settings: Parameters) -> DevelopParameters | None:
    """Return the parameters that do the work of plain `DenoiseSettings` on a mosaic, or None."""
    source = picture.metadata.raw
    if source is None or not isinstance(settings, DenoiseSettings):
        return None
    is_plain = settings == DenoiseSettings(strength=settings.strength)
    has_mosaic = load_sensor_image(source).pattern is not None
    if not (is_plain and has_mosaic and 0 < settings.strength <= _MAX_DENOISE):
        return None
    return DevelopParameters(denoise=settings.strength)


def _get_source(metadata: Metadata) -> RawSource:
    if metadata.raw is None:
        raise InvalidInputError(
            f"develop needs a camera RAW file, not {metadata.format or 'an array'}."
        )
    return metadata.raw


def _resolve_gains(source: RawSource, parameters: DevelopParameters) -> Array:
    sensor = load_sensor_image(source)
    gains = sensor.as_shot_gains
    if sensor.is_monochrome:
        return gains
    if parameters.neutral_region is not None:
        gains = measure_gains(sensor, parameters.neutral_region)
    elif parameters.white_balance == "auto":
        if "automatic_gains" not in source.cache:
            source.cache["automatic_gains"] = estimate_gains(sensor)
        gains = source.cache["automatic_gains"]
    if parameters.temperature is None and parameters.tint is None:
        return gains
    temperature, tint = convert_gains_to_temperature(sensor, gains)
    return convert_temperature_to_gains(
        sensor,
        parameters.temperature or temperature,
        tint if parameters.tint is None else parameters.tint,
    )


OPERATION = Operation(
    "Develop",
    DevelopParameters,
    render_developed,
    mask_role="none",
    describe_output=describe_developed,
    estimate_parameters=estimate_parameters,
)
