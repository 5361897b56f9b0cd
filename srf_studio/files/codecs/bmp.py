"""BMP, through Pillow."""

from typing import IO

import imagecodecs
from PIL import BmpImagePlugin

from srf_studio.core.picture import RGB, Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.formats import EncodingOptions


def decode_image(file: IO[bytes]) -> Picture:
    return pillow.decode_frames(BmpImagePlugin.BmpImageFile(file))


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    if "alpha" not in picture.samples:
        file.write(pillow.encode_frames(picture, "BMP"))
        return
    # Pillow writes alpha in a form that readers ignore.
    samples = [0, 1, 2, 3] if picture.samples[:3] == RGB else [0, 0, 0, 1]
    pixels = picture.get_frame(picture.list_frames()[0]).take(samples, axis=2)
    dpi = picture.metadata.dpi
    file.write(imagecodecs.bmp_encode(pixels, ppm=round(dpi[0] / 0.0254) if dpi else None))
