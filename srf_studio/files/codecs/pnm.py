"""PBM, PGM and PPM codec. Above 8 bits Pillow parses only the header, as it would lose depth."""

import math
import re
from typing import IO

import numpy as np
from PIL import PpmImagePlugin

from srf_studio.core.picture import Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.formats import EncodingOptions
from srf_studio.files.levels import Levels, rescale_to_dtype


def decode_image(file: IO[bytes]) -> Picture:
    image = PpmImagePlugin.PpmImageFile(file)
    pillow.check_header(image)
    decoder, _, offset, arguments = image.tile[0]
    white = arguments[1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
    shape = (image.height, image.width, 3) if image.mode == "RGB" else image.size[::-1]
    if white <= 255:
        picture = pillow.decode_frames(image)
    else:
        file.seek(offset)
        if decoder == "ppm_plain":
            values = np.array(file.read().split(), np.uint16)
        else:
            values = np.frombuffer(file.read(), ">u2", math.prod(shape))
        picture = pillow.create_picture(pillow.rescale_to_uint16(values.reshape(shape), white), {})
        picture = picture.with_metadata(maximum=white)
    file.seek(offset + picture.pixels.nbytes)
    if re.fullmatch(rb"P[56]\s", file.read(3)):
        return picture.with_note("More images follow in the file; only the first is kept.")
    return picture


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    pixels = picture.get_frame(picture.list_frames()[0])
    height, width, channel_count = pixels.shape
    white = np.iinfo(pixels.dtype).max
    if white > 255 and picture.metadata.format != "AVIF" and (maximum := picture.metadata.maximum):
        pixels, white = (
            rescale_to_dtype(pixels, Levels(0, white * white / maximum), np.uint16),
            maximum,
        )
    file.write(b"P%d\n%d %d\n%d\n" % (5 + channel_count // 3, width, height, white))
    file.write(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).data)
