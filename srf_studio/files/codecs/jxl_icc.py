"""The compressed ICC profile in a JPEG XL codestream (ISO/IEC 18181-1, annex E.4)."""

import io
import struct
from collections.abc import Iterator

from srf_studio.files.codecs.jxl_bits import CODE_LENGTH_ORDER, BitReader, EntropyDecoder

_HEADER_BYTES, _MAX_PROFILE_BYTES, _CONTEXT_COUNT = 128, 2**22, 41
_XYZ_TAGS = b"rXYZ gXYZ bXYZ kXYZ wtpt bkpt lumi".split()
_TAG_NAMES = (
    b"rTRC rXYZ cprt wtpt bkpt rXYZ gXYZ bXYZ kXYZ rTRC gTRC bTRC kTRC chad desc chrm dmnd dmdd"
    b" lumi"
).split()
_TYPE_NAMES = b"XYZ ,desc,text,mluc,para,curv,sf32,gbd ".split(b",")
_PLATFORMS = {41: (b"APPL", b"MSFT"), 42: (b"SGI ", b"SUNW")}
"""The platform signatures, by the position from which they are predicted."""
_INSERT, _PREDICT, _XYZ, _FIRST_TYPE = 1, 4, 10, 16
_PREDICTOR_WEIGHTS = ((1,), (2, -1), (3, -3, 1))


def read_icc_profile(bits: BitReader) -> bytes:
    if (length := bits.read_u64()) > _MAX_PROFILE_BYTES:
        raise NotImplementedError(f"an ICC profile of {length} bytes")
    decoder, encoded = EntropyDecoder(bits, _CONTEXT_COUNT), bytearray()
    for index in range(length):
        context = _get_context(encoded[-1], encoded[-2]) if index > _HEADER_BYTES else 0
        encoded.append(decoder.read(context))
    data = io.BytesIO(encoded)
    size, commands = _read_varint(data), io.BytesIO(data.read(_read_varint(data)))
    profile = bytearray()
    for residual in data.read(min(size, _HEADER_BYTES)):
        profile.append((residual + _predict_header(profile, size)[len(profile)]) % 256)
    if size > _HEADER_BYTES and (tag_count := _read_varint(commands) - 1) >= 0:
        profile += tag_count.to_bytes(4) + b"".join(_iter_tags(commands, data, tag_count))
    while command := commands.read(1):
        _execute_command(command[0], commands, data, profile)
    if len(profile) != size:
        raise ValueError(f"The ICC profile has {len(profile)} bytes instead of {size}.")
    return bytes(profile)


def iter_icc_fields(profile: bytes) -> Iterator[tuple[int, int]]:
    """Yield the value and the bit count of each field that stores `profile`, uncompressed."""
    commands = bytes([0, _INSERT]) + _pack_varint(len(profile) - _HEADER_BYTES)
    residuals = bytes(
        (value - _predict_header(profile[:index], len(profile))[index]) % 256
        for index, value in enumerate(profile[:_HEADER_BYTES])
    )
    encoded = _pack_varint(len(profile)) + _pack_varint(len(commands)) + commands
    encoded += residuals + profile[_HEADER_BYTES:]
    yield from ((3, 2), (len(encoded) % 4096, 12))
    for shift in range(12, len(encoded).bit_length(), 8):
        yield from ((1, 1), (len(encoded) >> shift & 255, 8))
    yield 0, 1
    # No copies, one cluster, a prefix code, unsplit tokens, 256 symbols, and 8 bits for each.
    yield from ((0, 1), (1, 3), (1, 1), (15, 4), (1, 1), (7, 4), (127, 7), (0, 2))
    yield from ((7, 4) if symbol == 8 else (0, 2) for symbol in CODE_LENGTH_ORDER)
    bit_reversal = bytes(int(f"{value:08b}"[::-1], 2) for value in range(256))
    yield int.from_bytes(encoded.translate(bit_reversal), "little"), 8 * len(encoded)


def _get_context(previous: int, before_previous: int) -> int:
    def classify_byte(value: int, classes: dict[int, int], low: int, high: int, other: int) -> int:
        if (character := bytes([value])).isalpha() or character in b"0123456789.,":
            return int(not character.isalpha())
        return classes.get(value, low if value < 16 else high if value > 240 else other)

    first_class = classify_byte(previous, {0: 2, 1: 3, 255: 6}, 4, 5, 7)
    return 1 + first_class + 8 * classify_byte(before_previous, {}, 2, 3, 4)


def _predict_header(known: bytes | bytearray, size: int) -> bytes:
    platform = next(
        (
            name
            for position, names in _PLATFORMS.items()
            for name in names
            if len(known) >= position and name.startswith(known[40:position])
        ),
        b"",
    )
    illuminant = (0xF6D6, 0x10000, 0xD32D)
    fields = (size, 4, b"mntrRGB XYZ ", b"acsp", platform, *illuminant, bytes(known[4:8]))
    return struct.pack(">L4xB3x12s12x4s4s24x3L4s44x", *fields)


def _iter_tags(commands: io.BytesIO, data: io.BytesIO, tag_count: int) -> Iterator[bytes]:
    start, size = _HEADER_BYTES + 12 * tag_count, 0
    while code := (command := int.from_bytes(commands.read(1))) & 63:
        name = data.read(4) if code == 1 else _TAG_NAMES[code - 2]
        start = _read_varint(commands) if command & 64 else start + size
        size = _read_varint(commands) if command & 128 else 20 if name in _XYZ_TAGS else size
        yield struct.pack(">4sLL", name, start, size)
        for index, channel in enumerate((b"g", b"b") if code in (2, 3) else (), 1):
            yield struct.pack(">4sLL", channel + name[1:], start + index * size * (code - 2), size)


def _execute_command(
    command: int, commands: io.BytesIO, data: io.BytesIO, profile: bytearray
) -> None:
    if command < _PREDICT:
        profile += _interleave_bytes(data.read(_read_varint(commands)), 2 ** (command - 1))
    elif command == _PREDICT:
        flags = commands.read(1)[0]
        width, weights = (flags & 3) + 1, _PREDICTOR_WEIGHTS[flags >> 2 & 3]
        stride = _read_varint(commands) if flags & 16 else width
        residuals = _interleave_bytes(data.read(_read_varint(commands)), width)
        for start in range(0, len(residuals), width):
            offsets = (len(profile) - distance * stride for distance in (1, 2, 3))
            value = sum(
                weight * int.from_bytes(profile[offset : offset + width])
                for weight, offset in zip(weights, offsets, strict=False)
            )
            pairs = zip(
                (value % 256**width).to_bytes(width), residuals[start : start + width], strict=False
            )
            profile += bytes(sum(pair) % 256 for pair in pairs)
    elif command == _XYZ:
        profile += b"XYZ \0\0\0\0" + data.read(12)
    else:
        profile += _TYPE_NAMES[command - _FIRST_TYPE] + bytes(4)


def _interleave_bytes(data: bytes, width: int) -> bytes:
    height = -(-len(data) // width)
    return b"".join(data[row::height] for row in range(height))


def _read_varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        value |= ((byte := stream.read(1)[0]) & 127) << shift
        if byte < 128:
            break
    return value


def _pack_varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _pack_varint(value >> 7)
