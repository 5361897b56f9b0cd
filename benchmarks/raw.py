"""Quality, time and peak memory of RAW development.

python benchmarks/raw.py DIRECTORY [--every 4]    PSNR on clean sRGB images, mosaicked with noise
python benchmarks/raw.py DIRECTORY --baseline     the same for LibRaw followed by `srf.denoise`
python benchmarks/raw.py --speed 24               a synthetic DNG of the given size in megapixels

`--baseline` also runs against release 0.1.0, with that checkout on PYTHONPATH.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import rawpy
import tifffile

import srf_studio as srf

PATTERNS = {
    "Bayer": np.array([[0, 1], [1, 2]]),
    "X-Trans": np.array(
        [[*map(int, row)] for row in ["110112", "112110", "201021", "112110", "110112", "021201"]]
    ),
}
SHOT_GAINS = (2e-5, 1e-3)
READ_ELECTRONS = 2
MIN_X_TRANS_SIZE = 516  # LibRaw cannot demosaic a smaller X-Trans image.
BLACK_LEVEL, WHITE_LEVEL = 2048, 65535
NEUTRAL = np.array([0.5, 1, 0.625])
XYZ_TO_SRGB = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
# A typical camera's response to the sRGB primaries, after white balance.
SRGB_TO_CAMERA = np.array([[0.63, 0.32, 0.05], [0.09, 0.70, 0.21], [0.03, 0.23, 0.74]])


def write_dng(
    path: Path, image: np.ndarray, pattern: np.ndarray, shot_gain: float, mixing: np.ndarray
) -> None:
    """Linearize and mosaic the 8-bit sRGB `image`, and add shot and read noise."""
    encoded = np.arange(256, dtype=np.float32) / 255
    linear = np.where(encoded < 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    to_camera = NEUTRAL[:, None] * mixing
    rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
    colors = pattern[rows % len(pattern), columns % len(pattern)]
    signal = cv2.transform(linear[image], to_camera)[rows, columns, colors]
    generator = np.random.default_rng(0)
    electrons = generator.poisson(signal / shot_gain) + generator.normal(
        0, READ_ELECTRONS, signal.shape
    )
    samples = np.rint(electrons * shot_gain * (WHITE_LEVEL - BLACK_LEVEL) + BLACK_LEVEL)

    def to_rationals(values: np.ndarray) -> list[int]:
        return [term for value in values.flat for term in (round(value * 10**5), 10**5)]

    tags = [
        (33421, "H", 2, pattern.shape),
        (33422, "B", pattern.size, pattern.ravel().tolist()),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50708, "s", 0, "Synthetic"),
        (50714, "I", 1, BLACK_LEVEL),
        (50717, "I", 1, WHITE_LEVEL),
        (50721, "2i", 9, to_rationals(to_camera @ XYZ_TO_SRGB)),
        (50728, "2I", 3, to_rationals(NEUTRAL)),
        (50778, "H", 1, 21),
    ]
    samples = samples.clip(0, WHITE_LEVEL).astype(np.uint16)
    tifffile.imwrite(path, samples, photometric="cfa", metadata=None, extratags=tags)


def develop_with_libraw(path: Path) -> np.ndarray:
    with rawpy.imread(str(path)) as raw:
        linear = (
            raw.postprocess(
                use_camera_wb=True,
                output_bps=16,
                gamma=(1, 1),
                no_auto_bright=True,
                adjust_maximum_thr=0,
            )
            / 65535
        )
    encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(encoded * 65535).astype(np.uint16)


def measure_quality(arguments: argparse.Namespace, path: Path) -> None:
    images = [
        srf.read(file).pixels for file in sorted(arguments.directory.iterdir())[:: arguments.every]
    ]
    mixing = np.eye(3) if arguments.no_crosstalk else SRGB_TO_CAMERA
    for name, shot_gain in product(arguments.patterns, SHOT_GAINS):
        scores = []
        for image in images:
            height, width = image.shape[:2]
            min_size = MIN_X_TRANS_SIZE if arguments.baseline and name == "X-Trans" else 0
            padding = (0, max(min_size - height, 0)), (0, max(min_size - width, 0)), (0, 0)
            write_dng(path, np.pad(image, padding, "reflect"), PATTERNS[name], shot_gain, mixing)
            if arguments.baseline:
                result = srf.denoise(develop_with_libraw(path)[:height, :width])
            else:
                result = srf.develop_raw(path).pixels
            scores.append(10 * np.log10(255**2 / np.square(result / 257 - image).mean()))
        print(f"{name:8} shot gain {shot_gain:g}: {np.mean(scores):.2f} dB on {len(scores)} images")


def create_scene(megapixels: float) -> np.ndarray:
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    sample = srf.read(Path(__file__).parents[1] / "resources/samples/coffee.jpg").pixels
    return np.tile(sample, (height // len(sample) + 1, height // len(sample) * 2 + 2, 1))[
        :height, : height * 3 // 2
    ]


def write_scene(path: Path, megapixels: float) -> None:
    write_dng(path, create_scene(megapixels), PATTERNS["Bayer"], 1e-3, SRGB_TO_CAMERA)


def measure_call(name: str, path: Path) -> str:
    """Return the wall time, CPU time and peak memory of one call, including its imports."""
    pixels = (srf.read(path).pixels >> 8).astype(np.uint8) if name == "non-local means" else None
    functions: dict[str, Callable[[], object]] = {
        "read": lambda: srf.read(path),
        "develop_raw": lambda: srf.develop_raw(path),
        "non-local means": lambda: cv2.fastNlMeansDenoisingColored(pixels, None, 10, 10),
    }
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    functions[name]()
    seconds, cpu_seconds = time.perf_counter() - start_time, time.process_time() - start_cpu_time
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{name:16} {seconds:6.2f} s {cpu_seconds:6.2f} CPU-s {gigabytes:5.2f} GB"


def measure_speed(megapixels: float, path: Path) -> None:
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        pool.submit(write_scene, path, megapixels).result()
        for name in ("read", "develop_raw", "non-local means"):
            print(pool.submit(measure_call, name, path).result())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use every n-th image")
    parser.add_argument("--patterns", nargs="+", choices=PATTERNS, default=list(PATTERNS))
    parser.add_argument(
        "--no-crosstalk", action="store_true", help="use sRGB as the camera's space"
    )
    parser.add_argument("--baseline", action="store_true")
    parser.add_argument("--speed", type=float, default=24, metavar="MEGAPIXELS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.directory:
            measure_quality(arguments, Path(directory) / "image.dng")
        else:
            measure_speed(arguments.speed, Path(directory) / "image.dng")


if __name__ == "__main__":
    main()
