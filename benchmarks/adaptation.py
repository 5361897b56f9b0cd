"""The gain of `adapt_model` on unseen frames, for noise that the simulators lack and as a control.

    python benchmarks/adaptation.py CLEAN_DIRECTORY [--case streaks] [--seconds 120] [--steps N]

It adapts on noisy copies of eight images, and measures the mean PSNR on eight others.
"""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.learn.images import list_image_paths

IMAGE_COUNT, CROP_SIZE, STREAK_LENGTH, SIGMA = 8, 320, 11, 15
CASES = ("streaks", "color-streaks", "static-streaks", "white")


def add_noise(clean, case, rng):
    noise = rng.standard_normal(clean.shape)
    if case != "white":
        streaks = cv2.filter2D(rng.standard_normal(clean.shape), -1, np.eye(STREAK_LENGTH))
        noise = streaks / STREAK_LENGTH**0.5 + 0.3 * noise
    return np.rint(clean + SIGMA * noise).clip(0, 255).astype(np.uint8)


def measure_case(case, images, arguments):
    rng = np.random.default_rng(0)
    if case != "color-streaks":
        images = [cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in images]
    seen, unseen = images[:IMAGE_COUNT], images[IMAGE_COUNT:]
    if case == "static-streaks":
        seen = seen[:1] * IMAGE_COUNT
    start_seconds = time.process_time()
    noisy_images = [add_noise(image, case, rng) for image in seen]
    model = srf.adapt_model(noisy_images, arguments.seconds, max_steps=arguments.steps)
    cpu_seconds = time.process_time() - start_seconds
    scores = []
    for clean in unseen:
        noisy = add_noise(clean, case, rng)
        results = noisy, srf.denoise(noisy), srf.denoise(noisy, model=model)
        scores.append([compute_psnr(result, clean) for result in results])
    noisy_psnr, bundled_psnr, adapted_psnr = np.mean(scores, axis=0)
    print(
        f"{case}: noisy {noisy_psnr:.2f}, bundled {bundled_psnr:.2f}, adapted {adapted_psnr:.2f} dB"
        f" (least gain {np.diff(scores)[:, 1].min():+.2f}) in {cpu_seconds:.0f} CPU seconds."
        f" {model.card.get('Adaptation', 'The bundled model was kept.')}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="at least 16 clean RGB images")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    paths = list_image_paths(arguments.directory)
    paths = paths[:: len(paths) // (2 * IMAGE_COUNT)][: 2 * IMAGE_COUNT]
    images = [srf.read(path).pixels[:CROP_SIZE, :CROP_SIZE] for path in paths]
    for case in arguments.case or CASES:
        measure_case(case, images, arguments)


if __name__ == "__main__":
    main()
