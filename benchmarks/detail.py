"""Quality and time of enlarging, sharpening and deconvolution, beside the peers in one run.

python benchmarks/detail.py upscale DIRECTORY
python benchmarks/detail.py sharpen DIRECTORY
python benchmarks/detail.py deconvolve DIRECTORY --kernels Levin09.mat
python benchmarks/detail.py speed DIRECTORY [--megapixels 6]

Each peer gets the setting with its best mean PSNR on the measured images. PSNR includes the border.
"""

import argparse
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.core.arrays import Array
from srf_studio.files.directories import list_image_files

DECONVOLUTION_SIGMA = 2.55
RICHARDSON_LUCY_COUNTS = (5, 10, 15, 20, 30)


def compute_mean_psnr(estimates: Iterable[Array], references: Sequence[Array]) -> float:
    pairs = zip(estimates, references, strict=True)
    return float(np.mean([compute_psnr(np.clip(new, 0, 255), old) for new, old in pairs]))


def print_comparison(case: str, score: float, peer_scores: dict[str, float]) -> None:
    peer = max(peer_scores, key=peer_scores.__getitem__)
    gain = score - peer_scores[peer]
    print(f"{case}: {score:.2f} dB; {peer}: {peer_scores[peer]:.2f} dB; {gain:+.2f}", flush=True)


def resize_image(image: Array, scale: float, resampling: Image.Resampling) -> Array:
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    return np.asarray(Image.fromarray(image).resize(size, resampling))


