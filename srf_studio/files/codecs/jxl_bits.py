"""The bit fields and the entropy coding of JPEG XL (ISO/IEC 18181-1, annexes B and C)."""

from collections.abc import Iterator

_PrefixCode = dict[tuple[int, int], int]
"""Symbols by the bit count and the value of their code, least significant bit first."""

_ANS_BITS = 12
_REPEAT_LOG_COUNT = 13
_LOG_COUNT_CODE: _PrefixCode = {
    code: symbol
    for symbol, code in enumerate(
        zip(
            (5, 4, 4, 4, 4, 4, 3, 3, 3, 3, 3, 6, 7, 7),
            (17, 11, 15, 3, 9, 7, 4, 2, 5, 6, 0, 33, 1, 65),
            strict=True,
        )
    )
}
_CODE_LENGTH_CODE: _PrefixCode = {(2, 0): 0, (4, 7): 1, (3, 3): 2, (2, 2): 3, (2, 1): 4, (4, 15): 5}
CODE_LENGTH_ORDER = (1, 2, 3, 4, 0, 5, 17, 6, 16, *range(7, 16))


class BitReader:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data, self.position = data, position

    def read(self, count: int = 1) -> int:
        start, self.position = self.position, self.position + count
        if self.position > 8 * len(self._data):
            raise EOFError("The codestream ends inside its header.")
        window = int.from_bytes(self._data[start >> 3 : (self.position + 7) >> 3], "little")
        return window >> (start & 7) & ((1 << count) - 1)

    def read_u32(self, *choices: int | tuple[int, int]) -> int:
        """Read one of four `choices`, each a constant or an (offset, bit count)."""
        choice = choices[self.read(2)]
        return choice if isinstance(choice, int) else choice[0] + self.read(choice[1])

    def read_u64(self) -> int:
        if (selector := self.read(2)) < 3:
            return (0, 1, 17)[selector] + self.read(4 * selector)
        value, shift = self.read(12), 12
        while shift < 64 and self.read():
            value, shift = value | self.read(min(8, 64 - shift)) << shift, shift + 8
        return value

    def read_enum(self) -> int:
        return self.read_u32(0, 1, (2, 4), (18, 6))

    def read_exponential(self, exponent_bits: int) -> int:
        if not self.read():
            return 0
        exponent = self.read(exponent_bits)
        return (1 << exponent) + self.read(exponent)

    def read_symbol(self, code: _PrefixCode) -> int:
        value = 0
        for length in range(16):
            if (length, value) in code:
                return code[length, value]
            value |= self.read() << length
        raise ValueError("The prefix code has no such symbol.")


class EntropyDecoder:
    """A stream of integers with `context_count` contexts. Construction reads its distributions."""

    def __init__(self, bits: BitReader, context_count: int) -> None:
        self._bits, self._copy_count, self._distance = bits, 0, 0
        self._history: list[int] = []
        self._first_copy_token = None
        if bits.read():
            self._first_copy_token = bits.read_u32(224, 512, 4096, (8, 15))
            self._min_copy_count = bits.read_u32(3, 4, (5, 2), (9, 8))
            self._copy_split = self._read_split(8)
            context_count += 1
        self._clusters = _read_clusters(bits, context_count)
        clusters, uses_prefix_codes = range(max(self._clusters) + 1), bits.read()
        alphabet_bits = 15 if uses_prefix_codes else 5 + bits.read(2)
        self._splits = [self._read_split(alphabet_bits) for _ in clusters]
        sizes = [bits.read_exponential(4) + 1 for _ in clusters if uses_prefix_codes]
        self._codes = [_read_prefix_code(bits, size) for size in sizes]
        counts = [_read_counts(bits) for _ in clusters if not uses_prefix_codes]
        self._tables = [list(_iter_alias_table(values, alphabet_bits)) for values in counts]
        self._state = 0 if uses_prefix_codes else bits.read(32)

    def read(self, context: int = 0) -> int:
        if not self._copy_count:
            cluster = self._clusters[context]
            token = self._read_token(cluster)
            if self._first_copy_token is None or token < self._first_copy_token:
                self._history.append(self._expand_token(token, self._splits[cluster]))
                return self._history[-1]
            excess = self._expand_token(token - self._first_copy_token, self._copy_split)
            self._copy_count, cluster = self._min_copy_count + excess, self._clusters[-1]
            distance = self._expand_token(self._read_token(cluster), self._splits[cluster]) + 1
            self._distance = min(distance, len(self._history))
        self._copy_count -= 1
        self._history.append(self._history[-self._distance] if self._distance else 0)
        return self._history[-1]

    def _read_split(self, alphabet_bits: int) -> tuple[int, int, int]:
        """Read the exponent of the first split token, and its high and low bit counts."""
        exponent = self._bits.read(alphabet_bits.bit_length())
        if exponent == alphabet_bits:
            return exponent, 0, 0
        high_count = self._bits.read(exponent.bit_length())
        return exponent, high_count, self._bits.read((exponent - high_count).bit_length())

    def _read_token(self, cluster: int) -> int:
        if self._codes:
            return self._bits.read_symbol(self._codes[cluster])
        symbol, count, offset = self._tables[cluster][self._state % (1 << _ANS_BITS)]
        self._state = count * (self._state >> _ANS_BITS) + offset
        if self._state < 1 << 16:
            self._state = self._state << 16 | self._bits.read(16)
        return symbol

    def _expand_token(self, token: int, split: tuple[int, int, int]) -> int:
        exponent, high_count, low_count = split
        if token < 1 << exponent:
            return token
        token_bits = high_count + low_count
        count = (exponent - token_bits + ((token - (1 << exponent)) >> token_bits)) % 32
        high = 1 << high_count | (token >> low_count) % (1 << high_count)
        return (high << count | self._bits.read(count)) << low_count | token % (1 << low_count)


