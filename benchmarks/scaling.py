"""CPU time per megapixel and peak memory of every operation and file task, at two image sizes.

python benchmarks/scaling.py PHOTO [--megapixels 5 50] [--rows WORD...] [--skip WORD...]

PHOTO is an 8-bit color image, which is cropped or mirror-padded to each size. Each measurement runs
in a new process, after a warm-up on a small image. Memory is the peak resident size above that with
the input loaded, so it includes the result. It is read from /proc, which needs Linux. The slowest
rows run at a fraction of both sizes, unless --full-size is given.
"""

import argparse
import ctypes
import gc
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cases import BenchmarkCase
from operation_cases import OPERATION_CASES, OperationCase

import srf_studio as srf
from srf_studio.document.document import Document
from srf_studio.document.project import open_project, save_project
from srf_studio.operations import list_operations
from srf_studio.pipeline.export import ExportOptions, convert_for_export
from srf_studio.pipeline.node import create_node
from srf_studio.restore.progress import run_to_completion

Task = Callable[[], object]
Steps = list[tuple[str, dict[str, object]]]
_WARM_UP_SHAPE = (128, 192)
_SIZE_FACTORS = {"upscale": 0.25, "deconvolve": 0.2}


class Row(NamedTuple):
    name: str
    create_task: Callable[[BenchmarkCase], Task]
    """Loads the inputs, and returns the call to measure."""
    size_factor: float = 1
    """A factor on both sizes, for a slow method."""


class Measurement(NamedTuple):
    megapixels: float
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def create_pipeline_row(
    name: str, get_steps: Callable[[BenchmarkCase], Steps], size_factor: float = 1
) -> Row:
    return Row(
        name, lambda case: partial(srf.apply_pipeline, case.picture, get_steps(case)), size_factor
    )


def create_operation_row(operation: OperationCase) -> Row:
    if operation.name == "develop":
        return Row("develop", lambda case: partial(srf.develop_raw, case.raw_path))
    return create_pipeline_row(
        operation.name,
        lambda case: [(operation.name, operation.get_values(case))],
        _SIZE_FACTORS.get(operation.name, 1),
    )


def create_write_task(suffix: str, dtype: str, case: BenchmarkCase) -> Task:
    factor = np.iinfo(dtype).max // 255
    picture = case.picture.with_pixels(case.picture.pixels.astype(dtype) * factor)
    path = case.directory / f"{dtype}.{suffix}"
    return partial(srf.write, path, picture.with_metadata(jpeg_source=None), warn=False)


def create_read_task(suffix: str, dtype: str, case: BenchmarkCase) -> Task:
    if not (path := case.directory / f"{dtype}.{suffix}").exists():
        create_write_task(suffix, dtype, case)()
    return partial(srf.read, path)


def create_save_project_task(case: BenchmarkCase) -> Task:
    document = Document(case.picture)
    document.append_node(create_node("levels", {"gamma": 1.2}))
    run_to_completion(document.render_picture())
    return partial(save_project, document, case.directory / "levels.srfproject")


def create_open_project_task(case: BenchmarkCase) -> Task:
    if not (path := case.directory / "levels.srfproject").exists():
        create_save_project_task(case)()
    return lambda: run_to_completion(open_project(path).render_picture())