def measure_upscaling(images: Sequence[Array]) -> None:
    images = [image[: image.shape[0] // 4 * 4, : image.shape[1] // 4 * 4] for image in images]
    for scale in (2, 4):
        reduced = [resize_image(image, 1 / scale, Image.Resampling.BICUBIC) for image in images]
        lanczos = (resize_image(image, scale, Image.Resampling.LANCZOS) for image in reduced)
        score = compute_mean_psnr((srf.upscale_image(image, scale) for image in reduced), images)
        print_comparison(
            f"Enlarging {scale}×", score, {"Lanczos": compute_mean_psnr(lanczos, images)}
        )


def measure_sharpening(images: Sequence[Array]) -> None:
    rng = np.random.default_rng(0)
    for radius in (1, 2):
        blurred = [cv2.GaussianBlur(np.float32(image), (0, 0), radius) for image in images]
        noisy = [np.float32(image + rng.normal(0, 2, image.shape)) for image in blurred]
        peer_scores = {}
        for mask_radius in (radius * factor for factor in (0.75, 1, 1.5, 2)):
            details = [image - cv2.GaussianBlur(image, (0, 0), mask_radius) for image in noisy]
            for amount in (0.4, 0.7, 1, 1.4, 2, 2.8):
                masked = (old + amount * detail for old, detail in zip(noisy, details, strict=True))
                name = f"unsharp mask of radius {mask_radius:g}, amount {amount:g}"
                peer_scores[name] = compute_mean_psnr(masked, images)
        for label, explicit in (("given", radius), ("estimated", None)):
            results = (srf.sharpen_image(image, radius=explicit) for image in noisy)
            score = compute_mean_psnr(results, images)
            print_comparison(f"Sharpening σ {radius}, radius {label}", score, peer_scores)
    count = sum(np.array_equal(srf.sharpen_image(image), image) for image in images)
    print(f"Sharp images left unchanged: {count} of {len(images)}")


def measure_deconvolution(images: Sequence[Array], kernel_path: Path) -> None:
    """Blur each image with the next kernel, and crop it so that no boundary condition holds."""
    import h5py
    from skimage.restoration import richardson_lucy, wiener

    with h5py.File(kernel_path) as file:
        kernels = [np.float32(file[reference]).T for reference in file["kernels"][:].ravel()]
    rng, cases, references = np.random.default_rng(0), [], []
    inner = np.s_[16:-16, 16:-16]
    for image, kernel in zip(images, cycle(kernels)):
        blurred = cv2.filter2D(np.float32(image), -1, kernel[::-1, ::-1].copy())[inner]
        cases.append(
            (np.float32(blurred + rng.normal(0, DECONVOLUTION_SIGMA, blurred.shape)), kernel)
        )
        references.append(image[inner])

    def score_peer(deconvolve: Callable[..., Array], setting: float) -> float:
        def restore_image(image: Array, kernel: Array) -> Array:
            # Without padding, both peers ring at the border and lose several decibels.
            padded = np.pad(image.clip(0) / 255, [(48, 48), (48, 48), (0, 0)], "edge")
            planes = [deconvolve(plane, kernel, setting) for plane in np.moveaxis(padded, 2, 0)]
            return 255 * np.dstack(planes)[48:-48, 48:-48]

        return compute_mean_psnr((restore_image(*case) for case in cases), references)

    peer_scores = {
        f"Wiener, balance {balance}": score_peer(wiener, balance)
        for balance in (0.002, 0.004, 0.008, 0.016, 0.032)
    } | {
        f"Richardson-Lucy, {count} iterations": score_peer(richardson_lucy, count)
        for count in RICHARDSON_LUCY_COUNTS
    }
    print(*(f"  {name}: {score:.2f} dB" for name, score in peer_scores.items()), sep="\n")
    for label, sigma in (("given", DECONVOLUTION_SIGMA), ("measured", None)):
        results = (srf.deconvolve_image(*case, sigma=sigma) for case in cases)
        score = compute_mean_psnr(results, references)
        print_comparison(f"Deconvolution, noise {label}", score, peer_scores)


def measure_speed(images: Sequence[Array], megapixels: float) -> None:
    """Time each function on a mosaic of the images, after a warm-up run."""
    count = round((megapixels * 1e6) ** 0.5 / 320)
    squares = [image[:320, :320] for image in islice(cycle(images), count * count)]
    mosaic = np.vstack([np.hstack(squares[row::count]) for row in range(count)])
    mosaic = cv2.GaussianBlur(mosaic, (0, 0), 1.5)
    functions = {
        "OpenCV color non-local means": cv2.fastNlMeansDenoisingColored,
        "Sharpening": srf.sharpen_image,
        "Enlarging 2×": lambda image: srf.upscale_image(image[::2, ::2], 2),
        "Enlarging 4×": lambda image: srf.upscale_image(image[::4, ::4], 4),
    }
    durations = []
    for name, function in functions.items():
        function(mosaic[:64, :64])
        start = np.array([time.perf_counter(), time.process_time()])
        function(mosaic)
        durations.append([time.perf_counter(), time.process_time()] - start)
        (seconds, cpu_seconds), (ratio, cpu_ratio) = durations[-1], durations[-1] / durations[0]
        print(f"{name}: {seconds:.2f} s ({ratio:.2f}×); CPU {cpu_seconds:.2f} s ({cpu_ratio:.2f}×)")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("task", choices=["upscale", "sharpen", "deconvolve", "speed"])
    parser.add_argument("directory", type=Path, help="clean 8-bit RGB images, such as CBSD68")
    parser.add_argument("--kernels", type=Path, help="the kernels of Levin et al. 2009")
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th image")
    parser.add_argument("--megapixels", type=float, default=6)
    options = parser.parse_args()
    if options.task == "deconvolve" and options.kernels is None:
        parser.error("deconvolve needs --kernels")
    images = [
        srf.read(path).pixels for path in list_image_files(options.directory)[:: options.step]
    ]
    match options.task:
        case "upscale":
            measure_upscaling(images)
        case "sharpen":
            measure_sharpening(images)
        case "deconvolve":
            measure_deconvolution(images, options.kernels)
        case "speed":
            measure_speed(images, options.megapixels)


if __name__ == "__main__":
    main()
