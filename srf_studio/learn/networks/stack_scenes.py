"""Clean training stacks, (9, H, W): time series, z-stacks and unrelated planes."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.fields.stack_inputs import PLANE_COUNT
from srf_studio.learn.networks import scenes
from srf_studio.learn.networks.scenes import sample_log_uniform
from srf_studio.learn.networks.specimens import simulate_specimen

PLANE_SIZE = 128
_PLANE_OFFSETS = np.arange(PLANE_COUNT, dtype=np.float32) - PLANE_COUNT // 2


def simulate_stack(rng: Generator, images: Sequence[Array]) -> Array:
    kind = rng.random()
    is_photo, is_z_stack = kind < 0.2, kind > 0.58
    planes = (
        _simulate_z_stack(rng, images)
        if is_z_stack
        else _simulate_time_series(rng, images, is_photo)
    )
    if not is_photo and rng.random() < 0.45:
        particles = _simulate_particles(rng, is_z_stack) * sample_log_uniform(rng, 40, 220)
        planes = planes * sample_log_uniform(rng, 0.02, 1) + particles
    if rng.random() < 0.2:  # Oversampled optics.
        sigma = sample_log_uniform(rng, 0.7, 3)
        planes = np.array([scenes.blur_image(plane, sigma) for plane in planes.astype(np.float32)])
    if rng.random() < 0.3:  # Flicker.
        flicker = sample_log_uniform(rng, 0.005, 0.12)
        planes = planes * np.exp(rng.normal(0, flicker, (PLANE_COUNT, 1, 1)))
    relation = rng.random()
    if relation < 0.14:  # Unrelated pages.
        rotated = (np.rot90(plane, index) for index, plane in enumerate(planes))
        planes = np.array(
            [np.roll(plane, rng.integers(PLANE_SIZE, size=2), (0, 1)) for plane in rotated]
        )
    elif relation < 0.18:  # A scene cut.
        cut_index = rng.integers(1, PLANE_COUNT)
        planes[cut_index:] = planes[cut_index:, ::-1].copy()
    return np.asarray(planes.clip(0) * min(1.0, 300 / (float(planes.max()) + 1)), np.float32)


def _sample_layer(rng: Generator, images: Sequence[Array], is_photo: bool) -> Array:
    if is_photo:
        photo = scenes.sample_mixed_photograph(rng, images, PLANE_SIZE, 0.4)
        return scenes.convert_to_gray(photo)[..., 0]
    return simulate_specimen(rng, images, PLANE_SIZE, confocal=rng.random() < 0.6)[..., 0]


def _sample_smooth_volume(rng: Generator, cell_count: float, correlation_length: float) -> Array:
    """Return a field of about unit variance, correlated over `correlation_length` planes."""
    offsets = _PLANE_OFFSETS[:, None] - np.arange(-8, 9)
    weights = np.exp(-(offsets**2) / (2 * correlation_length**2))
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    coarse = rng.standard_normal((int(cell_count), int(cell_count), weights.shape[1])) @ weights.T
    return np.moveaxis(scenes.resize_image(coarse.astype(np.float32), PLANE_SIZE), 2, 0)


def _animate_layer(rng: Generator, layer: Array) -> Array:
    """Return planes of `layer` with drift, jitter and smooth deformation."""
    if rng.random() < 0.2:
        return np.repeat(layer[None], PLANE_COUNT, 0)
    speed = sample_log_uniform(rng, 0.03, 3.5)
    flow = np.dstack(
        [scenes.sample_smooth_field(rng, PLANE_SIZE, int(rng.integers(2, 9))) for _ in range(2)]
    )
    velocity = (flow * rng.random() + rng.normal(0, 0.6, 2)).astype(np.float32) * speed
    jitter = rng.normal(0, speed * rng.random() ** 3, (PLANE_COUNT, 1, 1, 2)).astype(np.float32)
    grid = np.dstack(np.meshgrid(*[np.arange(PLANE_SIZE, dtype=np.float32)] * 2))
    positions = grid + _PLANE_OFFSETS[:, None, None, None] * velocity + jitter
    return np.array(
        [
            cv2.remap(layer, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
            for x, y in np.moveaxis(positions, 3, 1)
        ]
    )


def _simulate_particles(rng: Generator, is_z_stack: bool) -> Array:
    """Return spots that each lie at their own depth, or that diffuse and blink."""
    positions, peaks = scenes.sample_points(
        rng, PLANE_SIZE, sample_log_uniform(rng, 0.15, 0.9), 160
    )
    sigma, shape = sample_log_uniform(rng, 0.7, 2.2), (PLANE_COUNT, len(peaks))
    if is_z_stack:
        steps = np.zeros((*shape, 2))
        distances = _PLANE_OFFSETS[:, None] - rng.uniform(-6, 6, len(peaks))
        visibility = np.exp(-0.5 * (distances / sample_log_uniform(rng, 0.4, 3)) ** 2)
    else:
        drift = rng.normal(0, rng.random(), (len(peaks), 2))
        steps = sample_log_uniform(rng, 0.03, 4) * (rng.normal(0, 1, (*shape, 2)) + drift)
        switch_probability = sample_log_uniform(rng, 0.03, 0.7) if rng.random() < 0.5 else 0
        switch_counts = (rng.random(shape) < switch_probability).cumsum(0)
        visibility = (switch_counts + rng.integers(2, size=len(peaks))) % 2
    return np.array(
        [
            scenes.render_points(PLANE_SIZE, points, peaks * factors, sigma)[..., 0]
            for points, factors in zip(positions + steps.cumsum(0), visibility, strict=True)
        ]
    )


def _simulate_time_series(rng: Generator, images: Sequence[Array], is_photo: bool) -> Array:
    planes = _animate_layer(rng, _sample_layer(rng, images, is_photo))
    if rng.random() < 0.4:
        other = _animate_layer(rng, _sample_layer(rng, images, is_photo))
        coverage = (8 * _sample_smooth_volume(rng, 4, sample_log_uniform(rng, 3, 30)) - 3).clip(
            0, 1
        )
        planes = planes + coverage * (other - planes) if is_photo else (planes + other) * 0.7
    if not is_photo and rng.random() < 0.4:  # Local activity, as in calcium imaging.
        activity = _sample_smooth_volume(
            rng, sample_log_uniform(rng, 4, 24), sample_log_uniform(rng, 0.3, 4)
        )
        activity = (activity - rng.uniform(0, 1.5)).clip(0)
        planes = planes * (1 + sample_log_uniform(rng, 0.1, 1.5) * activity)
    return planes


def _simulate_z_stack(rng: Generator, images: Sequence[Array]) -> Array:
    focus_depth, haze = sample_log_uniform(rng, 0.45, 5), rng.uniform(0, 0.7)
    planes: Array = np.zeros((PLANE_COUNT, PLANE_SIZE, PLANE_SIZE), np.float32)
    for _ in range(rng.integers(1, 4)):
        layer = _sample_layer(rng, images, rng.random() < 0.15)
        relief = scenes.sample_smooth_field(rng, PLANE_SIZE, int(rng.integers(2, 12)))[..., 0]
        depth = rng.uniform(-4, 4) + rng.uniform(0, 3) * relief
        defocus = ((_PLANE_OFFSETS[:, None, None] - depth) / focus_depth) ** 2
        in_focus = _animate_layer(rng, layer) if rng.random() < 0.3 else layer
        planes += in_focus * np.exp(-np.minimum(defocus / 2, 20))
        planes += haze * scenes.blur_image(layer, rng.uniform(2, 6)) / (1 + defocus / 6)
    if rng.random() < 0.5:
        volume = _sample_smooth_volume(rng, sample_log_uniform(rng, 4, 20), focus_depth * 1.5)
        volume -= rng.uniform(0, 1)
        if rng.random() < 0.6:  # Solid bodies.
            density = (volume * rng.uniform(2, 10)).clip(0, 1)
        else:  # Membranes.
            density = 1 / (1 + (volume * rng.uniform(3, 10)) ** 2)
        planes = planes * rng.uniform(0.1, 1) + density * sample_log_uniform(rng, 30, 160)
    if rng.random() < 0.6:
        texture = _sample_smooth_volume(rng, sample_log_uniform(rng, 20, 80), focus_depth)
        planes *= np.exp(rng.uniform(0, 0.3) * texture)
    return planes