def _read_clusters(bits: BitReader, context_count: int) -> list[int]:
    if context_count == 1:
        return [0]
    if bits.read():
        width = bits.read(2)
        return [bits.read(width) for _ in range(context_count)]
    uses_move_to_front, decoder, order = bits.read(), EntropyDecoder(bits, 1), list(range(256))
    clusters = []
    for _ in range(context_count):
        clusters.append(order[index := decoder.read()])
        if uses_move_to_front:
            order.insert(0, order.pop(index))
    return clusters


def _read_prefix_code(bits: BitReader, size: int) -> _PrefixCode:
    """Read a prefix code in Brotli's format (RFC 7932, section 3)."""
    if size == 1:
        return {(0, 0): 0}
    if (skipped_count := bits.read(2)) == 1:
        symbols = [bits.read((size - 1).bit_length()) for _ in range(bits.read(2) + 1)]
        shapes = ((1,), (1, 1), (1, 2, 2), (2, 2, 2, 2), (1, 2, 3, 3))
        shape = shapes[len(symbols) - 1 + (len(symbols) == 4 and bits.read())]
        return _build_prefix_code(dict(zip(symbols, shape, strict=True)))
    lengths_by_symbol: dict[int, int] = {}
    for symbol in CODE_LENGTH_ORDER[skipped_count:]:
        if sum(32 >> length for length in lengths_by_symbol.values() if length) < 32:
            lengths_by_symbol[symbol] = bits.read_symbol(_CODE_LENGTH_CODE)
    length_code, lengths = _build_prefix_code(lengths_by_symbol), list[int]()
    space, last_length, last_symbol, repeat_count = 1 << 15, 8, 0, 0
    while len(lengths) < size and space > 0:
        symbol = length = bits.read_symbol(length_code)
        count = 1
        if symbol >= 16:
            old_count, extra_bits = repeat_count if symbol == last_symbol else 0, symbol - 14
            repeat_count = (max(old_count - 2, 0) << extra_bits) + bits.read(extra_bits) + 3
            length, count = last_length if symbol == 16 else 0, repeat_count - old_count
        lengths += [length] * count
        space -= count * (1 << 15 >> length) if length else 0
        last_length, last_symbol = length or last_length, symbol
    return _build_prefix_code(dict(enumerate(lengths)))


def _build_prefix_code(lengths_by_symbol: dict[int, int]) -> _PrefixCode:
    entries = sorted((length, symbol) for symbol, length in lengths_by_symbol.items() if length)
    if len(entries) == 1:
        return {(0, 0): entries[0][1]}
    code, position = {}, 0
    for length, symbol in entries:
        code[length, int(f"{position:015b}"[:length][::-1], 2)] = symbol
        position += 1 << 15 >> length
    return code


def _read_counts(bits: BitReader) -> list[int]:
    """Read the symbol counts of an ANS distribution, which sum to 4096."""
    total = 1 << _ANS_BITS
    if bits.read():
        symbols = [bits.read_exponential(3) for _ in range(bits.read() + 1)]
        first_count = bits.read(_ANS_BITS) if len(symbols) == 2 else total
        by_symbol = dict(zip(symbols, (first_count, total - first_count), strict=False))
        return [by_symbol.get(symbol, 0) for symbol in range(max(symbols) + 1)]
    if bits.read():
        size = bits.read_exponential(3) + 1
        return [total // size + (symbol < total % size) for symbol in range(size)]
    width = next((width for width in range(3) if not bits.read()), 3)
    precision, size = (1 << width) + bits.read(width) - 1, bits.read_exponential(3) + 3
    log_counts: list[int] = []  # -1 repeats the previous count.
    while len(log_counts) < size:
        value = bits.read_symbol(_LOG_COUNT_CODE)
        log_counts += (
            [-1] * (bits.read_exponential(3) + 4) if value == _REPEAT_LOG_COUNT else [value]
        )
    counts, implied_symbol = [0] * size, log_counts.index(max(log_counts))
    for symbol, value in enumerate(log_counts[:size]):
        if value < 0:
            counts[symbol] = counts[symbol - 1]
        elif value and symbol != implied_symbol:
            width = min(max(precision - (_ANS_BITS + 1 - value) // 2, 0), value - 1)
            counts[symbol] = (1 << width | bits.read(width)) << (value - 1 - width)
    counts[implied_symbol] = total - sum(counts)
    return counts


def _iter_alias_table(counts: list[int], alphabet_bits: int) -> Iterator[tuple[int, int, int]]:
    """Yield the symbol, its count and the offset for each of the 4096 values of the ANS state."""
    if (total := 1 << _ANS_BITS) in counts:
        yield from ((counts.index(total), total, offset) for offset in range(total))
        return
    size = total >> alphabet_bits
    cutoffs = counts + [0] * ((1 << alphabet_bits) - len(counts))
    overfull = [index for index, count in enumerate(cutoffs) if count > size]
    underfull = [index for index, count in enumerate(cutoffs) if count < size]
    aliases = {}
    while overfull:
        donor, bucket = overfull.pop(), underfull.pop()
        cutoffs[donor] -= size - cutoffs[bucket]
        aliases[bucket] = donor, cutoffs[donor] - cutoffs[bucket]
        if cutoffs[donor] != size:
            (overfull if cutoffs[donor] > size else underfull).append(donor)
    for bucket, cutoff in enumerate(cutoffs):
        for position in range(size):
            symbol, offset = (bucket, 0) if position < cutoff else aliases[bucket]
            yield symbol, counts[symbol], offset + position
