"""PatchMatch (Barnes et al. 2009) on a grid of target patches, with a color bias per patch.

An image is float32 (H, W, 4): three color channels and the texture amplitude, so that a patch's
row is 32 contiguous values. A patch's position is the flat index of its top-left pixel. `means`
holds the mean of the patch at each position, in the layout of the image.
"""

import numpy as np

from srf_studio.core.arrays import Array
from srf_studio.core.compiled import compile_kernel

PATCH_SIZE = 8
CHANNEL_COUNT = 4
COLOR_COUNT = 3
_BIAS_DISCOUNT = 0.6  # The fraction of a difference in mean color that is free of cost.
_INCOHERENCE_PENALTY = 1.1  # Favors a neighbor's offset, since coherent regions stay sharp.


@compile_kernel
def _compute_patch_distance(
    values: Array, means: Array, width: int, first: int, second: int, limit: float
) -> float:
    bias = np.float32(0)
    for channel in range(COLOR_COUNT):
        bias += (
            means[first * CHANNEL_COUNT + channel] - means[second * CHANNEL_COUNT + channel]
        ) ** 2
    bias *= np.float32(PATCH_SIZE**2)
    if bias * (1 - _BIAS_DISCOUNT) >= limit:
        return np.inf
    total = np.float32(-_BIAS_DISCOUNT * bias)
    # A trip count that is unknown at compile time is vectorized instead of unrolled.
    length = np.uint64(min(width, PATCH_SIZE) * CHANNEL_COUNT)
    for row in range(PATCH_SIZE):
        first_offset = np.uint64((first + row * width) * CHANNEL_COUNT)
        second_offset = np.uint64((second + row * width) * CHANNEL_COUNT)
        for i in range(length):
            difference = values[first_offset + i] - values[second_offset + i]
            total += difference * difference
        if total >= limit:
            break
    return max(float(total), 0.0)


@compile_kernel
def improve_matches(
    image: Array,
    means: Array,
    is_source: Array,
    sources: Array,
    targets: Array,
    neighbors: Array,
    matches: Array,
    costs: Array,
    search_radius: int,
    seed: int,
) -> None:
    """Update `matches` and `costs` in a forward and a backward pass over `targets`.

    `neighbors[direction, index]` holds two indices into `targets` that precede `index` in that
    direction. Each target also tries one of `sources`, unless that is empty.
    """
    height, width, _ = image.shape
    values, means = image.reshape(-1), means.reshape(-1)
    state = seed % 2147483646 + 1
    for visit in range(2 * len(targets)):
        direction = visit // len(targets)
        index = 2 * len(targets) - 1 - visit if direction else visit
        target, best = targets[index], matches[index]
        cost = (
            costs[index]
            if direction
            else _compute_patch_distance(values, means, width, target, best, np.inf)
        )
        for neighbor in neighbors[direction, index]:
            match = matches[neighbor] + target - targets[neighbor]
            if match != best and 0 <= match < len(is_source) and is_source[match]:
                distance = _compute_patch_distance(values, means, width, target, match, cost)
                if distance < cost:
                    best, cost = match, distance
        radius = 2 * search_radius if len(sources) else search_radius
        while radius >= 1:
            state = state * 48271 % 2147483647
            if radius > search_radius:
                match = sources[state % len(sources)]
            else:
                row = best // width + state % (2 * radius + 1) - radius
                column = best % width + (state >> 15) % (2 * radius + 1) - radius
                match = min(max(row, 0), height - 1) * width + min(max(column, 0), width - 1)
            if match != best and is_source[match]:
                limit = cost / _INCOHERENCE_PENALTY
                distance = _compute_patch_distance(values, means, width, target, match, limit)
                if distance < limit:
                    best, cost = match, distance
            radius //= 2
        matches[index], costs[index] = best, cost


@compile_kernel
def accumulate_patch_votes(
    image: Array,
    targets: Array,
    matches: Array,
    biases: Array,
    weights: Array,
    window: Array,
    top: int,
    left: int,
    sums: Array,
) -> None:
    """Add each matched patch plus its bias to `sums`, weighted by `weights` and by `window`.

    `sums` covers the image from (`top`, `left`); its last channel receives the total weight.
    """
    width = image.shape[1]
    for index in range(len(targets)):
        target_row, target_column = targets[index] // width - top, targets[index] % width - left
        match_row, match_column = matches[index] // width, matches[index] % width
        bias = biases[index]
        for row in range(PATCH_SIZE):
            source = image[match_row + row, match_column : match_column + PATCH_SIZE]
            output = sums[target_row + row, target_column : target_column + PATCH_SIZE]
            for column in range(PATCH_SIZE):
                weight = weights[index] * window[row, column]
                for channel in range(COLOR_COUNT):
                    output[column, channel] += weight * (source[column, channel] + bias[channel])
                output[column, COLOR_COUNT] += weight
