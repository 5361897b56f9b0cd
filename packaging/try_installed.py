"""Run every operation and format in a bundle or an installed wheel, outside the checkout.

python packaging/try_installed.py dist/srf-studio/srf-studio
"""

import contextlib
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import tifffile

import srf_studio as srf
from srf_studio.cli import main
from srf_studio.files.formats import DNG, FITS, WRITABLE_FORMATS
from srf_studio.operations import list_operations
from srf_studio.pipeline.node import create_node
from srf_studio.resources import get_resource_path

ENVIRONMENT = {name: value for name, value in os.environ.items() if "PYTHON" not in name}
ENVIRONMENT |= {"PATH": "", "QT_QPA_PLATFORM": "offscreen"}
TESTS_DIRECTORY = Path(__file__).resolve().parents[1] / "tests"
WINDOW_RUN_SECONDS = 15
PHOTO = srf.read(get_resource_path("samples", "coffee.jpg")).pixels[:128, :160]
# An operation without an entry runs on photo.png with its defaults.
OPERATION_ARGUMENTS = {
    "clone": ["photo.png --mask mask.png --row-offset 10"],
    "crop": ["photo.png --rect 2 3 44 60"],
    "deconvolve": ["photo.png --psf psf.tif"],
    "denoise": [
        *(f"photo.png --sigma 20 --method {method}" for method in ("adaptive", "srf", "sa-mrf")),
        "stack.tif",
    ],
    "develop": ["raw.dng"],
    "inpaint": ["photo.png --mask mask.png"],
    "remove_defects": ["dusty.png"],
    "levels": ["photo.png --gamma 1.5"],
    "rotate": ["photo.png --angle 3"],
    "sharpen": ["photo.png", "photo.png --radius 1"],
}


def check_window(program: Path) -> None:
    """Check that the GUI neither exits nor prints a traceback, as it would for a missing module."""
    # A killed window leaves settings and recovery files behind.
    environment = ENVIRONMENT | {
        f"XDG_{name}_HOME": str(Path(name).absolute()) for name in ("CONFIG", "DATA", "STATE")
    }
    command = [program, "photo.png"]
    print(program.name, "photo.png", flush=True)
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        time.sleep(WINDOW_RUN_SECONDS)
        has_exited = process.poll() is not None
        process.kill()
        error_output = process.communicate()[1]
    if has_exited or "Traceback" in error_output:
        sys.exit(f"The window of {program.name} failed:\n{error_output}")


def check_version(program: Path) -> None:
    output = subprocess.check_output([program, "--version"], env=ENVIRONMENT, text=True)
    if srf.__version__ not in output or "ExecutionProvider" not in output:
        sys.exit(f"--version must print the version and the execution provider; got {output!r}.")


def check_editor(program: Path) -> None:
    """Check the external editor, which unlike `srf-studio` refuses to start without a file."""
    if subprocess.run([program], env=ENVIRONMENT, capture_output=True, timeout=60).returncode != 2:
        sys.exit(f"{program.name} without a file must exit with status 2.")
    check_window(program)


def run_program(program: Path, command_line: str) -> None:
    subprocess.run([program, *command_line.split(), "--overwrite"], env=ENVIRONMENT, check=True)


def check_output(program: Path, command_line: str) -> None:
    """Check that `program` writes the same pixels for `command_line` as the checkout does."""
    print(command_line, flush=True)
    run_program(program, f"{command_line} -o actual.tif")
    if main([*command_line.split(), "-o", "expected.tif", "--overwrite"]):
        sys.exit(f"The checkout failed to run {command_line!r}.")
    actual, expected = (srf.read(f"{name}.tif").pixels for name in ("actual", "expected"))
    np.testing.assert_allclose(actual, expected, atol=1)


def write_inputs() -> None:
    mask = np.zeros(PHOTO.shape[:2], bool)
    mask[60:64, 20:120] = mask[10:50, 30:70] = True
    srf.write("photo.png", PHOTO)
    srf.write("mask.png", mask)
    dusty = PHOTO.copy()
    dusty[20:23, 100:103] = dusty[90, 30:130] = 255
    srf.write("dusty.png", dusty)
    srf.write("psf.tif", np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32))
    stack = np.random.default_rng(0).poisson(PHOTO[..., 1], (5, *mask.shape)).astype(np.uint16)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "TYX"})
    dng = runpy.run_path(str(TESTS_DIRECTORY / "synthetic_dng.py"))
    dng["write_dng"]("raw.dng", dng["simulate_samples"](dng["create_scene"](), shot_gain=1e-3))


def check_commands(program: Path) -> None:
    for name in list_operations():
        for arguments in OPERATION_ARGUMENTS.get(name, ["photo.png"]):
            check_output(program, f"{name} {arguments}")
    steps = [("levels", {"gamma": 1.5}), ("rotate", {"angle": 90})]
    srf.Preset(name="steps", steps=[create_node(*step) for step in steps]).save("steps.srfpreset")
    check_output(program, "apply photo.png --preset steps.srfpreset")
    run_program(program, "inspect photo.png -o report")
    Path("clean").mkdir()
    srf.write("clean/photo.png", PHOTO)
    run_program(program, "train generic-mrf clean -o trained.srfmodel --steps 1")


def check_formats(program: Path) -> None:
    """Process a file of each format, since codecs are imported lazily."""
    directory = Path("formats")
    directory.mkdir()
    for format in set(WRITABLE_FORMATS) - {DNG, FITS}:  # They need a RAW source, and an extra.
        srf.write(directory / f"as-{format.name}{format.extensions[0]}", PHOTO, warn=False)
    for name in ("lzw", "zlib", "packbits", "zstd", "lzma", "jpeg", "jpeg2000", "jpegxl", "webp"):
        tifffile.imwrite(directory / f"{name}.tif", PHOTO, compression=name)
    for space in ("ycbcr", "cielab"):
        tifffile.imwrite(directory / f"{space}.tif", PHOTO, photometric=space)
    pixels_10_bit = PHOTO * np.uint16(4)
    (directory / "deep.avif").write_bytes(imagecodecs.avif_encode(pixels_10_bit, bitspersample=10))
    shutil.copy("raw.dng", directory)
    encoders = runpy.run_path(str(TESTS_DIRECTORY / "files/vendor_files.py"))["ENCODERS"]
    for name, encode_file in encoders.items():
        (directory / name).write_bytes(encode_file())
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(PHOTO, "RGB", 8)
    dataset.save_as(directory / "scan.dcm", enforce_file_format=True)
    run_program(program, "denoise formats -o results --format tif --strength 0")
    for path in directory.iterdir():
        result = srf.read(f"results/{path.stem}.tif")
        np.testing.assert_array_equal(result.pixels, srf.read(path).pixels)
    run_program(program, "denoise formats -o again --strength 0")
    run_program(program, "develop formats/raw.dng -o developed.dng")


if __name__ == "__main__":
    installed = Path(sys.argv[1]).absolute()
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        contextlib.chdir(temporary_directory),
    ):
        write_inputs()
        check_version(installed)
        check_formats(installed)
        check_commands(installed)
        check_window(installed)
        check_editor(installed.with_stem("srf-studio-edit"))
    print("All checks passed.")
