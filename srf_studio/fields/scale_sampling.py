"""Sample the scale of a Gaussian scale mixture given a response, by Walker's alias method.

Each expert has one table for each bin of 1 + response² · the highest precision. The bin is the
exponent and the leading mantissa bits of that float32. `precisions` is ascending.
"""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel
from srf_studio.fields.exponential import Single

_BIN_SHIFT = 20  # Keeps 3 of the 23 mantissa bits: 8 bins per octave.
_BIN_COUNT = 256
_FIRST_BIN = int(Single(1).view(np.uint32)) >> _BIN_SHIFT
_MAX_CUTOFF = 1 - 2**-18


def build_alias_tables(heights: Array, precisions: Array) -> Array:
    """Return (filters, bins · scales) entries, each an alias scale plus a cutoff below 1."""
    bins = np.arange(_FIRST_BIN, _FIRST_BIN + _BIN_COUNT, dtype=np.uint32)
    centers = ((2 * bins + 1) << (_BIN_SHIFT - 1)).view(Single).astype(float)
    decays = (precisions - precisions[0]) / (2 * precisions[-1])
    terms = heights[:, None] * np.exp(-np.outer(centers - 1, decays))
    terms *= precisions.size / terms.sum(axis=2, keepdims=True)
    return _pair_scales(terms.reshape(-1, precisions.size)).reshape(len(heights), -1)


@compile_kernel
def _pair_scales(masses: Array) -> Array:
    """Return the table of each row of `masses`, whose mean is 1. Overwrites `masses`."""
    tables, scale_count = np.empty(masses.shape, Single), masses.shape[1]
    for row in range(len(masses)):
        mass = masses[row]
        for _ in range(scale_count):
            smallest, largest = np.argmin(mass), 0
            for scale in range(scale_count):
                if mass[largest] == np.inf or mass[largest] < mass[scale] < np.inf:
                    largest = scale
            tables[row, smallest] = largest + min(max(mass[smallest], 0), _MAX_CUTOFF)
            mass[largest] -= 1 - mass[smallest]
            mass[smallest] = np.inf
    return tables


@compile_kernel
def sample_precisions(
    responses: Array, table: Array, precisions: Array, uniforms: Array, indices: Array, out: Array
) -> None:
    """Write the precision of a sampled scale for each response to `out`. `indices` is scratch.

    The two table lookups have their own loops, so that the arithmetic between them vectorizes.
    """
    scale_count, max_precision = np.int32(precisions.size), precisions[-1]
    slot_factor = Single(scale_count)
    for i in range(responses.size):
        bits = Single(Single(1) + responses[i] * responses[i] * max_precision).view(np.uint32)
        bin_index = min(np.uint32((bits >> _BIN_SHIFT) - _FIRST_BIN), np.uint32(_BIN_COUNT - 1))
        indices[i] = bin_index * scale_count + np.int32(uniforms[i] * slot_factor)
    for i in range(responses.size):
        out[i] = table[indices[i]]
    for i in range(responses.size):
        position = uniforms[i] * slot_factor
        slot, alias = np.int32(position), np.int32(out[i])
        indices[i] = slot if position - Single(slot) < out[i] - Single(alias) else alias
    for i in range(responses.size):
        out[i] = precisions[indices[i]]
