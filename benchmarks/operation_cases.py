"""The settings with which benchmarks/wide.py times each further operation, and their peers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from cases import SHAPES, BenchmarkCase
from raw import develop_with_libraw
from skimage.restoration import richardson_lucy

from srf_studio.core.arrays import Array

_ANGLE, _GAMMA = 3, 1.2


class OperationCase(NamedTuple):
    name: str
    extent: str
    get_values: Callable[[BenchmarkCase], dict[str, object]]
    """Returns the operation's parameters."""
    peer: str = ""
    image_kinds: Sequence[str] = tuple(SHAPES)

    def get_source_path(self, case: BenchmarkCase) -> Path:
        return case.raw_path if self.name == "develop" else case.path

    def list_flags(self, case: BenchmarkCase) -> list[object]:
        return [
            argument
            for name, value in self.get_values(case).items()
            for argument in (f"--{name}", *(value if isinstance(value, tuple) else [value]))
        ]


def get_crop_values(case: BenchmarkCase) -> dict[str, object]:
    return {"rect": (8, 8, *(length - 8 for length in case.picture.size))}


OPERATION_CASES = (
    OperationCase("develop", "whole", lambda _: {}, "LibRaw", ["thumbnail", "photo"]),
    OperationCase("remove_defects", "crop", lambda _: {}, "", ["thumbnail", "photo"]),
    OperationCase("sharpen", "crop", lambda _: {"radius": 1.5}, "unsharp mask"),
    OperationCase("upscale", "crop", lambda _: {"scale": 2}, "Lanczos"),
    OperationCase("deconvolve", "detail", lambda case: {"psf": case.psf_path}, "Richardson-Lucy"),
    OperationCase("crop", "whole", get_crop_values),
    OperationCase("rotate", "whole", lambda _: {"angle": _ANGLE}, "`warpAffine`"),
    OperationCase("levels", "whole", lambda _: {"gamma": _GAMMA}, "lookup table"),
)


def apply_unsharp_mask(pixels: Array, _: BenchmarkCase) -> Array:
    return cv2.addWeighted(pixels, 2, cv2.GaussianBlur(pixels, (0, 0), 1.5), -1, 0)


def resize_with_lanczos(pixels: Array, _: BenchmarkCase) -> Array:
    return cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4)


def deconvolve_channels(pixels: Array, case: BenchmarkCase) -> list[Array]:
    return [
        richardson_lucy(channel.astype("f4"), case.psf, num_iter=30, clip=False)
        for channel in cv2.split(pixels)
    ]


def rotate_with_opencv(pixels: Array, _: BenchmarkCase) -> Array:
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), _ANGLE, 1)
    return cv2.warpAffine(pixels, matrix, (width, height), flags=cv2.INTER_LANCZOS4)


def apply_lookup_table(pixels: Array, _: BenchmarkCase) -> Array:
    maximum = np.iinfo(pixels.dtype).max
    table = (np.linspace(0, 1, maximum + 1) ** (1 / _GAMMA) * maximum).round().astype(pixels.dtype)
    return cv2.LUT(pixels, table) if pixels.dtype == np.uint8 else table[pixels]


def map_frames(
    process_frame: Callable[[Array, BenchmarkCase], object],
) -> Callable[[BenchmarkCase], object]:
    return lambda case: [
        process_frame(case.picture.get_frame(frame), case) for frame in case.picture.list_frames()
    ]


OPERATION_PEERS: dict[str, Callable[[BenchmarkCase], object]] = {
    "LibRaw": lambda case: develop_with_libraw(case.raw_path),
    "unsharp mask": map_frames(apply_unsharp_mask),
    "Lanczos": map_frames(resize_with_lanczos),
    "Richardson-Lucy": map_frames(deconvolve_channels),
    "`warpAffine`": map_frames(rotate_with_opencv),
    "lookup table": map_frames(apply_lookup_table),
}
