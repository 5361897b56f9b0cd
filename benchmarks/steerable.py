"""Steerable Random Field speed against non-local means: python benchmarks/steerable.py"""

import timeit

import cv2
import numpy as np
from skimage import data

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.settings import DenoiseSettings


def measure_min_seconds(task_function):
    return min(timeit.repeat(task_function, number=1, repeat=4))


def add_noise(clean, grain=0):
    noise = np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), grain) if grain else noise
    return np.clip(clean + 20 * noise, 0, 255).astype(np.uint8)


def benchmark_speed():
    gray = add_noise(np.tile(data.camera(), (3, 3)))
    baseline_seconds = measure_min_seconds(lambda: cv2.fastNlMeansDenoising(gray, h=20))
    print(f"{gray.size / 1e6:.1f} megapixels, grey. Non-local means: {baseline_seconds:.3f} s")
    for label, sigma in (("σ given", 20), ("noise measured", None)):
        srf_seconds = measure_min_seconds(
            lambda sigma=sigma: srf.denoise(gray, method="srf", sigma=sigma)
        )
        print(
            f"srf, {label}: {srf_seconds:.3f} s, {baseline_seconds / srf_seconds:.1f} times as fast"
        )

    photo = srf.Picture.from_image(add_noise(np.tile(data.astronaut(), (2, 2, 1)), grain=1))
    settings = DenoiseSettings(method="srf", noise=srf.estimate_noise(photo))
    preview_region = Rect(256, 256, 768, 768)
    preview = measure_min_seconds(
        lambda: run_to_completion(
            Denoiser(photo, settings).iterate_region(preview_region, yield_iterations=False)
        )
    )
    print(f"A 512×512 colour preview with coarse noise: {1000 * preview:.0f} ms")


if __name__ == "__main__":
    benchmark_speed()
