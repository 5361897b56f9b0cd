"""PNG: pixels through libpng, which keeps 16 bits, and metadata through Pillow."""

import io
import itertools
import logging
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from srf_studio.core.arrays import Array
from srf_studio.core.picture import RGB, Picture
from srf_studio.files.codecs import pillow
from srf_studio.files.codecs.photoshop import build_resources, extract_iptc, extract_paths
from srf_studio.files.color_codes import (
    BT709_PRIMARIES,
    CHROMATICITIES,
    SRGB_TRANSFER,
    ColorCodes,
    apply_color_codes,
    create_matrix_profile,
    get_color_codes,
    get_curve,
)
from srf_studio.files.formats import EncodingOptions, check_pixel_count

_SIGNATURE_BYTES = 8
_HEADER_END = 33
_COLOR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")
_METADATA_CHUNKS = (b"iCCP", b"eXIf", b"pHYs", b"tEXt", b"zTXt", b"iTXt")
_MAX_DPI = 10**8
_XMP_KEY = "XML:com.adobe.xmp"
_RAW_PROFILE = "Raw profile type "

# Keep libpng's warnings about valid files, such as interlaced ones, off stderr.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def decode_image(file: IO[bytes]) -> Picture:
    stream, color_chunks = _read_metadata_chunks(file)
    file.seek(0)
    info, text = dict(stream.im_info), stream.im_text
    if _XMP_KEY in text:  # libvips and others use a Latin-1 chunk, which Pillow ignores.
        info.setdefault("xmp", text[_XMP_KEY].encode("latin-1", "replace"))
    for name in ("exif", "APP1", "xmp", "iptc", "8bim"):
        key = "exif" if name == "APP1" else name
        if profile := text.get(_RAW_PROFILE + name):  # ImageMagick's and GIMP's hexadecimal text.
            info.setdefault(key, bytes.fromhex("".join(profile.split("\n")[3:])))
    if (stream.im_n_frames or 1) > 1:
        image = PngImagePlugin.PngImageFile(file)
        pillow.check_header(image)
        image.info |= info
        file.seek(0)
        high_depth_pixels = (
            imagecodecs.apng_decode(file.read()) if "16" in stream.im_rawmode else None
        )
        picture = pillow.decode_frames(image, high_depth_pixels)
    else:
        picture = pillow.create_picture(imagecodecs.png_decode(file.read()), info)
    iptc, resources = info.get("iptc", b""), info.get("8bim", b"")
    if info.get("unreadable"):
        picture = picture.with_note("Some of its metadata is damaged or too large and is left out.")
    picture = picture.with_metadata(
        iptc=extract_iptc(iptc + resources) or iptc,
        paths=extract_paths(resources),
        png_chunks=color_chunks,
        text={
            key: str(value)
            for key, value in text.items()
            if key != _XMP_KEY and not key.startswith(_RAW_PROFILE)
        },
    )
    return _apply_color_chunks(picture)


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    frames, metadata = picture.list_frames(), picture.metadata
    sequence_numbers = itertools.count()
    for index, frame in enumerate(frames):
        encoded = _encode_pixels(picture.get_frame(frame))
        if index == 0:
            file.write(encoded[:_HEADER_END])
            file.write(_encode_metadata(picture))
        if len(frames) == 1:
            file.write(encoded[_HEADER_END:])
            return
        # Pillow's animation encoder would merge identical frames, and is limited to 8 bits.
        if index == 0:
            PngImagePlugin.putchunk(file, b"acTL", struct.pack(">LL", len(frames), metadata.loops))
        duration = metadata.durations[index]
        delay = (duration, 1000) if duration < 2**16 else (min(duration // 1000, 2**16 - 1), 1)
        control = struct.pack(">3L8xHH2x", next(sequence_numbers), *picture.size[::-1], *delay)
        PngImagePlugin.putchunk(file, b"fcTL", control)
        for data in _iter_image_data(encoded):
            prefix = struct.pack(">L", next(sequence_numbers)) if index else b""
            PngImagePlugin.putchunk(file, b"fdAT" if index else b"IDAT", prefix, data)
    PngImagePlugin.putchunk(file, b"IEND")


def _encode_pixels(pixels: Array) -> memoryview:
    pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    # For photographs, RLE with the Paeth filter is smaller and several times faster than default.
    rle_strategy, paeth = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.PAETH
    return memoryview(imagecodecs.png_encode(pixels, 1, strategy=rle_strategy, filter=paeth))


def _iter_image_data(png: memoryview) -> Iterator[bytes]:
    start = _HEADER_END
    while start < len(png):
        length, name = struct.unpack_from(">L4s", png, start)
        if name == b"IDAT":
            yield bytes(png[start + 8 : start + 8 + length])
        start += length + 12


def _encode_metadata(picture: Picture) -> bytes:
    """Return the chunks between the header and the image data."""
    metadata, chunks = picture.metadata, PngImagePlugin.PngInfo()
    chunks.add_itxt(_XMP_KEY, metadata.xmp.decode())
    for key, value in metadata.text.items():
        chunks.add_text(key, value)
    for name, resources in (
        ("iptc", build_resources(replace(metadata, paths=b""))),
        ("8bim", metadata.paths),
    ):
        if resources:
            lines = resources.hex("\n", -36)
            chunks.add_text(_RAW_PROFILE + name, f"\n{name}\n{len(resources):8}\n{lines}\n")
    color_chunks, options = dict(metadata.png_chunks), pillow.get_metadata_options(metadata)
    if _apply_color_chunks(picture.with_metadata(icc=b"")).metadata.icc == metadata.icc:
        options.pop("icc_profile", None)  # The profile was derived from the chunks.
    elif codes := get_color_codes(metadata.icc):
        color_chunks["cICP"] = bytes([*codes, 0, 1])
    for name, data in color_chunks.items():
        chunks.add(name.encode(), data)
    if max(metadata.dpi or (0,)) > _MAX_DPI:
        del options["dpi"]
    encoded = io.BytesIO()
    Image.new("L", (1, 1)).save(encoded, "PNG", pnginfo=chunks, **options)
    return encoded.getvalue()[_HEADER_END : encoded.getvalue().rindex(b"IDAT") - 4]


def _apply_color_chunks(picture: Picture) -> Picture:
    """Attach the profile that the color chunks imply, in their order of precedence."""
    chunks, icc = picture.metadata.png_chunks, picture.metadata.icc
    if len(chunks.get("cICP", b"")) == 4:
        codes = ColorCodes(*chunks["cICP"][:2])
        return picture if icc and not codes.is_hdr else apply_color_codes(picture, codes)
    if icc or "sRGB" in chunks:
        return picture
    gamma = int.from_bytes(chunks.get("gAMA", b"")[:4]) / 1e5
    has_gamma = 0.01 < gamma < 100 and abs(gamma - 1 / 2.2) > 0.005  # Viewers show 2.2 as sRGB.
    chromaticities, is_color = CHROMATICITIES[BT709_PRIMARIES], picture.samples[:3] == RGB
    has_gamut = False
    if is_color and len(chunks.get("cHRM", b"")) == 32:
        values = np.frombuffer(chunks["cHRM"], ">u4") / 1e5
        has_gamut = values[1::2].all() and np.abs(values - chromaticities).max() > 0.002
        chromaticities = tuple(values) if has_gamut else chromaticities
    if not (has_gamma or has_gamut):
        return picture
    curve = 1 / gamma if has_gamma else get_curve(SRGB_TRANSFER)
    try:
        return picture.with_metadata(
            icc=create_matrix_profile(chromaticities if is_color else None, curve)
        )
    except imagecodecs.CmsError:  # The primaries are collinear.
        return picture


def _read_metadata_chunks(file: IO[bytes]) -> tuple[PngImagePlugin.PngStream, dict[str, bytes]]:
    """Scan all chunks; Pillow finds those after IDAT only by decoding the pixels."""
    file.seek(_SIGNATURE_BYTES)
    stream, color_chunks = PngImagePlugin.PngStream(file), {}
    while (chunk := stream.read())[0] != b"IEND":
        name, start, length = chunk
        if name in (b"IHDR", b"acTL"):
            stream.call(name, start, length)
            check_pixel_count(math.prod(stream.im_size))
        elif name in _METADATA_CHUNKS:
            try:
                stream.call(name, start, length)
            except (ValueError, SyntaxError):
                stream.im_info["unreadable"] = True
        elif name in _COLOR_CHUNKS:
            color_chunks[name.decode()] = file.read(length)
        file.seek(start + length + 4)
    return stream, color_chunks
