"""Huffman coding of JPEG's DCT coefficients (ITU-T T.81, annexes F and G).

Coefficients are int16 rows of 64 in zigzag order. A scan lists its blocks as a 2-D array of row
indices, with one row for each minimum coded unit (MCU).
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel

# Numba's int() would keep a narrow or literal type.
_to_int64: Callable[[Any], int] = cast(Any, np.int64)


def iter_huffman_codes(content: bytes) -> Iterator[tuple[int, list[tuple[int, int, int]]]]:
    """Yield the index (4 × class + id) and the (symbol, code, length) of each table in a DHT."""
    while content:
        counts, codes, code = content[1:17], [], 0
        symbols = iter(content[17:])
        for length, count in enumerate(counts, 1):
            codes += [(next(symbols), code + index, length) for index in range(count)]
            code = (code + count) * 2
        yield 4 * (content[0] >> 4) + (content[0] & 3), codes
        content = content[17 + sum(counts) :]


@compile_kernel
def _read_bits(data: Array, position: int, count: int) -> int:
    """Return up to 16 bits at the bit `position`. `data` ends with three bytes of padding."""
    index = min(position >> 3, len(data) - 3)
    window = (
        _to_int64(data[index]) << 16 | _to_int64(data[index + 1]) << 8 | _to_int64(data[index + 2])
    )
    return window >> (24 - (position & 7) - count) & ((1 << count) - 1)


@compile_kernel
def _read_signed(data: Array, position: int, count: int) -> int:
    value = _read_bits(data, position, count)
    return value if 2 * value >= 1 << count else value + 1 - (1 << count)


@compile_kernel
def _refine_band(
    data: Array, position: int, block: Array, index: int, last: int, zero_count: int, bit: int
) -> tuple[int, int]:
    """Add a correction bit to non-zero coefficients until `zero_count` zeros have been skipped."""
    while index <= last and (block[index] or zero_count):
        if block[index]:
            block[index] += _read_bits(data, position, 1) * (bit if block[index] > 0 else -bit)
            position += 1
        else:
            zero_count -= 1
        index += 1
    return position, index


@compile_kernel
def decode_scan(
    data: Array,
    restart_offsets: Array,
    restart_interval: int,
    lookup: Array,
    slots: Array,
    units: Array,
    band: tuple[int, int, int, int],
    coefficients: Array,
) -> None:
    """Decode a sequential or progressive scan of unstuffed `data` into `coefficients`.

    `lookup[table, bits]` is 256 × length + symbol for 16 bits. `slots` holds the component, the DC
    table and the AC table of each block of an MCU. `band` is (Ss, Se, Ah, Al).
    """
    first, last, is_refinement, shift = band
    predictions, position, empty_block_count = np.zeros(4, np.int64), 0, 0
    for unit in range(len(units)):
        if unit % restart_interval == 0:
            position = 8 * restart_offsets[min(unit // restart_interval, len(restart_offsets) - 1)]
            predictions[:] = empty_block_count = 0
        for slot in range(len(slots)):
            block, component = coefficients[units[unit, slot]], slots[slot, 0]
            if first == 0 and is_refinement:
                block[0] |= _read_bits(data, position, 1) << shift
                position += 1
            elif first == 0:
                entry = _to_int64(lookup[slots[slot, 1], _read_bits(data, position, 16)])
                predictions[component] += _read_signed(data, position + (entry >> 8), entry & 15)
                position += (entry >> 8) + (entry & 15)
                block[0] = predictions[component] << shift
            index = max(first, 1)
            while index <= last and not empty_block_count:
                entry = _to_int64(lookup[slots[slot, 2], _read_bits(data, position, 16)])
                position, run, size = position + (entry >> 8), entry >> 4 & 15, entry & 15
                if size == 0 and run < 15:
                    empty_block_count = (1 << run) + _read_bits(data, position, run)
                    position += run
                    break
                value = _read_signed(data, position, size)
                position += size
                if is_refinement:
                    position, index = _refine_band(
                        data, position, block, index, last, run, 1 << shift
                    )
                else:
                    index += run
                if value and index <= last:
                    block[index] = value << shift
                index += 1
            if empty_block_count:
                empty_block_count -= 1
                if is_refinement:
                    position, _ = _refine_band(data, position, block, index, last, 64, 1 << shift)


@compile_kernel
def _write_value(output: Array, position: int, codes: Array, run: int, value: int) -> int:
    """Write the symbol for `run` zeros before `value`, then its bits; return the new position."""
    size = 0
    while abs(value) >> size:
        size += 1
    code, length = codes[16 * run + size, 0], codes[16 * run + size, 1] + size
    bits = code << size | (value if value > 0 else value - 1) & ((1 << size) - 1)
    window = bits << (40 - (position & 7) - length)
    for index in range(((position & 7) + length + 7) >> 3):
        output[(position >> 3) + index] |= window >> (32 - 8 * index) & 255
    return position + _to_int64(length)


@compile_kernel
def encode_scan(
    coefficients: Array, codes: Array, slots: Array, units: Array, output: Array
) -> int:
    """Encode a sequential scan into the zeroed `output`, unstuffed; return the bit count.

    `codes[table, symbol]` is (code, length).
    """
    predictions, position = np.zeros(4, np.int64), _to_int64(0)
    for unit in range(len(units)):
        for slot in range(len(slots)):
            block, component = coefficients[units[unit, slot]], slots[slot, 0]
            dc_codes, ac_codes, run = codes[slots[slot, 1]], codes[slots[slot, 2]], _to_int64(0)
            zero = _to_int64(0)  # Numba would compile one specialization for each literal.
            position = _write_value(
                output, position, dc_codes, zero, block[0] - predictions[component]
            )
            predictions[component] = block[0]
            for index in range(1, 64):
                if block[index] == 0:
                    run += 1
                    continue
                for _ in range(run >> 4):
                    position = _write_value(output, position, ac_codes, zero + 15, zero)
                position = _write_value(
                    output, position, ac_codes, run & 15, _to_int64(block[index])
                )
                run = zero
            if run:
                position = _write_value(output, position, ac_codes, zero, zero)
    return position
