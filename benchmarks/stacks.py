"""Measure cross-plane denoising of time series and z-stacks.

    python benchmarks/stacks.py quality [--frames DIR] [--stacks DIR] [--baseline CHECKOUT]
    python benchmarks/stacks.py memory GIGABYTES...

`quality` scales ground truth to 1 to 20 photons, and adds Poisson noise and 1.5 electrons of read
noise. The truth is synthetic, or DIR's `*_clean.png` frames and blurred TIFF z-stacks. The baseline
is `cross_plane=False`, or the default of another checkout.
`memory` runs `srf-studio denoise` on an OME-TIFF of each size, and prints its peak resident memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from scipy import ndimage

import srf_studio as srf

MIN_PHOTONS, MAX_PHOTONS, READ_NOISE = 1, 20, 1.5
DRIFT = np.array([0.3, 0.4])  # 0.5 pixels per frame.
BASELINE_PROGRAM = (
    "import sys, srf_studio as srf\nsrf.write(sys.argv[1], srf.denoise(srf.read(sys.argv[1])))"
)

Case = tuple[str, str, np.ndarray]


def create_volume(seed: int, shape: tuple[int, int, int], z_sigma: float) -> np.ndarray:
    """Return textured cells with spots, correlated over about `z_sigma` planes."""
    rng = np.random.default_rng(seed)

    def create_field(z_factor: float, sigma: float) -> np.ndarray:
        sigmas = (z_factor * z_sigma, sigma, sigma)
        field = ndimage.gaussian_filter(rng.standard_normal(shape), sigmas, mode="wrap")
        return field / field.std()

    cells = (create_field(2, 8) > 0.3) * np.exp(0.5 * create_field(1, 1 + seed % 3))
    spots = ndimage.gaussian_filter(1.0 * (rng.random(shape) < 4e-4), (z_sigma, 1, 1))
    return ndimage.gaussian_filter(cells + 6 * spots / spots.max(), (0, 0.8, 0.8))


def load_sources(options: argparse.Namespace) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the ground truth frames and z-stacks."""
    size = options.size + options.length
    frames = [create_volume(seed, (1, size, size), 1)[0] for seed in range(3)]
    volumes = [create_volume(i, (16, 96, 96), z) for i, z in enumerate((0.3, 0.5, 0.7, 1, 2))]
    if options.frames:
        paths = sorted(options.frames.glob("*_clean.png"))
        frames = [np.atleast_3d(srf.read(path).pixels)[..., 0].astype(float) for path in paths]
    if options.stacks:
        pictures = [srf.read(path) for path in sorted(options.stacks.glob("*.tif"))]
        volumes = [
            ndimage.gaussian_filter(channel.astype(float), (0, 0.8, 0.8))
            for picture in pictures
            if picture.axes in ("ZYX", "ZCYX")
            for channel in (
                picture.pixels.swapaxes(0, 1) if "C" in picture.axes else [picture.pixels]
            )
        ]
    return frames, volumes


