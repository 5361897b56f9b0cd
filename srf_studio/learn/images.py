"""Loading and cropping of clean images for training and evaluation."""

from pathlib import Path

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.directories import list_image_files
from srf_studio.files.reading import read
from srf_studio.restore.plane_statistics import PlaneStatistics

_MIN_IMAGE_SIZE = 64
_MAX_CROP_SIZE = 512


def list_image_paths(directory: Path) -> list[Path]:
    paths = list_image_files(directory)
    if not paths:
        raise InvalidInputError(f"There are no images in {directory}.")
    return paths


def sample_image_paths(directory: Path, max_count: int, rng: np.random.Generator) -> list[Path]:
    paths = list_image_paths(directory)
    return [paths[i] for i in rng.permutation(len(paths))[:max_count]]


def read_clean_pixels(path: Path) -> Array:
    """Return the first plane of the image at `path`, with shape (H, W, 1 or 3)."""
    picture = read(path)
    pixels = picture.get_plane(picture.list_planes(picture.list_frames()[0])[0])
    if not np.isfinite(pixels).all():
        raise InvalidInputError(f"{path.name} has non-finite pixels; clean images must be finite.")
    return pixels


def read_training_crop(path: Path, rng: np.random.Generator) -> Array:
    """Return a random crop of at most `_MAX_CROP_SIZE` per axis as (C, H, W) working channels."""
    pixels = read_clean_pixels(path)
    if min(pixels.shape[:2]) < _MIN_IMAGE_SIZE:
        raise InvalidInputError(
            f"{path.name} is too small: under {_MIN_IMAGE_SIZE} pixels per side."
        )
    crop = sample_crop(np.moveaxis(pixels, 2, 0), _MAX_CROP_SIZE, rng)
    return PlaneStatistics.from_pixels(pixels).to_working(np.moveaxis(crop, 0, 2))


def sample_crop(layers: Array, size: int, rng: np.random.Generator) -> Array:
    """Return a copy of a random crop of (..., H, W) `layers`, at most `size` × `size`."""
    top, left = (rng.integers(max(length - size, 0) + 1) for length in layers.shape[-2:])
    return layers[..., top : top + size, left : left + size].copy()


def sample_patches(layers: Array, size: int, count: int, rng: np.random.Generator) -> Array:
    """Return `count` random crops of `layers`, with shape (count, ..., size, size)."""
    return np.stack([sample_crop(layers, size, rng) for _ in range(count)])


def describe_provenance(directory: Path, count: int) -> dict[str, str]:
    """Return the model card's Data and Terms entries. Terms come from TERMS.txt in `directory`."""
    # Replace undecodable bytes: this runs after training, so an error would lose the model.
    terms_path = directory / "TERMS.txt"
    terms = terms_path.read_text("utf-8-sig", "replace").strip() if terms_path.is_file() else ""
    return {
        "Data": f"{count} images from the directory {directory.resolve().name}.",
        "Terms": terms or "Those of the images.",
    }
