"""Measure the pipeline's overhead, and the latency of editing the history.

python benchmarks/pipeline.py [--megapixels 24]
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from large_files import create_test_image

import srf_studio as srf
from srf_studio.core.arrays import Rect
from srf_studio.core.masks import MaskLayer
from srf_studio.document.document import Document
from srf_studio.pipeline.node import create_node
from srf_studio.pipeline.warm_up import warm_up_methods
from srf_studio.restore.denoising import Denoiser
from srf_studio.restore.progress import run_to_completion
from srf_studio.restore.settings import DenoiseSettings

PREVIEW_REGION = Rect(500, 500, 1012, 1012)


def print_duration(label: str, task_function: Callable[[], object]) -> None:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    task_function()
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"{label:44}{wall_seconds:8.3f} s{cpu_seconds:8.3f} CPU s", flush=True)


def benchmark_overhead(picture: srf.Picture) -> None:
    """Compare `srf.denoise` with the tile executor alone, which is all that it must run."""
    cases: dict[str, Callable[[], object]] = {
        "Denoiser alone": lambda: Denoiser(picture, DenoiseSettings()).compute_result(),
        "srf.denoise": lambda: srf.denoise(picture),
    }
    for label, task_function in cases.items():
        tracemalloc.start()
        print_duration(label, task_function)
        print(f"  peak NumPy memory{tracemalloc.get_traced_memory()[1] / 1e6:33.0f} MB")
        tracemalloc.stop()


def benchmark_history(picture: srf.Picture) -> None:
    document = Document(picture)

    def append_heal(top: int) -> None:
        region = Rect(top, 700, top + 16, 716)
        mask = MaskLayer.from_region(np.ones(region.shape, bool), region, picture.size)
        render_after(document.append_node(create_node("inpaint", {"mask": mask})))

    def render_after(_: object) -> None:
        run_to_completion(document.render_picture())

    def render_preview(strength: float) -> None:
        node = create_node("denoise", {"strength": strength})
        run_to_completion(document.render_preview(1, node, PREVIEW_REGION))

    print_duration("heal", lambda: append_heal(600))
    print_duration("denoise", lambda: render_after(document.append_node(create_node("denoise"))))
    print_duration("heal after it", lambda: append_heal(700))
    print_duration("first 512×512 preview of the denoise step", lambda: render_preview(0.5))
    print_duration("next preview, with another strength", lambda: render_preview(0.6))
    print_duration("undo the heal", lambda: render_after(document.seek_history(2)))
    print_duration("undo the denoising", lambda: render_after(document.seek_history(1)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megapixels", type=float, default=24)
    parser.add_argument("--overhead-megapixels", type=float, default=6)
    arguments = parser.parse_args()
    list(warm_up_methods())
    benchmark_overhead(srf.Picture.from_image(create_test_image(arguments.overhead_megapixels)))
    benchmark_history(srf.Picture.from_image(create_test_image(arguments.megapixels)))
