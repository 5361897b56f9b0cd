"""OpenEXR. Its values are linear, which an ICC profile declares, and its alpha premultiplied.

Channels besides the first color layer, such as depth or an alpha that is 0 everywhere, are saved
unchanged. A photo is converted to linear light when it is saved as OpenEXR.
"""

import io
import json
from typing import IO, Any

import numpy as np
import OpenEXR

from srf_studio.core.metadata import Attachment, Metadata, SourceHeader
from srf_studio.core.picture import RGB, Picture, Sample
from srf_studio.files.codecs.tiff_color import scale_by_alpha
from srf_studio.files.color_codes import BT709_PRIMARIES, CHROMATICITIES, create_matrix_profile
from srf_studio.files.errors import CORRUPT_FILE_CAUSE, UnusableFileError
from srf_studio.files.formats import OPENEXR, EncodingOptions, check_pixel_count

_NAMES_BY_SAMPLE = {"red": "R", "green": "G", "blue": "B", "alpha": "A", "grey": "Y"}
_WINDOWS = ("dataWindow", "displayWindow")
_STORAGE_ATTRIBUTES = {
    *("channels", "compression", "lineOrder", "tiles", "type", "chunkCount", "version"),
    *("preview", "dwaCompressionLevel"),
}


def decode_image(file: IO[bytes]) -> Picture:
    headers = [part.header for part in OpenEXR.File(file, header_only=True).parts]
    for header in headers:
        if "deep" in header.get("type", OpenEXR.scanlineimage).name:
            raise NotImplementedError("deep data")
        if any((channel.xSampling, channel.ySampling) != (1, 1) for channel in header["channels"]):
            raise NotImplementedError("subsampled channels")
    check_pixel_count(sum(map(_count_pixels, headers)))
    file.seek(0)
    parts = OpenEXR.File(file, separate_channels=True).parts
    if len(parts) != len(headers):  # The library skips the parts that it cannot decode.
        raise UnusableFileError(CORRUPT_FILE_CAUSE)
    first, *others = map(_read_part, parts)
    return first.with_other_pages(others)


def _count_pixels(header: dict[str, Any]) -> int:
    (left, top), (right, bottom) = (corner.tolist() for corner in header["dataWindow"])
    channel_count = len(header["channels"])
    return int((right - left + 1) * (bottom - top + 1)) * (
        channel_count if channel_count > 5 else 1
    )


def _classify_channels(names: list[str]) -> dict[str, Sample]:
    """Return the sample type of each channel, with the first color or luminance layer first."""
    for suffixes, types in (("RGB", RGB), ("Y", ("grey",))):
        for name in sorted(names, key=lambda name: "." in name):
            prefix = name[: name.rfind(".") + 1]
            is_vector = suffixes == "Y" and prefix + "X" in names
            if all(prefix + suffix in names for suffix in suffixes) and not is_vector:
                samples: dict[str, Sample] = {
                    prefix + suffix: sample for suffix, sample in zip(suffixes, types, strict=True)
                }
                samples |= {prefix + "A": "alpha"} if prefix + "A" in names else {}
                return samples | {name: "extra" for name in names if name not in samples}
    return dict.fromkeys(names, "grey")


