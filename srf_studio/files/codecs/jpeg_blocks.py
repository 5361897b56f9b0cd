"""Replacing the edited 8×8 blocks of a JPEG file, and copying the coefficients of all others.

The file keeps the source's EXIF orientation, since the blocks are aligned to it.
"""

import io
import re
import struct
from typing import NamedTuple

import numpy as np
from PIL import Image

from srf_studio.core.arrays import Array, Mask
from srf_studio.files.codecs import jpeg_segments as markers
from srf_studio.files.codecs.jpeg_entropy import decode_scan, encode_scan, iter_huffman_codes
from srf_studio.files.codecs.jpeg_segments import Segment, iter_payloads, parse_segments

_ZIGZAG_ORDER = sorted(
    range(64), key=lambda i: (i // 8 + i % 8, i // 8 * (-1) ** (i // 8 + i % 8 + 1))
)
_DCT_MATRIX = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT_MATRIX[0] /= np.sqrt(2)
_RGB_TO_YCBCR = np.array(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_MAX_COEFFICIENT = 1023
_BLOCKS_PER_BATCH = 4096


class _Component(NamedTuple):
    sampling: tuple[int, int]
    """Blocks per MCU, vertically and horizontally."""
    scale: tuple[int, int]
    """Pixels per sample."""
    quantization: Array
    block_indices: Array
    """The coefficient row of each block, padded to whole MCUs."""


def replace_blocks(source: list[Segment], pixels: Array, is_changed: Mask) -> list[Segment]:
    """Return `source` with the blocks that overlap `is_changed` encoded from (H, W, S) `pixels`."""
    frame = next(
        s.content for s in source if s.marker in (markers.SOF0, markers.SOF1, markers.SOF2)
    )
    components = _parse_components(frame, source)
    huffman_segments = _get_standard_huffman_segments()
    # Motion JPEG frames rely on the standard tables.
    coefficients = _decode_coefficients([*huffman_segments, *source], components, is_changed.shape)
    weights, offsets = _get_color_transform(source, components)
    for index, component in enumerate(components.values()):
        height, width = (8 * scale for scale in component.scale)
        changed_rows = np.logical_or.reduceat(is_changed, range(0, len(is_changed), height))
        is_replaced = np.logical_or.reduceat(changed_rows, range(0, pixels.shape[1], width), axis=1)
        blocks = np.argwhere(is_replaced)
        for batch in np.split(blocks, range(_BLOCKS_PER_BATCH, len(blocks), _BLOCKS_PER_BATCH)):
            samples = _extract_blocks(pixels, batch, component.scale) @ weights[index]
            spectrum = _DCT_MATRIX @ (samples + offsets[index]) @ _DCT_MATRIX.T
            values = np.rint(spectrum.reshape(-1, 64)[:, _ZIGZAG_ORDER] / component.quantization)
            rows = component.block_indices[batch[:, 0], batch[:, 1]]
            coefficients[rows] = values.clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
    is_baseline = all(component.quantization.max() < 256 for component in components.values())
    return [
        *(segment for segment in source if segment.marker in (markers.APP14, markers.DQT)),
        Segment(markers.SOF0 if is_baseline else markers.SOF1, frame),
        *huffman_segments,
        _encode_coefficients(coefficients, components, huffman_segments, is_changed.shape),
    ]


def _parse_components(frame: bytes, source: list[Segment]) -> dict[int, _Component]:
    """Return the components by id."""
    tables = {}
    for content in iter_payloads(source, markers.DQT, b""):
        while content:
            table = np.frombuffer(content, ">u2" if content[0] >> 4 else "u1", 64, 1)
            tables[content[0] & 15], content = table.clip(1), content[1 + table.nbytes :]
    size = np.array(struct.unpack_from(">HH", frame, 1))
    records = list(struct.iter_unpack("3B", frame[6:]))
    # A single component is not interleaved, whatever sampling it declares.
    samplings = np.array([divmod(r[1], 16)[::-1] if len(records) > 1 else (1, 1) for r in records])
    unit_counts = -(-size // (8 * samplings.max(axis=0)))
    components, block_count = {}, 0
    for (id, _, table_id), sampling in zip(records, samplings, strict=True):
        indices = block_count + np.arange((unit_counts * sampling).prod(), dtype=np.int64)
        scale = samplings.max(axis=0) // sampling
        components[id] = _Component(
            tuple(sampling), tuple(scale), tables[table_id], indices.reshape(unit_counts * sampling)
        )
        block_count += len(indices)
    return components


def _plan_scan(
    header: bytes, components: dict[int, _Component], size: tuple[int, ...]
) -> tuple[Array, Array]:
    """Return the `slots` and the `units` of `decode_scan` for a start-of-scan `header`."""
    slots, units = [], []
    for index, (id, tables) in enumerate(struct.iter_unpack("2B", header[1:-3])):
        (height, width), scale, _, indices = components[id]
        if header[0] == 1:  # A scan of one component has single blocks, without the MCU padding.
            height = width = 1
            indices = indices[: -(-size[0] // (8 * scale[0])), : -(-size[1] // (8 * scale[1]))]
        grid = indices.reshape(len(indices) // height, height, -1, width).swapaxes(1, 2)
        units.append(grid.reshape(-1, height * width))
        slots += [(index, tables >> 4 & 3, 4 + (tables & 3))] * (height * width)
    return np.array(slots, np.int64), np.ascontiguousarray(np.hstack(units))


def _decode_coefficients(
    segments: list[Segment], components: dict[int, _Component], size: tuple[int, ...]
) -> Array:
    block_count = sum(component.block_indices.size for component in components.values())
    coefficients = np.zeros((block_count, 64), np.int16)
    lookup, restart_interval = np.zeros((8, 2**16), np.uint16), 0
    is_progressive = any(segment.marker == markers.SOF2 for segment in segments)
    for marker, content, scan_data, _ in segments:
        if marker == markers.DRI:
            restart_interval = int.from_bytes(content)
        elif marker == markers.DHT:
            for table, codes in iter_huffman_codes(content):
                for symbol, code, length in codes:
                    shift = 16 - length
                    lookup[table, code << shift : (code + 1) << shift] = 256 * length + symbol
        elif marker == markers.SOS:
            intervals = [
                part.replace(b"\xff\0", b"\xff")
                for part in re.split(rb"\xff[\xd0-\xd7]", scan_data)
            ]
            band = (content[-3], min(content[-2], 63), *divmod(content[-1], 16))
            decode_scan(
                np.frombuffer(b"".join([*intervals, bytes(3)]), np.uint8),
                np.cumsum([0, *map(len, intervals)], dtype=np.int64),
                restart_interval or block_count,
                lookup,
                *_plan_scan(content, components, size),
                band if is_progressive else (0, 63, 0, 0),
                coefficients,
            )
    return coefficients


def _encode_coefficients(
    coefficients: Array,
    components: dict[int, _Component],
    huffman_segments: list[Segment],
    size: tuple[int, ...],
) -> Segment:
    codes = np.zeros((8, 256, 2), np.int64)
    for segment in huffman_segments:
        for table, entries in iter_huffman_codes(segment.content):
            for symbol, code, length in entries:
                codes[table, symbol] = code, length
    selectors = [(id, 0x11 if index else 0) for index, id in enumerate(components)]
    header = bytes([len(components), *np.ravel(selectors).tolist(), 0, 63, 0])
    # The tables have no codes for larger values, which only a damaged file contains.
    np.clip(coefficients[:, 0], -_MAX_COEFFICIENT - 1, _MAX_COEFFICIENT, out=coefficients[:, 0])
    np.clip(coefficients[:, 1:], -_MAX_COEFFICIENT, _MAX_COEFFICIENT, out=coefficients[:, 1:])
    output = np.zeros(4 * np.count_nonzero(coefficients) + 12 * len(coefficients), np.uint8)
    bit_count = encode_scan(coefficients, codes, *_plan_scan(header, components, size), output)
    output[(bit_count - 1) // 8] |= (1 << -bit_count % 8) - 1
    scan_data = output[: -(-bit_count // 8)].tobytes().replace(b"\xff", b"\xff\0")
    return Segment(markers.SOS, header, scan_data)


def _get_standard_huffman_segments() -> list[Segment]:
    """Return the tables of T.81 annex K, which have a code for every symbol."""
    encoded = io.BytesIO()
    Image.new("RGB", (1, 1)).save(encoded, "JPEG")
    return [s for s in parse_segments(encoded.getvalue())[0] if s.marker == markers.DHT]


def _get_color_transform(
    source: list[Segment], components: dict[int, _Component]
) -> tuple[Array, Array]:
    """Return the matrix and the offsets that map pixels to level-shifted components."""
    adobe_transform = next(iter_payloads(source, markers.APP14, b"Adobe"), b"")[6:7]
    weights, offsets = np.eye(len(components)), np.full(len(components), -128.0)
    if len(components) == 4:  # Ink is stored inverted.
        weights, offsets = -weights, offsets + 255
    is_rgb = adobe_transform == b"\0" or bytes(components) == b"RGB"
    if (len(components) == 3 and not is_rgb) or (len(components) == 4 and adobe_transform == b"\2"):
        weights[:3, :3], offsets[:3] = _RGB_TO_YCBCR, (-128, 0, 0)
    return weights, offsets


def _extract_blocks(pixels: Array, blocks: Array, scale: tuple[int, int]) -> Array:
    """Return the (N, 8, 8, S) subsampled pixels of `blocks`, repeating those at the border."""
    rows, columns = (
        np.minimum(
            8 * factor * blocks[:, axis, None] + np.arange(8 * factor), pixels.shape[axis] - 1
        )
        for axis, factor in enumerate(scale)
    )
    samples = pixels[rows[:, :, None], columns[:, None]]
    shape = (len(blocks), 8, scale[0], 8, scale[1], pixels.shape[2])
    means: Array = samples.reshape(shape).mean(axis=(2, 4))
    return means
