"""Synthetic fluorescent specimens. All maps are float32 arrays of shape (size, size, 1)."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.learn.networks import scenes
from srf_studio.learn.networks.scenes import blur_image, sample_log_uniform, sample_smooth_field


def simulate_specimen(
    rng: Generator, images: Sequence[Array], size: int, *, confocal: bool
) -> Array:
    """Simulate labeled structures on a dark background, with optical blur. Peaks are near 255."""
    kind = rng.random()
    if kind < 0.4:
        photo = scenes.sample_photograph(rng, images, size, sample_log_uniform(rng, 1, 3))
        texture = scenes.convert_to_gray(photo) / 255
        is_plain = kind < 0.2
        labeling = texture ** rng.uniform(1, 4) if is_plain else _draw_cells(rng, texture)
    else:
        layers = (_draw_membranes, _draw_filaments, _draw_nuclei, _draw_organelles)
        first, *others = (layers[i](rng, size) for i in rng.integers(4, size=rng.integers(1, 4)))
        labeling = first + sum(layer * sample_log_uniform(rng, 0.04, 0.7) for layer in others)
    if rng.random() < 0.35:  # Much of a slide is empty.
        labeling = labeling * _sample_coverage(rng, size)
    if confocal:  # Confocal imaging resolves uneven labeling at pixel scale.
        labeling = labeling * np.exp(rng.uniform(0, 0.5) * sample_smooth_field(rng, size, size))
        focused = blur_image(labeling, sample_log_uniform(rng, 0.5, 1.6))
        fluorescence = focused + rng.uniform(0, 0.6) * blur_image(labeling, 4)
    else:
        focused = blur_image(labeling, sample_log_uniform(rng, 0.9, 3.5))
        fluorescence = focused + rng.uniform(0, 1.2) * blur_image(labeling, 6)
    gain = sample_log_uniform(rng, 50, 320) / max(float(fluorescence.max()), 0.05)
    return np.asarray(fluorescence * gain)


def _sample_coverage(rng: Generator, size: int) -> Array:
    return np.asarray(3 * sample_smooth_field(rng, size, 4) + rng.uniform(-1, 1)).clip(0, 1)


def _sample_modulation(rng: Generator, size: int, max_contrast: float) -> Array:
    """Return a log-normal texture with structure at three scales."""
    log_texture = np.zeros((size, size, 1), np.float32)
    for period in (rng.uniform(2, 5), rng.uniform(5, 14), rng.uniform(14, 50)):
        field = sample_smooth_field(rng, size, int(size / period) + 2)
        log_texture += rng.uniform(0.1, 1) * max_contrast * field
    return np.exp(log_texture)


def _warp_randomly(rng: Generator, pixels: Array, amplitude: float) -> Array:
    size = len(pixels)
    rows, columns = np.indices((size, size, 1), np.float32)[:2]
    x, y = (
        axis + amplitude * sample_smooth_field(rng, size, size // 24 + 2)
        for axis in (columns, rows)
    )
    return np.atleast_3d(cv2.remap(pixels, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT))


def _draw_paths(rng: Generator, size: int, paths: Sequence[Array], widths: Sequence[int]) -> Array:
    """Draw fixed-point `paths` with random intensities up to 1."""
    canvas = np.zeros((size, size, 1), np.uint8)
    intensities = 25 * 10 ** rng.random(len(paths))
    for path, intensity, width in zip(
        paths, intensities, rng.choice(widths, len(paths)), strict=True
    ):
        cv2.polylines(
            canvas, [path], False, [intensity], width, cv2.LINE_AA, scenes.PATH_FRACTIONAL_BITS
        )
    return canvas / np.float32(255)


def _draw_cells(rng: Generator, texture: Array) -> Array:
    """Draw ellipses filled with `texture`, among unaligned fibers."""
    size = len(texture)
    cells = np.zeros((size, size, 1), np.uint8)
    for _ in range(rng.integers(6)):
        center, axes = rng.integers(0, size, 2).tolist(), rng.integers(8, 50, 2).tolist()
        cv2.ellipse(cells, center, axes, rng.uniform(0, 180), 0, 360, [rng.uniform(40, 255)], -1)
    paths = [
        scenes.sample_random_walk(
            rng, size, int(sample_log_uniform(rng, 2, 40)), sample_log_uniform(rng, 0.02, 0.6)
        )
        for _ in range(int(sample_log_uniform(rng, 1, 200)))
    ]
    fibers = _draw_paths(rng, size, paths, (1, 1, 2, 4)) * rng.uniform(0.3, 1.5)
    labeling = (cells * (0.5 + texture) / 255 + fibers) * _sample_modulation(rng, size, 0.25)
    return np.asarray(labeling + rng.uniform(0, 0.25) * texture**2, np.float32)


def _draw_membranes(rng: Generator, size: int) -> Array:
    """Draw the outlines of packed cells: a warped Voronoi diagram."""
    spacing, stretch = sample_log_uniform(rng, 14, 70), rng.uniform(1, 1.8)
    height = int(size * stretch)
    background = np.ones((height, size), np.uint8)
    seeds = np.mgrid[0:height:spacing, 0:size:spacing].reshape(2, -1)
    seeds = (seeds + rng.uniform(0, spacing, seeds.shape)).astype(int)
    background[seeds[0] % height, seeds[1] % size] = 0
    _, labels = cv2.distanceTransformWithLabels(background, cv2.DIST_L2, 5)
    levels = rng.random(labels.max() + 1, np.float32)[labels]
    # Neighboring cells differ in level, so the gradient varies from one wall to the next.
    steps = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    outlines = blur_image(steps ** rng.uniform(0.1, 0.5), rng.uniform(0.3, 1.3))
    cytoplasm = sample_log_uniform(rng, 0.005, 0.15) * levels + blur_image(outlines, 3) / 4
    tissue = cv2.resize(outlines + cytoplasm, (size, size), interpolation=cv2.INTER_AREA)
    tissue = _warp_randomly(rng, tissue.T.copy() if rng.random() < 0.5 else tissue, spacing / 12)
    return tissue * _sample_modulation(rng, size, 0.5)


def _draw_filaments(rng: Generator, size: int) -> Array:
    """Draw a cytoskeleton: overlapping layers of fibers that each follow a smooth flow."""
    labeling = np.zeros((size, size, 1), np.float32)
    for _ in range(rng.integers(1, 4)):
        flow = rng.uniform(0, np.pi) + rng.uniform(0.1, 0.9) * sample_smooth_field(rng, size, 3)
        count = int(sample_log_uniform(rng, 20, 400) * (size / 192) ** 2)
        points = [rng.uniform(0, size, count) + 1j * rng.uniform(0, size, count)]
        deviations = rng.normal(0, sample_log_uniform(rng, 0.04, 0.4), count)
        for _ in range(16):
            y, x = np.array([points[-1].imag, points[-1].real], int).clip(0, size - 1)
            points.append(points[-1] + 5 * np.exp(1j * (flow[y, x, 0] + deviations)))
        coordinates = np.array(points).T.copy().view(float).reshape(count, -1, 2)
        fixed_point = (coordinates * 2**scenes.PATH_FRACTIONAL_BITS).astype(np.int32)
        paths = [path[: rng.integers(3, 18)] for path in fixed_point]
        fibers = _draw_paths(rng, size, paths, (1, 1, 1, 1, 1, 2)) ** rng.uniform(1, 2)
        labeling += fibers * np.exp(0.5 * sample_smooth_field(rng, size, 5))
    haze = blur_image(labeling, 5) * rng.uniform(0, 2) + rng.uniform(0, 0.2)
    return (labeling + haze) * _sample_modulation(rng, size, 0.25)


def _draw_nuclei(rng: Generator, size: int) -> Array:
    """Draw nuclei with a bright rim, chromatin texture, bright foci and dark nucleoli."""
    canvas, radius = np.zeros((size, size, 1), np.uint8), sample_log_uniform(rng, 7, 50)
    for _ in range(int(sample_log_uniform(rng, 0.03, 0.25) * (size / radius) ** 2) + 1):
        center = rng.integers(0, size, 2).tolist()
        axes = (radius * rng.uniform(0.55, 1.25, 2)).astype(int).tolist()
        cv2.ellipse(canvas, center, axes, rng.uniform(0, 180), 0, 360, [rng.uniform(90, 255)], -1)
    nuclei = _warp_randomly(rng, canvas / np.float32(255), rng.uniform(0, 2))
    rim = (nuclei - blur_image(nuclei, rng.uniform(1, 3))).clip(0) * rng.uniform(-0.8, 2)
    bright, dark = (
        (sample_smooth_field(rng, size, int(size / rng.uniform(3, 9))) - 1.2).clip(0)
        for _ in range(2)
    )
    chromatin = (1 + rng.uniform(0, 2) * bright) * np.exp(-rng.uniform(0, 2) * dark)
    labeling: Array = (nuclei + rim) * chromatin * _sample_modulation(rng, size, 0.25)
    return labeling


def _draw_organelles(rng: Generator, size: int) -> Array:
    """Draw clustered mitochondria or vesicles."""
    max_point_count = rng.choice([2, 6, 14])
    paths = [
        scenes.sample_random_walk(rng, size, int(rng.integers(2, max_point_count + 1)), 0.5)
        for _ in range(int(sample_log_uniform(rng, 30, 500)))
    ]
    organelles = _draw_paths(rng, size, paths, (int(rng.integers(1, 4)), 2))
    organelles += blur_image(organelles, 5) * rng.uniform(0, 1)
    return np.asarray(organelles * _sample_coverage(rng, size) * _sample_modulation(rng, size, 0.3))