def iter_rows() -> Iterator[Row]:
    yield create_pipeline_row("denoise", lambda _: [("denoise", {})])
    for name, values, size_factor in (
        ("best", {"quality": "best"}, 0.25),
        ("srf", {"method": "srf"}, 0.25),
        ("sa-mrf", {"method": "sa-mrf"}, 0.04),
    ):
        yield create_pipeline_row(
            f"denoise, {name}", lambda _, values=values: [("denoise", values)], size_factor
        )
    for name, values in (("inpaint", {}), ("clone", {"row_offset": 20})):
        yield create_pipeline_row(
            name, lambda case, name=name, values=values: [(name, values | {"mask": case.mask})]
        )
    yield from map(create_operation_row, OPERATION_CASES)
    yield create_pipeline_row("rotate by 90°", lambda _: [("rotate", {"angle": 90})])
    yield create_pipeline_row("levels, auto", lambda _: [("levels", {"auto": True})])
    yield create_pipeline_row(
        "levels in a mask", lambda case: [("levels", {"gamma": 1.2, "mask": case.mask})]
    )
    yield create_pipeline_row(
        "levels, then rotate", lambda _: [("levels", {"gamma": 1.2}), ("rotate", {"angle": 3})]
    )
    yield Row("orientation", lambda case: partial(srf.orientation, case.picture))
    for suffix, dtype in (("jpg", "uint8"), ("png", "uint8"), ("tif", "uint16")):
        yield Row(f"write {suffix}, {dtype}", partial(create_write_task, suffix, dtype))
        yield Row(f"read {suffix}, {dtype}", partial(create_read_task, suffix, dtype))
    for name, options in (
        ("at 2048 pixels", ExportOptions(max_size=2048)),
        ("in Adobe RGB", ExportOptions(color_space="adobe-rgb")),
        ("in 16 bits", ExportOptions(bit_depth=16)),
    ):
        yield Row(
            f"export {name}",
            lambda case, options=options: partial(convert_for_export, case.picture, options),
        )
    yield Row("save project", create_save_project_task)
    yield Row("open project", create_open_project_task)


def read_status_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def measure_row(name: str, source: Path, directory: Path, megapixels: float) -> Measurement:
    row = next(row for row in iter_rows() if row.name == name)
    row.create_task(BenchmarkCase(source, _WARM_UP_SHAPE, directory))()
    height = round((megapixels * 1e6 / 1.5) ** 0.5)
    case = BenchmarkCase(source, (height, round(1.5 * height)), directory)
    task = row.create_task(case)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise the task reuses free pages that count as resident.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident size.
    initial_megabytes = read_status_megabytes("VmRSS")
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    task()
    return Measurement(
        np.prod(case.shape) / 1e6,
        time.perf_counter() - wall_start,
        time.process_time() - cpu_start,
        read_status_megabytes("VmHWM") - initial_megabytes,
    )


def format_row(name: str, small: Measurement, large: Measurement) -> str:
    rates = [result.cpu_seconds / result.megapixels for result in (small, large)]
    memory_slope = (large.peak_megabytes - small.peak_megabytes) / (
        large.megapixels - small.megapixels
    )
    return (
        f"| {name} | {small.megapixels:.3g}, {large.megapixels:.3g}"
        f" | {small.wall_seconds:.2f}, {large.wall_seconds:.2f}"
        f" | {1000 * rates[0]:.1f}, {1000 * rates[1]:.1f} | {rates[1] / rates[0]:.2f}"
        f" | {small.peak_megabytes:.0f}, {large.peak_megabytes:.0f} | {memory_slope:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photo", type=Path)
    parser.add_argument("--megapixels", nargs=2, type=float, default=[5, 50])
    parser.add_argument("--rows", nargs="+", default=[""], help="words in the rows' names")
    parser.add_argument("--skip", nargs="+", default=[], help="words in the rows to leave out")
    parser.add_argument("--full-size", action="store_true", help="also for the slow methods")
    arguments = parser.parse_args()
    rows = {row.name: row for row in iter_rows()}
    if missing_names := list_operations().keys() - rows.keys():
        raise SystemExit(f"These operations have no row: {', '.join(missing_names)}.")
    print("| | MP | Seconds | CPU ms/MP | Large ÷ small | Peak MB | Bytes per added pixel |")
    print("|---" * 7 + "|")
    with (
        tempfile.TemporaryDirectory() as directory,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        for name, row in rows.items():
            is_skipped = any(word in name for word in arguments.skip)
            if any(word in name for word in arguments.rows) and not is_skipped:
                factor = 1 if arguments.full_size else row.size_factor
                measurements = (
                    pool.apply(measure_row, (name, arguments.photo, Path(directory), megapixels))
                    for megapixels in np.multiply(arguments.megapixels, factor)
                )
                print(format_row(name, *measurements), flush=True)


if __name__ == "__main__":
    main()