def iter_cases(options: argparse.Namespace) -> Iterator[Case]:
    def scale_to_photons(values: np.ndarray) -> np.ndarray:
        return np.interp(values, (values.min(), values.max()), (MIN_PHOTONS, MAX_PHOTONS))

    def crop_center(frame: np.ndarray) -> np.ndarray:
        top, left = ((length - options.size) // 2 for length in frame.shape)
        return frame[top : top + options.size, left : left + options.size]

    frames, volumes = ([scale_to_photons(v) for v in values] for values in load_sources(options))
    times = np.arange(options.length) - options.length // 2
    for frame in frames:
        yield "static", "TYX", np.array([crop_center(frame)] * options.length)
    for frame in frames:
        shifted = [ndimage.shift(frame, t * DRIFT, mode="mirror") for t in times]
        yield "drift", "TYX", np.array(list(map(crop_center, shifted))).clip(0)
    for volume in volumes:
        yield "z-stack", "ZYX", volume
    pages = [np.rot90(crop_center(frame), turns) for turns in range(2) for frame in frames]
    yield "unrelated", "TYX", np.array(pages)


def denoise_in_checkout(checkout: Path, noisy: np.ndarray, axes: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "stack.tif"
        tifffile.imwrite(path, noisy, imagej=True, metadata={"axes": axes})
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        command = [sys.executable, "-c", BASELINE_PROGRAM, path]
        subprocess.run(command, check=True, cwd=directory, env=environment)
        return tifffile.imread(path)


def measure_quality(options: argparse.Namespace) -> None:
    srf.denoise(np.random.default_rng(0).normal(size=(3, 64, 64)), axes="TYX")  # Loads the models.
    print("case       gain in dB   CPU time over per-plane   total over the input's")
    rows: dict[str, list[tuple[float, float, float]]] = {}
    for seed, (name, axes, truth) in enumerate(iter_cases(options)):
        rng = np.random.default_rng(seed)
        noisy = (rng.poisson(truth) + rng.normal(0, READ_NOISE, truth.shape)).astype(np.float32)
        start = time.process_time()
        baseline = srf.denoise(noisy, axes=axes, cross_plane=False)
        middle = time.process_time()
        result = srf.denoise(noisy, axes=axes)
        time_ratio = (time.process_time() - middle) / (middle - start)
        if options.baseline:
            baseline = denoise_in_checkout(options.baseline, noisy, axes)
        gain = 10 * np.log10(np.mean((baseline - truth) ** 2) / np.mean((result - truth) ** 2))
        rows.setdefault(name, []).append((gain, time_ratio, result.mean() / noisy.mean()))
    for name, values in rows.items():
        gain, time_ratio, total = np.mean(values, axis=0)
        gains = ", ".join(f"{row[0]:.2f}" for row in values)
        print(f"{name:10} {gain:10.2f} {time_ratio:25.2f} {total:24.4f}   ({gains})")


def measure_memory(options: argparse.Namespace) -> None:
    size, rng = options.size, np.random.default_rng(0)
    scene = 5 + 10 * create_volume(0, (1, size, size), 1)[0]
    # More distinct frames than one temporal mean spans.
    frames = [rng.poisson(scene).astype(options.dtype) for _ in range(48)]
    for gigabytes in options.gigabytes:
        shape = (round(gigabytes * 1e9 / frames[0].nbytes), size, size)
        with tempfile.TemporaryDirectory(dir=options.directory) as directory:
            source, target = Path(directory) / "in.ome.tif", Path(directory) / "out.ome.tif"
            planes = (frames[index % len(frames)] for index in range(shape[0]))
            with tifffile.TiffWriter(source, bigtiff=True) as tiff:
                tiff.write(planes, shape=shape, dtype=options.dtype, metadata={"axes": "TYX"})
            command = [sys.executable, "-m", "srf_studio", "denoise", source, "-o", target]
            _, status, usage = os.wait4(subprocess.Popen([*command, *options.flags]).pid, 0)
            assert status == 0
        print(
            f"{gigabytes:g} GB, {shape[0]} planes: peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB,"
            f" {usage.ru_utime + usage.ru_stime:.0f} CPU seconds",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    quality = commands.add_parser("quality")
    for name in ("--frames", "--stacks", "--baseline"):
        quality.add_argument(name, type=Path)
    quality.add_argument("--size", type=int, default=160, help="the side of a frame's crop")
    quality.add_argument("--length", type=int, default=16, help="the frames in a time series")
    quality.set_defaults(measure=measure_quality)
    memory = commands.add_parser("memory")
    memory.add_argument("gigabytes", type=float, nargs="+")
    memory.add_argument("--size", type=int, default=1024, help="the side of a plane")
    memory.add_argument("--dtype", type=np.dtype, default="uint16")
    memory.add_argument("--directory", type=Path, default=Path(), help="for the stacks")
    memory.add_argument("--flags", type=str.split, default=[], help="for the denoise command")
    memory.set_defaults(measure=measure_memory)
    options = parser.parse_args()
    options.measure(options)


if __name__ == "__main__":
    main()
