"""Inpainting compared with OpenCV and scikit-image, and the defect detector.

python benchmarks/inpaint.py masks IMAGES MASKS     quality and time, in one run
python benchmarks/inpaint.py dust IMAGES MAPS       detection and inpainting of synthetic defects
python benchmarks/inpaint.py removal IMAGES         structure and texture of wide holes
python benchmarks/inpaint.py scales IMAGES          defects of enlarged prints; false positives
python benchmarks/inpaint.py huge                   time for three holes in 24 megapixels
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from removal_measure import draw_removal_mask, measure_removal
from skimage import data
from skimage.restoration import inpaint_biharmonic

import srf_studio as srf
from srf_studio.analysis.metrics import compute_psnr
from srf_studio.core.arrays import Array
from srf_studio.files.directories import list_image_files
from srf_studio.learn.evaluation import (
    Candidate,
    EvaluationCase,
    format_summary_table,
    generate_masked_cases,
    read_masks,
    score_case,
    summarize_scores,
)
from srf_studio.resources import get_resource_path
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.inpainting import Inpainter


def create_opencv_method(flag: int) -> Callable[[EvaluationCase], Array]:
    return lambda case: cv2.inpaint(convert_to_uint8(case), case.mask.view(np.uint8), 3, flag)


def inpaint_frequency_selective(case: EvaluationCase) -> Array:
    result = np.zeros_like(convert_to_uint8(case))
    cv2.xphoto.inpaint(
        convert_to_uint8(case), (~case.mask).view(np.uint8), result, cv2.xphoto.INPAINT_FSR_FAST
    )
    return result


def convert_to_uint8(case: EvaluationCase) -> Array:
    return case.degraded.squeeze().astype(np.uint8)


METHODS = {
    "FSR_FAST": inpaint_frequency_selective,
    "Telea": create_opencv_method(cv2.INPAINT_TELEA),
    "Navier-Stokes": create_opencv_method(cv2.INPAINT_NS),
    "biharmonic": lambda case: (
        255 * inpaint_biharmonic(case.degraded / 255, case.mask, channel_axis=2)
    ),
    **{name: Candidate(name) for name in ("srf", "adaptive", "auto")},
}


def benchmark_masks(arguments: argparse.Namespace) -> None:
    paths = list_image_files(arguments.pictures)[:: arguments.every]
    cases = list(generate_masked_cases(paths, read_masks([arguments.others])))
    for name in arguments.methods:
        METHODS[name](cases[0])
    scores = [score_case(name, METHODS[name], case) for case in cases for name in arguments.methods]
    print(format_summary_table(summarize_scores(scores)))


def benchmark_defects(arguments: argparse.Namespace) -> None:
    """Measure defect removal. With --every 25, the images and maps are the validation set."""
    rng = np.random.default_rng(0)
    maps = list_image_files(arguments.others)[:: arguments.every]
    rows = []
    for path in list_image_files(arguments.pictures, recursive=True)[:: arguments.every]:
        if path.parent != arguments.others:
            clean = srf.read(path).get_frame()
            damaged = add_defects(clean, maps, rng)
            repaired = srf.inpaint(damaged, srf.detect_defects(damaged))
            rows.append(
                (
                    compute_psnr(damaged, clean),
                    compute_psnr(repaired, clean),
                    srf.detect_defects(clean).mean(),
                )
            )
    before, after, detected_fraction = np.mean(rows, axis=0)
    print(f"{len(rows)} pictures, from {before:.2f} to {after:.2f} dB: {after - before:+.2f}")
    print(
        f"Marked in the clean pictures: {detected_fraction:.3%}, "
        f"at most {np.max(rows, axis=0)[2]:.3%}"
    )


def add_defects(clean: Array, maps: list[Path], rng: np.random.Generator) -> Array:
    """Add 40 near-black or near-white defects per 768×512 pixels.

    Specks are 12–48 pixels wide, and hairs 100–200.
    """
    damaged = clean.astype(np.float32)
    for _ in range(round(40 * clean[..., 0].size / (768 * 512))):
        path = maps[rng.integers(len(maps))]
        defect_size = int(
            rng.integers(100, 201) if path.name.startswith("hair") else rng.integers(12, 49)
        )
        opacity = cv2.resize(
            srf.read(path).pixels / 255, (defect_size, defect_size), interpolation=cv2.INTER_AREA
        )
        top, left = (rng.integers(length - defect_size) for length in clean.shape[:2])
        part = damaged[top : top + defect_size, left : left + defect_size]
        part += opacity[..., None] * (abs(rng.choice([0, 255]) - rng.uniform(0, 25)) - part)
    return np.rint(damaged).astype(np.uint8)


def benchmark_removal(arguments: argparse.Namespace) -> None:
    def inpaint_shift_map(image: Array, mask: Array) -> Array:
        result = np.zeros_like(image)
        cv2.xphoto.inpaint(image, (~mask).view(np.uint8), result, cv2.xphoto.INPAINT_SHIFTMAP)
        return result

    images = [
        srf.read(path).pixels for path in list_image_files(arguments.pictures)[:: arguments.every]
    ]
    for name, inpaint in (("auto", srf.inpaint), ("OpenCV shift-map", inpaint_shift_map)):
        scores, start = [], time.process_time()
        for seed, image in enumerate(images):
            mask = draw_removal_mask(image.shape, seed)
            scores.append(measure_removal(inpaint(image * ~mask[..., None], mask), image, mask))
        structure, texture = np.transpose(scores)
        print(
            f"{name}: structure {structure.mean():.2f} dB, texture {np.median(texture):.2f}, "
            f"{(time.process_time() - start) / len(images):.2f} CPU seconds per hole"
        )


def benchmark_defect_scales(arguments: argparse.Namespace) -> None:
    """Measure the files named old_print*, and scikit-image's clean sample photos."""
    for path in sorted(arguments.pictures.glob("old_print*")):
        image = srf.read(path).pixels
        expected = srf.detect_defects(image).repeat(5, axis=0).repeat(5, axis=1)
        enlarged = cv2.resize(image, None, fx=5, fy=5, interpolation=cv2.INTER_CUBIC)
        actual = srf.detect_defects(enlarged)
        print(f"{path.name} ×5: IoU {(actual & expected).sum() / (actual | expected).sum():.2f}")
    for name in ("astronaut", "camera", "chelsea", "coffee", "coins"):
        print(f"{name}: {srf.detect_defects(getattr(data, name)()).mean():.3%} marked")
    image, durations = np.tile(data.coffee(), (3, 3, 1)), []
    for function in (srf.detect_defects, srf.denoise):
        function(data.coffee())
        start = time.process_time()
        function(image)
        durations.append(time.process_time() - start)
    print(
        f"Detection takes {durations[0] / image[..., 0].size * 1e6:.2f} CPU seconds per megapixel, "
        f"{durations[0] / durations[1]:.2f} times as long as denoising"
    )


