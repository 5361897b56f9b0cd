"""Denoise and inpaint images with random-field models.

Exports are imported lazily to keep the startup of the command line and the GUI fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from srf_studio.analysis.noise import NoiseProfile as NoiseProfile
    from srf_studio.analysis.noise import estimate_noise as estimate_noise
    from srf_studio.analysis.steering import steered_derivatives as steered_derivatives
    from srf_studio.analysis.tensor import orientation as orientation
    from srf_studio.batch.presets import Preset as Preset
    from srf_studio.core.errors import InvalidInputError as InvalidInputError
    from srf_studio.core.picture import Picture as Picture
    from srf_studio.files.masks import read_mask as read_mask
    from srf_studio.files.reading import read as read
    from srf_studio.files.writing import write as write
    from srf_studio.learn.adaptation.api import adapt_model as adapt_model
    from srf_studio.pipeline.api import apply_pipeline as apply_pipeline
    from srf_studio.pipeline.api import denoise as denoise
    from srf_studio.pipeline.api import inpaint as inpaint
    from srf_studio.pipeline.raw_api import develop_raw as develop_raw
    from srf_studio.pipeline.resolution_api import deconvolve_image as deconvolve_image
    from srf_studio.pipeline.resolution_api import sharpen_image as sharpen_image
    from srf_studio.pipeline.resolution_api import upscale_image as upscale_image
    from srf_studio.restore.defects import detect_defects as detect_defects
    from srf_studio.restore.posterior import sample_posterior as sample_posterior
    from srf_studio.restore.selection import extend_mask_over_halo as extend_mask_over_halo
    from srf_studio.restore.selection import select_object as select_object

__version__ = "0.2.0"

_EXPORT_MODULES = {
    "InvalidInputError": "core.errors",
    "NoiseProfile": "analysis.noise",
    "Picture": "core.picture",
    "Preset": "batch.presets",
    "adapt_model": "learn.adaptation.api",
    "apply_pipeline": "pipeline.api",
    "deconvolve_image": "pipeline.resolution_api",
    "denoise": "pipeline.api",
    "detect_defects": "restore.defects",
    "develop_raw": "pipeline.raw_api",
    "estimate_noise": "analysis.noise",
    "extend_mask_over_halo": "restore.selection",
    "inpaint": "pipeline.api",
    "orientation": "analysis.tensor",
    "read": "files.reading",
    "read_mask": "files.masks",
    "sample_posterior": "restore.posterior",
    "select_object": "restore.selection",
    "sharpen_image": "pipeline.resolution_api",
    "steered_derivatives": "analysis.steering",
    "upscale_image": "pipeline.resolution_api",
    "write": "files.writing",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> object:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
