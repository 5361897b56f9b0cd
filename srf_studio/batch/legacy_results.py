"""Recognize a denoised file that has no origin record, as version 0.1.0 wrote them.

It is recognized by its recorded settings and by its resemblance to the source.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np

from srf_studio.batch.recipe import Recipe
from srf_studio.core.arrays import Array
from srf_studio.core.picture import Picture
from srf_studio.files.reading import read
from srf_studio.files.xmp import read_history
from srf_studio.pipeline.node import Node
from srf_studio.restore.settings import DenoiseSettings

_GRID_SIZE = 8
_MAX_RELATIVE_ERROR = 0.1


def is_legacy_result(source: Path, target: Path, recipe: Recipe) -> bool:
    """Return whether `target` records the settings of `recipe`, and shows the image of `source`."""
    if len(recipe.nodes) != 1 or recipe.dtype or recipe.strip_location:
        return False
    with suppress(OSError, ValueError):
        result = read(target)
        return _records_node(result, recipe.nodes[0]) and _has_same_content(read(source), result)
    return False


def _records_node(result: Picture, node: Node) -> bool:
    entries, settings = read_history(result.metadata.xmp), node.parameters
    values = json.loads(entries[-1]) if entries else None
    if not (isinstance(values, dict) and isinstance(settings, DenoiseSettings)):
        return False
    if values.pop("job", None) != "denoise" or node.frames is not None:
        return False
    if settings.hot_pixels is None and values.get("hot_pixels") is True:
        del values["hot_pixels"]  # The default of version 0.1.0.
    return Node("denoise", DenoiseSettings.from_json(values)).history_entry == node.history_entry


def _has_same_content(source: Picture, result: Picture) -> bool:
    """Compare block means, which denoising and compression hardly change."""
    if source.pixels.shape != result.pixels.shape:
        return False
    source_means, result_means = map(_compute_block_means, (source, result))
    error = np.abs(source_means - result_means).mean()
    return bool(error <= _MAX_RELATIVE_ERROR * source_means.std(axis=(0, 1)).mean())


def _compute_block_means(picture: Picture) -> Array:
    pixels, grid_size = picture.get_frame(picture.list_frames()[0]), min(_GRID_SIZE, *picture.size)
    return np.array(
        [
            [
                np.nan_to_num(block).mean(axis=(0, 1), dtype=float)
                for block in np.array_split(band, grid_size, axis=1)
            ]
            for band in np.array_split(pixels, grid_size)
        ]
    )
