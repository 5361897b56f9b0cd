"""The image dataset of a network, with training and validation splits."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.directories import list_image_files
from srf_studio.files.reading import read
from srf_studio.learn.training import TrainingUpdate
from srf_studio.restore.plane_statistics import PlaneStatistics

_VALIDATION_INTERVAL = 25
MIN_IMAGE_SIZE = 128
_MAX_PIXELS_IN_MEMORY = 400_000_000


@dataclass(frozen=True)
class ImageCollection:
    """Images of shape (H, W, C) in working units."""

    images: list[Array]

    def __len__(self) -> int:
        return len(self.images)

    def get_split(self, validation: bool) -> list[Array]:
        """Return the validation or training split, or all images if that split is empty."""
        indexed_images = enumerate(self.images)
        split = [
            pixels for i, pixels in indexed_images if (i % _VALIDATION_INTERVAL == 0) == validation
        ]
        return split or self.images


@dataclass(frozen=True)
class Dataset:
    clean: ImageCollection
    pairs: ImageCollection
    """The clean image's channels followed by the noisy image's."""
    dust: ImageCollection
    """Defect opacity maps from the subdirectory `dust`."""


def load_dataset(directory: Path, pairs: Path | None) -> Generator[TrainingUpdate, None, Dataset]:
    """Load the images, cropping very large ones. `pairs` holds NAME_noisy and NAME_clean files."""
    image_paths = list_image_files(directory, recursive=True)
    dust = [path for path in image_paths if path.parent == directory / "dust"]
    clean = [path for path in image_paths if path not in dust and not path.stem.endswith("_noisy")]
    if not clean:
        raise InvalidInputError(f"There are no clean images in {directory}.")
    groups: list[Sequence[tuple[Path, ...]]] = [
        [(path,) for path in clean],
        _find_pairs(pairs) if pairs else [],
        [(path,) for path in dust],
    ]
    total = sum(map(len, groups))
    max_size = max(math.isqrt(_MAX_PIXELS_IN_MEMORY // total), 512)
    collections = [ImageCollection([]) for _ in groups]
    for collection, group in zip(collections, groups, strict=True):
        for paths in group:
            collection.images.append(_read_stacked_planes(paths, max_size))
            yield TrainingUpdate(sum(map(len, collections)), total, "Reading the images")
    return Dataset(*collections)


def _find_pairs(directory: Path) -> list[tuple[Path, Path]]:
    paths = {path.with_suffix(""): path for path in list_image_files(directory, recursive=True)}
    pairs = []
    for noisy in paths.values():
        if noisy.stem.endswith("_noisy"):
            clean_stem = noisy.with_name(noisy.stem.removesuffix("_noisy") + "_clean")
            if clean_stem not in paths:
                raise InvalidInputError(f"{noisy.name} has no clean image named {clean_stem.name}.")
            pairs.append((paths[clean_stem], noisy))
    if not pairs:
        raise InvalidInputError(f"{directory} contains no images named NAME_noisy and NAME_clean.")
    return pairs


def _read_stacked_planes(paths: tuple[Path, ...], max_size: int) -> Array:
    """Concatenate the files' first planes by channel, in the working range of the first file."""
    planes = [
        picture.get_plane(picture.list_planes(picture.list_frames()[0])[0])
        for picture in map(read, paths)
    ]
    if planes[0].shape != planes[-1].shape or planes[0].dtype != planes[-1].dtype:
        raise InvalidInputError(f"{paths[0].name} and {paths[-1].name} differ in shape or dtype.")
    if min(planes[0].shape[:2]) < MIN_IMAGE_SIZE:
        raise InvalidInputError(
            f"{paths[0].name} is too small for training: under {MIN_IMAGE_SIZE} pixels per side."
        )
    top, left = (max(length - max_size, 0) // 2 for length in planes[0].shape[:2])
    pixels = np.dstack([plane[top : top + max_size, left : left + max_size] for plane in planes])
    if not np.isfinite(pixels).all():
        raise InvalidInputError(f"{paths[-1].name} has non-finite pixels.")
    if pixels.dtype == np.uint8:
        return pixels
    statistics = PlaneStatistics.from_pixels(planes[0])
    working: Array = (pixels - statistics.black) * statistics.gain
    return working.astype(np.float32)
