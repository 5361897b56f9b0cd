"""The manual's before-and-after figures.

The inputs are the bundled samples and the CC0 or public-domain images of `skimage.data`, with
simulated degradations. Every result has the default settings.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import srf_studio as srf
from benchmarks.raw import PATTERNS, SRGB_TO_CAMERA, write_dng
from srf_studio.core.arrays import Array
from srf_studio.resources import get_resource_path

CROP_HEIGHT, CROP_WIDTH = 112, 144
GAP, CAPTION_HEIGHT, COLUMN_COUNT = 4, 24, 3
ImagePair = tuple[Array, Array]


def read_sample(name: str) -> Array:
    return srf.read(get_resource_path("samples", name)).pixels


def crop_pair(before: Array, after: Array, top: int, left: int) -> ImagePair:
    region = np.s_[top : top + CROP_HEIGHT, left : left + CROP_WIDTH]
    return before[region], after[region]


def fit_pair(before: Array, after: Array) -> ImagePair:
    size = CROP_WIDTH, CROP_HEIGHT
    before, after = (cv2.resize(p, size, interpolation=cv2.INTER_AREA) for p in (before, after))
    return before, after


def add_noise(image: Array, sigma: float) -> Array:
    noisy = image + np.random.default_rng(0).normal(0, sigma, image.shape)
    return np.asarray(np.rint(noisy).clip(0, 255), np.uint8)


def create_denoise_pair() -> ImagePair:
    noisy = read_sample("coffee.jpg")
    return crop_pair(noisy, srf.denoise(noisy), 210, 290)


def create_stack_pair() -> ImagePair:
    noisy = read_sample("cell.tif")
    denoised = srf.denoise(noisy, axes="TYX")
    scale = 255 / denoised.max()
    before, after = (cv2.convertScaleAbs(stack[1], alpha=scale) for stack in (noisy, denoised))
    return crop_pair(before, after, 100, 90)


def create_develop_pair() -> ImagePair:
    """Return a simulated high-ISO mosaic as it opens, and developed."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "photo.dng")
        write_dng(path, data.astronaut()[:256, 96:352], PATTERNS["Bayer"], 3e-3, SRGB_TO_CAMERA)
        before, after = (
            cv2.convertScaleAbs(picture.pixels, alpha=1 / 257)
            for picture in (srf.read(path), srf.develop_raw(path))
        )
    return crop_pair(before, after, 60, 56)


def create_defects_pair() -> ImagePair:
    damaged = read_sample("cat.png")
    return crop_pair(damaged, srf.apply_pipeline(damaged, [("remove_defects", {})]), 110, 170)


def create_inpaint_pair() -> ImagePair:
    photo = data.camera()
    mask = np.zeros(photo.shape, bool)
    mask[114:192, 402:432] = True
    return crop_pair(photo, srf.inpaint(photo, mask), 100, 350)


def create_levels_pair() -> ImagePair:
    photo = cv2.resize(data.coffee(), (168, CROP_HEIGHT), interpolation=cv2.INTER_AREA)
    faded = add_noise(photo * np.array([0.6, 0.55, 0.45]) + (90, 65, 70), 1)
    return crop_pair(faded, srf.apply_pipeline(faded, [("levels", {"auto": True})]), 0, 12)


def create_clone_pair() -> ImagePair:
    photo = data.coffee()[:CROP_HEIGHT, -CROP_WIDTH:]
    mask = cv2.circle(np.zeros(photo.shape[:2], np.uint8), (60, 50), 22, 1, cv2.FILLED)
    stain = cv2.GaussianBlur(cv2.erode(mask, np.ones((13, 13))).astype(np.float32), (0, 0), 2)
    stained = np.uint8(photo * (1 - 0.6 * stain[..., None]))
    step = ("clone", {"mask": mask, "row_offset": 25, "column_offset": 45})
    return stained, srf.apply_pipeline(stained, [step])


