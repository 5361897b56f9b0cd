"""WebP, through Pillow."""

import struct
from dataclasses import replace
from functools import partial
from typing import IO

from PIL import WebPImagePlugin

from srf_studio.core.metadata import Metadata
from srf_studio.core.picture import Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.color_codes import convert_gray_profile_to_rgb
from srf_studio.files.exif_directories import EXIF_PREFIX
from srf_studio.files.formats import EncodingOptions

_NO_BLENDING = b"\x02"


def decode_image(file: IO[bytes]) -> Picture:
    return pillow.decode_frames(WebPImagePlugin.WebPImageFile(file))


def encode_image(file: IO[bytes], picture: Picture, encoding: EncodingOptions) -> None:
    if "grey" in picture.samples and picture.metadata.icc:  # WebP stores gray as RGB.
        picture = picture.with_metadata(icc=convert_gray_profile_to_rgb(picture.metadata.icc))
    # In lossless mode, `quality` sets the compression effort.
    lossless, quality = encoding.quality is None, encoding.quality or 25
    encode = partial(
        pillow.encode_frames, format="WEBP", lossless=lossless, quality=quality, exact=True
    )
    frames = picture.list_frames()
    if len(frames) == 1:
        file.write(encode(picture))
    else:
        file.write(
            _assemble_animation(
                picture,
                [encode(replace(picture.only(frame), metadata=Metadata())) for frame in frames],
            )
        )


def _assemble_animation(picture: Picture, stills: list[bytearray]) -> bytes:
    """Combine WebP files as frames. libwebp's animation encoder would merge identical frames."""
    metadata = picture.metadata
    size = b"".join((length - 1).to_bytes(3, "little") for length in picture.size[::-1])
    exif = metadata.exif.removeprefix(EXIF_PREFIX)
    features = (metadata.icc, "alpha" in picture.samples, exif, metadata.xmp, "animation")
    flags = sum(0x20 >> index for index, feature in enumerate(features) if feature)
    chunks = [
        _create_chunk(b"VP8X", struct.pack("<L", flags) + size),
        _create_chunk(b"ICCP", metadata.icc),
        _create_chunk(b"ANIM", struct.pack("<LH", 0, min(metadata.loops, 2**16 - 1))),
    ]
    for still, duration in zip(stills, metadata.durations, strict=True):
        bitstream = still[30:] if still[12:16] == b"VP8X" else still[12:]
        header = bytes(6) + size + min(duration, 2**24 - 1).to_bytes(3, "little") + _NO_BLENDING
        chunks.append(_create_chunk(b"ANMF", header + bitstream))
    chunks += [_create_chunk(b"EXIF", exif), _create_chunk(b"XMP ", metadata.xmp)]
    return _create_chunk(b"RIFF", b"WEBP" + b"".join(chunks))


def _create_chunk(name: bytes, data: bytes) -> bytes:
    return name + struct.pack("<L", len(data)) + data + bytes(len(data) % 2) if data else b""
