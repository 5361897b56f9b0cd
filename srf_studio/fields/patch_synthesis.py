"""Texture synthesis under a guide, coarse to fine (Wexler et al. 2007; Darabi et al. 2012)."""

from collections.abc import Iterator

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Mask
from srf_studio.fields.hole_guide import HoleGuide
from srf_studio.fields.patch_level import PatchLevel, blur_image, find_source_patches
from srf_studio.fields.patch_match import COLOR_COUNT

ESTIMATE_COUNT = 5
"""The number of estimates that `synthesize_texture` yields."""
_COARSEST_DEPTH_PIXELS = 12
_MIN_SOURCE_PATCHES = 200
_CHANNEL_WEIGHTS = np.array([1, 1.5, 1.5], np.float32)
_AMPLITUDE_WEIGHT = 2.0
_AMPLITUDE_EXCESS = 0.45  # Compensates for the patch distance, which favors smooth patches.
_MAX_CHANGE_PER_AMPLITUDE = 2.0
_GUIDE_SIGMA, _DRIFT_SIGMA = 3.0, 2.0
_GLOBAL_ITERATION_COUNT = 6
# The fraction of its difference from the target's mean by which each channel of a patch is shifted.
_DETAIL_BIAS_FRACTIONS = 1, 1, 1
_LAYOUT_BIAS_FRACTIONS = 1, 0.6, 0.6  # Full shifts would accumulate into false colors.
_SOURCE_BIAS_FRACTIONS = 0.5, 0.3, 0.3


def synthesize_texture(
    guide: HoleGuide, hole: Mask, seed: int, source: Mask | None = None
) -> Iterator[tuple[Array, float]]:
    """Yield successive (C, H, W) fills of `hole`, each with its mean squared patch distance.

    With `source`, patches are copied from that region only, and their colors override the guide's.
    Each fill is the same array, updated in place.
    """
    rng, fill = np.random.default_rng(seed), guide.structure.copy()
    levels = _build_pyramid(guide, hole, guide.is_excluded if source is None else hole | ~source)
    if not levels:
        yield from [(fill, 0.0)] * ESTIMATE_COUNT
        return
    schedule = [
        (octave, index, count)
        for octave in reversed(range(len(levels)))
        for count in [_get_iteration_count(levels, octave, guide.reduction)]
        for index in range(count)
    ]
    yielded_steps = np.linspace(0, len(schedule) - 1, ESTIMATE_COUNT).round().tolist()
    finest = levels[0]
    layout_fractions = _LAYOUT_BIAS_FRACTIONS if source is None else _SOURCE_BIAS_FRACTIONS
    for step, (octave, index, count) in enumerate(schedule):
        level, is_coarsest, is_last = levels[octave], octave == len(levels) - 1, index == count - 1
        is_global = count >= _GLOBAL_ITERATION_COUNT
        bias_fractions = layout_fractions if is_global else _DETAIL_BIAS_FRACTIONS
        if index == 0:
            level.initialize_matches(rng, None if is_coarsest else levels[octave + 1])
            inherited = level.get_estimate() if octave and not is_global else None
            if is_coarsest:
                level.search_matches(rng, is_global=True)
            else:
                level.set_estimate(level.compute_votes(bias_fractions, is_sharp=True))
        distance = level.search_matches(rng, is_global=is_global)
        estimate = level.compute_votes(bias_fractions, is_sharp=is_last)
        if inherited is not None:
            # Fully shifted patches let the colors drift from those of the coarser level.
            estimate -= blur_image((estimate - inherited) * level.hole[..., None], _DRIFT_SIGMA)
        if is_last:
            estimate = level.remove_seam(estimate)
        if source is None and is_global:
            estimate = _constrain_to_guide(level, estimate, 2 ** (len(levels) - 1 - octave))
        level.set_estimate(estimate)
        for _ in range(yielded_steps.count(step)):
            upsampled = finest.guide + level.upsample_change(finest.region, octave)
            for channel, values in enumerate(fill):
                values[finest.region.slices] = upsampled[..., channel] / _CHANNEL_WEIGHTS[channel]
            yield fill, distance


def _get_iteration_count(levels: list[PatchLevel], octave: int, guide_reduction: float) -> int:
    """Levels that the guide resolves determine the layout; finer ones only add detail."""
    if octave == len(levels) - 1 or 2**octave * 1.5 >= guide_reduction:
        return _GLOBAL_ITERATION_COUNT
    return 2 if levels[octave].is_dense else 1


def _constrain_to_guide(level: PatchLevel, estimate: Array, coarsest_pixel_size: int) -> Array:
    """Return `estimate` with the guide's low frequencies, its edges and its texture amplitude."""
    change = np.where(level.hole[..., None], estimate - level.guide, np.float32(0))
    change -= blur_image(change, _GUIDE_SIGMA * coarsest_pixel_size)

    # Restore the guide's detail where the change cancels it. Uncorrelated texture is unaffected.
    guide_detail = level.guide - blur_image(level.guide, 2)
    covariance, variance, change_energy = (
        blur_image(np.einsum("ijk,ijk->ij", first, second), 3)
        for first, second in (
            (change, guide_detail),
            (guide_detail, guide_detail),
            (change, change),
        )
    )
    change += (-covariance / (variance + 1)).clip(0, 1)[..., None] * guide_detail

    # Attenuate structure that is copied into a region which the guide predicts to be smooth.
    max_change = _MAX_CHANGE_PER_AMPLITUDE / _AMPLITUDE_WEIGHT * level.amplitude + 0.5
    change *= np.minimum(max_change / np.sqrt(change_energy + 1e-6), 1)[..., None]
    result: Array = level.guide + change
    return result


def _build_pyramid(guide: HoleGuide, hole: Mask, is_excluded: Mask) -> list[PatchLevel]:
    """Return levels, finest first, until patches span `hole` or too few source patches remain."""
    colors = [
        channel * weight for channel, weight in zip(guide.structure, _CHANNEL_WEIGHTS, strict=False)
    ]
    colors += [np.zeros_like(colors[0])] * (COLOR_COUNT - len(colors))
    amplitude = cv2.resize(guide.amplitude * np.float32(_AMPLITUDE_WEIGHT), hole.shape[::-1])
    # Below the guide's scale, detail is inherited instead of matched, and loses less contrast.
    gain = 1 + _AMPLITUDE_EXCESS / guide.reduction
    image = cv2.merge([*colors, np.where(hole, amplitude * np.float32(gain), amplitude)])
    depth = cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, 3).max()
    levels: list[PatchLevel] = []
    while np.count_nonzero(is_source := find_source_patches(is_excluded)) >= (
        _MIN_SOURCE_PATCHES if levels else 1
    ):
        levels.append(PatchLevel(image, hole, is_source))
        if depth <= _COARSEST_DEPTH_PIXELS * 2 ** (len(levels) - 1):
            break
        image = cv2.pyrDown(image)
        hole, is_excluded = (
            cv2.pyrDown(mask.view(np.uint8) * np.uint8(255)) > 64 for mask in (hole, is_excluded)
        )
    return levels