def _read_part(part: Any) -> Picture:
    samples = _classify_channels(list(part.channels))
    planes = {name: part.channels[name].pixels for name in samples}
    for name, sample in samples.items():
        # Compositors leave an unused alpha at 0; premultiplied colors are visible regardless.
        if sample == "alpha" and not planes[name].any():
            samples[name] = "extra"
    pixels = np.stack(list(planes.values()), axis=-1)
    alpha = next((planes[name] for name in samples if samples[name] == "alpha"), np.ones(1))
    is_translucent = not np.isin(alpha, (0, 1)).all()
    if is_translucent:  # With more precision, multiplying by alpha again restores each half float.
        pixels = pixels.astype(np.promote_types(pixels.dtype, np.float32), copy=False)
    attributes = {
        name: _serialize_attribute(value)
        for name, value in part.header.items()
        if name not in _STORAGE_ATTRIBUTES
    }
    fields = {
        "attributes": {name: value for name, value in attributes.items() if value is not None},
        "channels": [(name, plane.dtype.name) for name, plane in planes.items()],
        "dtype": pixels.dtype.name,
    }
    pixels = pixels[..., 0] if len(samples) == 1 else pixels
    chromaticities = CHROMATICITIES[BT709_PRIMARIES]
    if declared := part.header.get("chromaticities"):
        chromaticities = (*declared[6:], *declared[:6])
    metadata = Metadata(
        icc=create_matrix_profile(chromaticities if "red" in samples.values() else None, 1.0),
        source_headers=(SourceHeader(OPENEXR.name, json.dumps(fields), shape=pixels.shape),),
        attachments=tuple(Attachment(f"attribute {n}") for n, v in attributes.items() if v is None),
    )
    picture = Picture(pixels, "YXS"[: pixels.ndim], tuple(samples.values()), metadata)
    if is_translucent:
        scale_by_alpha(picture, -1)
    return picture


def _serialize_attribute(value: Any) -> Any:
    """Return `value` in a JSON form, or None for a type that has none."""
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "values": value.tolist()}
    if isinstance(value, tuple | list):
        items = list(map(_serialize_attribute, value))
        return None if None in items else {type(value).__name__: items}
    return value if isinstance(value, str | int | float) else None


def _deserialize_attribute(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "dtype" in value:
        return np.array(value["values"], value["dtype"])
    items = list(map(_deserialize_attribute, value.get("tuple") or value.get("list", ())))
    return tuple(items) if "tuple" in value else items


def encode_image(file: IO[bytes], picture: Picture, _: EncodingOptions) -> None:
    pages = (picture, *picture.other_pages)
    headers, channels = zip(*map(_create_part, pages), strict=True)
    parts = []
    for index, (header, planes) in enumerate(zip(headers, channels, strict=True)):
        header["displayWindow"] = headers[0]["displayWindow"]  # All parts must share it.
        default_name = f"part{index}" if len(pages) > 1 else ""
        parts.append(OpenEXR.Part(header, planes, header.pop("name", default_name)))
    # The library reports a full disk without its errno.
    encoded = io.BytesIO()
    OpenEXR.File(parts).write(encoded)
    file.write(encoded.getbuffer())


def _create_part(picture: Picture) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header and the channels of `picture`."""
    source = picture.metadata.get_source_header(OPENEXR.name)
    fields = json.loads(source.text) if source else {}
    header = {k: _deserialize_attribute(v) for k, v in fields.get("attributes", {}).items()}
    if not (source and picture.matches_header(source)):
        window = np.zeros(2, np.int32), np.array(picture.size[::-1], np.int32) - 1
        header |= dict.fromkeys(_WINDOWS, window)
    header |= {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    dtype, samples = picture.pixels.dtype, picture.samples
    channels = fields.get("channels", [])
    if len(channels) != len(samples):
        channels = [(_get_channel_name(samples, index), "") for index in range(len(samples))]
    if fields.get("dtype") != dtype.name:
        channels = [(name, "float16" if dtype == np.float16 else "float32") for name, _ in channels]
    if "alpha" in samples:
        picture = picture.with_pixels(picture.pixels.copy())
        scale_by_alpha(picture, 1)
    planes = np.moveaxis(picture.get_frame(picture.list_frames()[0]), -1, 0)
    return header, {
        name: np.ascontiguousarray(plane, channel_dtype)
        for (name, channel_dtype), plane in zip(channels, planes, strict=True)
    }


def _get_channel_name(samples: tuple[Sample, ...], index: int) -> str:
    is_unique = samples.count(samples[index]) == 1 and samples[index] in _NAMES_BY_SAMPLE
    return _NAMES_BY_SAMPLE[samples[index]] if is_unique else f"channel{index:03}"