def create_rotate_pair() -> ImagePair:
    photo = Image.fromarray(data.rocket()).rotate(-7, Image.Resampling.BICUBIC)
    tilted = np.asarray(photo.crop((104, 46, 536, 382)))
    return fit_pair(tilted, srf.apply_pipeline(tilted, [("rotate", {"angle": 7})]))


def create_crop_pair() -> ImagePair:
    photo = data.astronaut()[:398]
    return fit_pair(photo, srf.apply_pipeline(photo, [("crop", {"rect": (10, 90, 220, 360)})]))


def create_sharpen_pair() -> ImagePair:
    blurred = add_noise(cv2.GaussianBlur(data.camera()[:320, 96:416], (0, 0), 1.5), 1)
    return crop_pair(blurred, srf.sharpen_image(blurred), 100, 96)


def create_upscale_pair() -> ImagePair:
    """Return a reduced image enlarged by bicubic interpolation, and by `upscale_image`."""
    photo = Image.fromarray(data.camera()[192:448, 160:416])
    small = photo.resize((64, 64), Image.Resampling.BICUBIC)
    interpolated = np.asarray(small.resize(photo.size, Image.Resampling.BICUBIC))
    return crop_pair(interpolated, srf.upscale_image(np.asarray(small), 4), 70, 56)


def create_deconvolve_pair() -> ImagePair:
    psf = np.zeros((15, 15), np.float32)
    cv2.polylines(psf, [np.array([(1, 11), (5, 6), (9, 7), (13, 2)])], False, 1)
    psf /= psf.sum()
    blurred = add_noise(cv2.filter2D(data.chelsea()[32:224, 80:304], -1, psf[::-1, ::-1]), 1)
    return crop_pair(blurred, srf.deconvolve_image(blurred, psf), 36, 30)


FIGURES = (
    ("Denoise", create_denoise_pair, None),
    ("Denoise a time series", create_stack_pair, "microscopy"),
    ("Develop RAW", create_develop_pair, "raw"),
    ("Remove defects", create_defects_pair, None),
    ("Remove an object", create_inpaint_pair, None),
    ("Clone", create_clone_pair, None),
    ("Sharpen", create_sharpen_pair, "sharpening"),
    ("Enlarge 4x (left: bicubic)", create_upscale_pair, "enlarging"),
    ("Deconvolve camera shake", create_deconvolve_pair, "deconvolving"),
    ("Auto levels", create_levels_pair, None),
    ("Straighten", create_rotate_pair, None),
    ("Crop", create_crop_pair, None),
)
"""The caption, the function, and the name of a separate file at twice the size, if any."""


def join_pair(pair: ImagePair) -> Image.Image:
    joined = Image.new("RGB", (2 * CROP_WIDTH + 2, CROP_HEIGHT), "white")
    for pixels, left in zip(pair, (0, CROP_WIDTH + 2), strict=True):
        joined.paste(Image.fromarray(pixels), (left, 0))
    return joined


def save_figures(output_directory: Path) -> None:
    cell_width, cell_height = 2 * (CROP_WIDTH + GAP) + 2, CROP_HEIGHT + CAPTION_HEIGHT + GAP
    size = COLUMN_COUNT * cell_width, len(FIGURES) // COLUMN_COUNT * cell_height
    overview = Image.new("RGB", size, "white")
    for index, (caption, create_pair, name) in enumerate(FIGURES):
        image = join_pair(create_pair())
        row, column = divmod(index, COLUMN_COUNT)
        left, top = column * cell_width + GAP, row * cell_height
        ImageDraw.Draw(overview).text(
            (left, top + GAP), caption, "black", ImageFont.load_default(14)
        )
        overview.paste(image, (left, top + CAPTION_HEIGHT))
        if name:
            enlarged = image.resize((2 * image.width, 2 * image.height), Image.Resampling.NEAREST)
            enlarged.save(output_directory / f"{name}.jpg", quality=90, optimize=True)
    overview.save(output_directory / "before-after.jpg", quality=90, subsampling=0, optimize=True)
