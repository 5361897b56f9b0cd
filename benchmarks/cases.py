"""Inputs for wide.py and scaling.py: images cropped or mirror-padded to a size, with a mask."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from raw import PATTERNS, SRGB_TO_CAMERA, write_dng

import srf_studio as srf
from srf_studio.core.arrays import Array, Mask
from srf_studio.learn.evaluation import EvaluationCase

SHAPES = {
    "thumbnail": {"whole": (171, 256), "crop": (171, 256), "detail": (171, 256)},
    "photo": {"whole": (4000, 6000), "crop": (1000, 1500), "detail": (256, 384)},
    "stack": {"whole": (16, 512, 512), "crop": (4, 512, 512), "detail": (2, 192, 192)},
}
"""Slow benchmarks use the "crop" shape, and the slowest use "detail"."""
BATCH_SIZE = 4


@dataclass(frozen=True)
class BenchmarkCase:
    source: Path
    shape: tuple[int, ...]
    temporary_directory: Path

    @cached_property
    def directory(self) -> Path:
        (directory := self.temporary_directory / "x".join(map(str, self.shape))).mkdir(
            exist_ok=True
        )
        return directory

    @cached_property
    def path(self) -> Path:
        path = self.directory / ("image.tif" if len(self.shape) > 2 else "image.jpg")
        if path.exists():
            return path
        source_picture = srf.read(self.source)
        if len(source_picture.stack_shape) != len(self.shape) - 2:
            raise SystemExit(
                f"{self.source} needs {len(self.shape)} axes, not {source_picture.axes}."
            )
        pixels = source_picture.pixels
        for axis, length in enumerate(self.shape):
            indices = np.pad(np.arange(pixels.shape[axis]), (0, length), "symmetric")
            pixels = pixels.take(indices[:length], axis)
        srf.write(path, srf.Picture(pixels, source_picture.axes, source_picture.samples))
        return path

    @cached_property
    def picture(self) -> srf.Picture:
        return srf.read(self.path)

    def preload_inputs(self) -> "BenchmarkCase":
        """Load the image and the mask, to exclude their creation from the timing; return self."""
        assert self.picture.size == self.mask.shape
        return self

    @property
    def output(self) -> Path:
        return self.path.with_stem("result")

    @cached_property
    def mask(self) -> Mask:
        """Three scratches from edge to edge, and a disc 41 pixels wide."""
        height, width = self.shape[-2:]
        mask = np.zeros((height, width), np.uint8)
        for fraction in (0.15, 0.3, 0.8):
            cv2.line(
                mask, (0, int(fraction * height)), (width, int((fraction + 0.1) * height)), 1, 3
            )
        return cv2.circle(mask, (width // 2, height * 3 // 5), 20, 1, -1).view(bool)

    @cached_property
    def mask_path(self) -> Path:
        srf.write(path := self.directory / "mask.png", self.mask * np.uint8(255))
        return path

    @cached_property
    def psf(self) -> Array:
        """A Gaussian of σ = 1.5 pixels."""
        taps = cv2.getGaussianKernel(11, 1.5, cv2.CV_32F)
        return taps @ taps.T

    @cached_property
    def psf_path(self) -> Path:
        srf.write(path := self.directory / "psf.tif", self.psf)
        return path

    @cached_property
    def raw_path(self) -> Path:
        """The image as a noisy Bayer DNG."""
        if not (path := self.directory / "mosaic.dng").exists():
            write_dng(path, self.picture.pixels, PATTERNS["Bayer"], 1e-3, SRGB_TO_CAMERA)
        return path

    @cached_property
    def batch_directory(self) -> Path:
        """A directory with `BATCH_SIZE` copies of the image."""
        (directory := self.directory / "batch").mkdir()
        for index in range(BATCH_SIZE):
            (directory / f"{index}{self.path.suffix}").write_bytes(self.path.read_bytes())
        return directory

    def reset_batch_files(self) -> list[Path]:
        """Delete the outputs of any previous batch run, and return the input paths."""
        for result in self.batch_directory.glob("*-denoised.*"):
            result.unlink()
        return sorted(self.batch_directory.iterdir())

    @cached_property
    def comparison_cases(self) -> list[EvaluationCase]:
        """Inputs for the peer libraries: each plane as uint8, with the noise sigma and mask."""
        pixels: Array = self.picture.pixels
        if pixels.dtype != np.uint8:
            pixels = np.rint(pixels * (255 / pixels.max())).astype(np.uint8)
        picture = self.picture.with_pixels(pixels)
        sigma = max(srf.estimate_noise(picture).sigma, 1)
        return [
            EvaluationCase("", plane, plane, sigma, self.mask)
            for plane in map(picture.get_frame, picture.list_frames())
        ]