def benchmark_large_image(arguments: argparse.Namespace) -> None:
    tile = cv2.resize(srf.read(get_resource_path("samples", "coffee.jpg")).pixels, (1800, 1200))
    picture = srf.Picture.from_image(
        tile.take(range(4000), 0, mode="wrap").take(range(6000), 1, mode="wrap")
    )
    scratch, small_hole, large_hole = np.zeros((3, *picture.size), np.uint8)
    cv2.line(scratch, (4000, 3000), (4300, 3120), 1, 8)
    small_hole[2900:3100, 4000:4200] = large_hole[1500:2700, 2500:3100] = 1
    for name, mask in (
        ("scratch of 320×8", scratch),
        ("hole of 200×200", small_hole),
        ("hole of 600×1200", large_hole),
    ):
        durations = []
        for _ in range(3):
            start = time.perf_counter()
            updates = Inpainter(picture, mask.view(bool), InpaintSettings()).iterate_updates()
            times = [time.perf_counter() - start for update in updates if update.region.size]
            durations.append((times[0], times[-1]))
        first, total = np.mean(durations[1:], axis=0)
        print(f"{name}: first estimate in {first:.2f} s, result in {total:.2f} s")


if __name__ == "__main__":
    benchmarks = {
        "masks": benchmark_masks,
        "dust": benchmark_defects,
        "removal": benchmark_removal,
        "scales": benchmark_defect_scales,
        "huge": benchmark_large_image,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=benchmarks)
    parser.add_argument("pictures", nargs="?", type=Path)
    parser.add_argument("others", nargs="?", type=Path, metavar="MASKS | MAPS")
    parser.add_argument("--every", type=int, default=1, help="use every Nth image")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parsed_arguments = parser.parse_args()
    benchmarks[parsed_arguments.job](parsed_arguments)
