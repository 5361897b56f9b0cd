"""Simulated dust, hair, scratches and cracks on scans and prints."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from srf_studio.core.arrays import Array
from srf_studio.learn.networks import noises, scenes
from srf_studio.learn.networks.measurement_pairs import simulate_low_light_micrograph
from srf_studio.learn.networks.photo_pairs import simulate_night_sky
from srf_studio.learn.networks.scenes import sample_log_uniform

_SCAN_FRACTION = 0.38


def simulate_defect_image(
    rng: Generator, images: Sequence[Array], dust: Sequence[Array], size: int
) -> tuple[Array, Array, Array, bool]:
    """Return an image, its damage magnitude in levels, its roughness, and whether it is a scan."""
    if rng.random() < 0.05:  # Stars and fluorescent spots are not defects.
        simulate_pair = simulate_night_sky if rng.random() < 0.7 else simulate_low_light_micrograph
        clean, noisy, _ = simulate_pair(rng, images, size)
        image = noises.quantize_pixels(clean + (noisy - clean) * rng.random()).astype(np.float32)
        zeros = np.zeros((size, size), np.float32)
        return scenes.convert_to_gray(image) if rng.random() < 0.3 else image, zeros, zeros, False
    scanned = rng.random() < _SCAN_FRACTION
    is_enlarged = scanned and rng.random() < 0.25
    source_size = int(size / sample_log_uniform(rng, 1.1, 2.2)) if is_enlarged else size
    image, magnitude, roughness = _simulate_damage(rng, images, dust, source_size, scanned)
    if scanned and rng.random() < 0.4:
        tint = rng.uniform(0.85, 1, image.shape[2])
        paper = np.maximum(image.max((0, 1)), rng.uniform(170, 255) * tint).astype(np.float32)
        color = paper if rng.random() < 0.85 else 0.15 * paper
        change = _draw_creases(rng, source_size) * (color - image)
        magnitude = np.maximum(magnitude, np.sqrt(np.square(change).mean(axis=2)))
        image = noises.simulate_storage(rng, image + change, 0.4, min_quality=70)
    if is_enlarged:
        noise = noises.sample_gaussian_noise(rng, (size, size, 1)) * rng.uniform(0, 3)
        image = noises.quantize_pixels(scenes.resize_image(image, size) + noise)
        magnitude, roughness = (
            scenes.resize_image(values, size)[..., 0].clip(0) for values in (magnitude, roughness)
        )
    return image, magnitude, roughness, scanned


def _simulate_damage(
    rng: Generator, images: Sequence[Array], dust: Sequence[Array], size: int, scanned: bool
) -> tuple[Array, Array, Array]:
    clean = damaged = _sample_clean_image(rng, images, size, scanned)
    for _ in range(rng.choice(4, p=[0.15, 0.2, 0.35, 0.3])):
        damaged = _composite_defects(
            rng, damaged, _sample_defect_opacity(rng, dust, size, scanned), scanned
        )
    grainy = damaged
    if rng.random() < (0.85 if scanned else 0.03):
        grainy = noises.add_film_grain(rng, damaged.clip(0, 255), sample_log_uniform(rng, 1.5, 12))
    if scanned and rng.random() < 0.5:
        simulate_scan = _create_scanner_model(rng, clean.shape[2])
        clean, damaged, grainy = simulate_scan(clean), simulate_scan(damaged), simulate_scan(grainy)
    if rng.random() < (0.35 if scanned else 0.05):
        grainy = noises.apply_jpeg_compression(rng, grainy, int(rng.integers(70, 98)))
    change = damaged - clean
    damage_magnitude = np.sqrt(np.square(change).mean(axis=2))
    return noises.quantize_pixels(grainy), damage_magnitude, _measure_roughness(grainy - change)


def _sample_clean_image(rng: Generator, images: Sequence[Array], size: int, scanned: bool) -> Array:
    if rng.random() < (0.6 if scanned else 0.04):
        clean = scenes.sample_soft_photograph(rng, images, size)
    elif rng.random() < 0.4:
        clean = max(
            (_sample_sharp_photograph(rng, images, size) for _ in range(4)),
            key=_measure_defect_like_fraction,
        )
    else:
        clean = _sample_sharp_photograph(rng, images, size)
    if rng.random() < 0.015:
        clean = scenes.draw_graphic(rng, size)
    if rng.random() < (0.35 if scanned else 0.25):
        clean = scenes.convert_to_gray(clean)
        if rng.random() < 0.15:
            clean = clean * _sample_tint(rng)
    if scanned and rng.random() < 0.25:
        clean = clean * rng.uniform(0.3, 0.7)
    if scanned and rng.random() < 0.5:  # Fading or a color cast.
        fading = rng.uniform(0.4, 0.9)
        clean = clean * fading + rng.random(clean.shape[2], np.float32) * (255 * (1 - fading))
    return clean


def _sample_sharp_photograph(rng: Generator, images: Sequence[Array], size: int) -> Array:
    """Sample a crop, often sharpened or contrast-boosted so fine details resemble defects."""
    if rng.random() < 0.35:
        return scenes.sample_photograph(rng, images, size)
    pixels = scenes.sample_augmented_photograph(rng, images, size)
    if rng.random() < 0.3:
        pixels = scenes.apply_unsharp_mask(pixels, rng.uniform(0.2, 1.2), rng.uniform(0.6, 1.5))
    if rng.random() < 0.4:
        pivot = rng.uniform(30, 160)
        pixels = pivot + (pixels - pivot) * rng.uniform(1, 1.6)
    return pixels.clip(0, 255)


def _sample_tint(rng: Generator) -> Array:
    return np.array([1, rng.uniform(0.7, 1), rng.uniform(0.2, 0.95)], np.float32)


def _measure_defect_like_fraction(pixels: Array) -> float:
    """Return the fraction of defect-like pixels, such as highlights, pupils, wires and text."""
    luminance = scenes.convert_to_gray(pixels).astype(np.uint8)[..., 0]
    contrast = cv2.absdiff(luminance, cv2.medianBlur(luminance, 5))
    # The threshold scales with the mean contrast, so that dense textures do not score highest.
    return float(np.mean(contrast > 30 + 5 * contrast.mean()))


def _composite_defects(rng: Generator, image: Array, opacity: Array, scanned: bool) -> Array:
    intensity = rng.uniform(0, 30, 1) + rng.normal(0, 3, image.shape[2]) * rng.integers(2)
    if scanned:
        opacity = scenes.blur_image(opacity, rng.uniform(0, 1.3)) * min(rng.uniform(0.25, 1.4), 1)
        intensity = intensity * rng.uniform(1, 2.5)
    is_bright = rng.random() < 0.5
    if scanned and is_bright and rng.random() < 0.3:  # A crack in a print casts a shadow.
        shadow = np.roll(scenes.blur_image(opacity, 0.7), rng.integers(-2, 3, 2), (0, 1))
        image = image * (1 - rng.uniform(0.2, 0.8) * shadow)
    elif scanned and not is_bright and rng.random() < 0.25:  # Transparent particles form rings.
        opacity = opacity - rng.uniform(0.3, 0.9) * cv2.erode(opacity, np.ones((3, 3)))[..., None]
    intensity = 255 - intensity if is_bright else intensity
    composite: Array = image + opacity * (intensity.astype(np.float32) - image)
    return composite


def _create_scanner_model(rng: Generator, channel_count: int) -> Callable[[Array], Array]:
    """Return a function that tints and sharpens an image, which adds ringing around defects."""
    tint = 1 - rng.uniform(0, 0.4) * rng.random(channel_count, np.float32)
    if channel_count == 1 and rng.random() < 0.6:
        tint = tint * _sample_tint(rng)
    amount, radius = max(rng.uniform(-0.7, 2.5), 0), rng.uniform(0.6, 1.5)
    return lambda pixels: (tint * scenes.apply_unsharp_mask(pixels, amount, radius)).clip(0, 255)


def _measure_roughness(pixels: Array) -> Array:
    luminance = scenes.convert_to_gray(pixels)
    detail = luminance - scenes.blur_image(luminance, 1.5)
    return np.sqrt(scenes.blur_image(detail * detail, 2))[..., 0]


def _sample_defect_opacity(
    rng: Generator, dust: Sequence[Array], size: int, scanned: bool
) -> Array:
    opacity = np.zeros((size, size), np.float32)
    for _ in range(rng.integers(3, 10) if dust else 0):
        shape = dust[int(rng.integers(len(dust)))][:: rng.choice([-1, 1]), :, 0]
        # Only sparse shapes (hairs and sprays) are drawn at large sizes.
        is_large = np.mean(shape[::2, ::2] > 20) < 0.022 and rng.random() < 0.8
        defect_size = (
            sample_log_uniform(rng, 80, 240) if is_large else rng.uniform(6 if scanned else 10, 56)
        )
        dimensions = (defect_size * rng.uniform(0.85, 1.15, 2)).astype(int).tolist()
        scaled = cv2.resize(shape.astype(np.float32), dimensions, interpolation=cv2.INTER_AREA)
        angle = rng.uniform(0, 360) if rng.random() < 0.25 else 90 * int(rng.integers(4))
        transform = cv2.getRotationMatrix2D((defect_size // 2, defect_size // 2), angle, 1)
        transform = transform + np.outer(rng.integers(size, size=2) - defect_size // 2, [0, 0, 1])
        density = 1 if rng.random() < 0.85 else rng.uniform(1, 3)
        opacity = np.maximum(
            opacity, cv2.warpAffine(scaled, transform, (size, size)) * density / 255
        )
    if not dust or rng.random() < (0.5 if scanned else 0.1):
        opacity = np.maximum(opacity, _draw_defects(rng, size))
    if scanned and rng.random() < 0.25:
        opacity = np.maximum(opacity, _draw_abrasions(rng, size))
    return opacity.clip(0, 1)[..., None]


def _draw_creases(rng: Generator, size: int) -> Array:
    """Return an opacity map of the long, jagged, branching cracks and folds in a print."""
    canvas, bits = np.zeros((size, size), np.uint8), scenes.PATH_FRACTIONAL_BITS

    def integrate_angles(angles: Array) -> Array:
        return np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0)

    def draw_path(path: Array, opacity: float, width: int) -> None:
        points = (path * 2**bits).astype(np.int32)
        cv2.polylines(canvas, [points], False, [opacity], width, cv2.LINE_AA, bits)

    for _ in range(rng.integers(1, 4)):
        angle, width = rng.uniform(0, np.pi), int(sample_log_uniform(rng, 1, 7))
        curvature = np.cumsum(rng.normal(0, sample_log_uniform(rng, 0.003, 0.12), 100))
        path = 4 * integrate_angles(angle + curvature + rng.normal(0, rng.uniform(0, 0.45), 100))
        path += rng.uniform(0, size, 2) - path[50]
        draw_path(path, 255, width)
        for start in path[rng.integers(25, 75, rng.integers(7))]:
            turns = np.cumsum(rng.normal(0, 0.2, rng.integers(3, 20)))
            branch = start + 3 * integrate_angles(angle + rng.normal(0, 0.8) + turns)
            draw_path(branch, rng.uniform(120, 255), max(width // 3, 1))
    modulation = 1 + rng.uniform(0, 0.5) * scenes.sample_smooth_field(rng, size, 8)
    modulation += rng.uniform(0, 0.4) * scenes.sample_smooth_field(rng, size, size // 3)
    opacity = scenes.blur_image(canvas[..., None] / np.float32(255), rng.uniform(0.3, 1.1))
    return np.clip(opacity * modulation * rng.uniform(0.35, 1.2), 0, 1)


def _draw_abrasions(rng: Generator, size: int) -> Array:
    """Return an opacity map of the many small flecks and scuffs on a worn print."""
    canvas = np.zeros((size, size), np.uint8)
    for _ in range(int(sample_log_uniform(rng, 8, 80))):
        path = scenes.sample_random_walk(
            rng, size, int(sample_log_uniform(rng, 2, 12)), angle_std=0.4
        )
        strength = [rng.uniform(80, 255)]
        cv2.polylines(canvas, [path], False, strength, 1, cv2.LINE_AA, scenes.PATH_FRACTIONAL_BITS)
    return canvas / np.float32(255)


def _draw_defects(rng: Generator, size: int) -> Array:
    """Return an opacity map of specks, and of scratches and cracks with irregular edges."""
    canvas = np.zeros((size, size), np.uint8)
    for _ in range(rng.integers(7)):
        path = scenes.sample_random_walk(rng, size, int(rng.integers(2, 6)), angle_std=1.0)
        cv2.polylines(
            canvas,
            [path],
            False,
            [255],
            int(rng.integers(1, 5)),
            cv2.LINE_AA,
            scenes.PATH_FRACTIONAL_BITS,
        )
    for center in rng.integers(size, size=(rng.integers(8), 2)).tolist():
        axes = rng.integers(1, 5, 2).tolist()
        cv2.ellipse(canvas, center, axes, rng.uniform(0, 180), 0, 360, [255], -1, cv2.LINE_AA)
    for _ in range(rng.integers(3)):
        path = scenes.sample_random_walk(
            rng, size, int(rng.integers(10, 70)), sample_log_uniform(rng, 0.01, 0.25)
        )
        path += rng.normal(0, rng.uniform(0, 10), path.shape).astype(np.int32)
        width = int(sample_log_uniform(rng, 1, 5.5))
        cv2.polylines(canvas, [path], False, [255], width, cv2.LINE_AA, scenes.PATH_FRACTIONAL_BITS)
    edge_noise = rng.uniform(0, 0.45) * scenes.sample_smooth_field(rng, size, size // 3)[..., 0]
    opacity: Array = scenes.blur_image(canvas / np.float32(255), rng.uniform(0.3, 0.7)) * (
        1.1 + edge_noise
    )
    return opacity
