"""Optional canvas tools and controls for single operations. An operation needs none."""

from srf_studio.gui.extensions.clone import CloneExtension
from srf_studio.gui.extensions.crop import CropExtension
from srf_studio.gui.extensions.deconvolve import DeconvolveExtension
from srf_studio.gui.extensions.denoise import DenoiseExtension
from srf_studio.gui.extensions.develop import DevelopExtension
from srf_studio.gui.extensions.extension import Extension
from srf_studio.gui.extensions.inpaint import InpaintExtension
from srf_studio.gui.extensions.levels import LevelsExtension
from srf_studio.gui.extensions.remove_defects import RemoveDefectsExtension
from srf_studio.gui.extensions.rotate import RotateExtension
from srf_studio.gui.extensions.sharpen import SharpenExtension, UpscaleExtension

EXTENSION_TYPES: dict[str, type[Extension]] = {
    "develop": DevelopExtension,
    "denoise": DenoiseExtension,
    "inpaint": InpaintExtension,
    "remove_defects": RemoveDefectsExtension,
    "clone": CloneExtension,
    "sharpen": SharpenExtension,
    "upscale": UpscaleExtension,
    "deconvolve": DeconvolveExtension,
    "crop": CropExtension,
    "rotate": RotateExtension,
    "levels": LevelsExtension,
}
"""By operation name. It is read when a window is created."""
