"""Save a small edit of each JPEG file, and compare with Pillow's `quality="keep"`.

Prints the fraction of pixels outside the edit that change, and the CPU time, for both.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import srf_studio as srf

EDIT = np.s_[100:140, 100:160]


def save_with_pillow(source: Path, target: Path, pixels: np.ndarray) -> None:
    image = Image.open(source)
    image.paste(Image.frombytes(image.mode, pixels.shape[1::-1], pixels.tobytes()))
    image.save(target, quality="keep")


def measure_file(source: Path, target: Path) -> str:
    picture = srf.read(source)
    pixels = picture.pixels.copy()
    pixels[EDIT] = 255 - pixels[EDIT]
    srf.write(target, picture.with_pixels(pixels))  # Loads the compiled kernels.
    writers = [lambda: srf.write(target, picture.with_pixels(pixels))]
    if Image.open(source).getexif().get(274, 1) == 1:
        writers.append(lambda: save_with_pillow(source, target, pixels))
    results = []
    for name, write_file in zip(("SRF Studio", "Pillow"), writers, strict=False):
        start = time.process_time()
        write_file()
        seconds = time.process_time() - start
        saved = np.asarray(ImageOps.exif_transpose(Image.open(target)))
        is_changed = np.atleast_3d(saved != pixels).any(axis=2)
        is_changed[EDIT] = False
        results.append(f"{name} {is_changed.mean():.3%} in {seconds:.2f} s")
    return f"{source.name}: {', '.join(results)}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    with tempfile.TemporaryDirectory() as directory:
        for path in parser.parse_args().files:
            print(measure_file(path, Path(directory, "result.jpg")))
