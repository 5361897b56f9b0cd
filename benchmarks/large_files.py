"""Memory and time on large images, and the overhead of a batch over in-memory denoising.

python benchmarks/large_files.py huge 10 100          16-bit RGB TIFFs of these sizes in megapixels
python benchmarks/large_files.py huge 500 --grey      one 8-bit gray image at the size limit
python benchmarks/large_files.py batch [24]           24-megapixel JPEGs
python benchmarks/large_files.py history [50]         undo and projects on 50 megapixels
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import srf_studio as srf
from srf_studio.cli import main as command
from srf_studio.core.arrays import Array, Rect
from srf_studio.document.autosave import Autosave
from srf_studio.document.document import Document
from srf_studio.document.project import open_project, save_project
from srf_studio.files.display import convert_for_display
from srf_studio.files.levels import Levels
from srf_studio.pipeline.node import create_fixed_node, create_node
from srf_studio.resources import get_resource_path
from srf_studio.restore.progress import run_to_completion

MEGABYTE = 10**6


def create_test_image(megapixels: float, dtype: str = "u1", gray: bool = False) -> Array:
    """Return a bundled sample with added noise, tiled to a 3:2 image of `megapixels`."""
    tile = srf.read(get_resource_path("samples", "camera.png" if gray else "coffee.jpg")).pixels
    noisy = (tile + np.random.default_rng(0).normal(0, 6, tile.shape)).clip(0, 255)
    tile = (noisy * (np.iinfo(dtype).max / 255)).astype(dtype)
    height = int((megapixels * 1e6 / 1.5) ** 0.5)
    rows, columns = np.arange(height), np.arange(int(megapixels * 1e6 / height))
    return tile.take(columns, axis=1, mode="wrap").take(rows, axis=0, mode="wrap")


def measure_seconds(task_function: Callable[[], object]) -> float:
    start = time.perf_counter()
    task_function()
    return time.perf_counter() - start


def benchmark_large_images(directory: Path, arguments: argparse.Namespace) -> None:
    """Run the command in a subprocess, so that startup, reading and writing are included."""
    print("megapixels  raw MB  peak MB  3×raw+600  seconds  s/MP  CPU s/MP")
    source = directory / "huge.tif"
    for megapixels in arguments.megapixels or [10, 100]:
        srf.write(
            source, create_test_image(megapixels, "u1" if arguments.grey else "u2", arguments.grey)
        )
        raw = source.stat().st_size / MEGABYTE
        # Use a small intermediate process, because a child inherits its parent's peak RSS.
        parent = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        child = [sys.executable, "-m", "srf_studio", "denoise", str(source), "--overwrite"]
        start, before = time.perf_counter(), os.times()
        kilobytes = int(subprocess.check_output([sys.executable, "-c", parent, *child]))
        wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
        peak = kilobytes * 1024 / MEGABYTE
        print(
            f"{megapixels:10g}  {raw:6.0f}  {peak:7.0f}  {3 * raw + 600:9.0f}"
            f"  {wall:7.1f}  {wall / megapixels:4.3f}  {cpu / megapixels:8.3f}"
        )


def benchmark_batch(directory: Path, arguments: argparse.Namespace) -> None:
    pixels = create_test_image((arguments.megapixels or [24])[0])
    paths = [directory / f"{index}.jpg" for index in range(arguments.count)]
    for index, path in enumerate(paths):
        srf.write(path, np.roll(pixels, 100 * index, axis=0), quality=92, subsampling=True)
    arrays = [srf.read(path).pixels for path in paths]
    srf.denoise(pixels[:1000, :1000])
    in_memory = sum(measure_seconds(lambda array=array: srf.denoise(array)) for array in arrays)
    on_disk = measure_seconds(lambda: command(["denoise", str(directory)]))
    print(f"in memory {in_memory:.1f} s, batch {on_disk:.1f} s: {on_disk / in_memory:.2f}×")


def benchmark_history(directory: Path, arguments: argparse.Namespace) -> None:
    picture = srf.Picture.from_image(create_test_image((arguments.megapixels or [50])[0]))
    document, autosave = Document(picture), Autosave(directory / "autosave")
    region, project = Rect(1000, 1000, 1200, 1400), directory / "a.srfproject"
    whole = picture.with_pixels(picture.pixels ^ 1)
    small_node = create_fixed_node("", picture, whole, [((), region)])
    whole_node = create_node("levels", {"black": 1})

    def render_after(_: object) -> None:
        run_to_completion(document.render_picture())

    viewport = picture.pixels[:1080, :1920].astype(np.uint16) * 257
    picture_16_bit = picture.with_pixels(viewport)
    operations: dict[str, Callable[[], object]] = {
        "step on 400×200": lambda: render_after(document.append_node(small_node)),
        "its undo": lambda: render_after(document.seek_history(0)),
        "levels on everything": lambda: render_after(document.append_node(whole_node)),
        "first autosave": lambda: autosave.save_document(document),
        "brush stroke": lambda: document.edit_mask("", region, True),
        "next autosave": lambda: autosave.save_document(document),
        "save project": lambda: save_project(document, project),
        "open project": lambda: open_project(project),
        "undo everything": lambda: render_after(document.seek_history(0)),
        "display 1920×1080, 16 bits": lambda: convert_for_display(
            viewport, picture_16_bit, Levels(0, 65535)
        ),
    }
    for name, task_function in operations.items():
        print(f"{name:28}{1000 * measure_seconds(task_function):8.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["huge", "batch", "history"])
    parser.add_argument("megapixels", nargs="*", type=float)
    parser.add_argument("--grey", action="store_true")
    parser.add_argument("--count", type=int, default=4, help="the number of images in the batch")
    parsed_arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        {"huge": benchmark_large_images, "batch": benchmark_batch, "history": benchmark_history}[
            parsed_arguments.benchmark
        ](Path(temporary_directory), parsed_arguments)
