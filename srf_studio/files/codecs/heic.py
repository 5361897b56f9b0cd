"""HEIC decoder. Uses pillow-heif, an optional dependency because its wheel is GPL-licensed."""

from typing import IO, cast

import numpy as np

from srf_studio.core.picture import Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.codecs.isobmff import apply_container_metadata, iter_boxes
from srf_studio.files.codecs.tiff_color import scale_by_alpha
from srf_studio.files.errors import UnusableFileError
from srf_studio.files.formats import check_pixel_count


def decode_image(file: IO[bytes]) -> Picture:
    try:
        import pillow_heif
    except ImportError as error:
        cause = "HEIC needs an extra, which `pip install 'srf-studio[heic]'` adds"
        raise UnusableFileError(cause) from error
    data = file.read()
    boxes = dict(iter_boxes(data))
    heif = pillow_heif.open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_pixel_count(sum(image.size[0] * image.size[1] for image in heif))
    pictures = []
    for image in heif:
        pixels = np.array(image)
        if pixels.dtype != np.uint8:
            pixels = pillow.rescale_to_uint16(pixels, 2 ** cast(int, image.info["bit_depth"]) - 1)
        # libheif has already applied the orientation, so ignore the EXIF tag.
        pictures.append(pillow.create_picture(pixels, image.info, exif_orientation=1))
        if image.premultiplied_alpha:
            scale_by_alpha(pictures[-1], -1)
    primary = apply_container_metadata(pictures.pop(heif.primary_index), boxes)
    return primary.with_other_pages(pictures)
