"""Inference in the dust and scratch detection network."""

from collections.abc import Iterator

import cv2
import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.runtime import apply_augmented, load_result_network, pad_to_multiple

SIZE_MULTIPLE = 16
_SECOND_AUGMENTATION = 5
_UNCERTAIN_LOGITS = -1.5, 8.0
_CELL_SIZE, _REGION_RADIUS_CELLS, _REGION_MARGIN = 8, 2, 8
_MAX_REGION_COUNT = 10  # Limits the second augmentation to 7% of a full tile's cost.
_MIN_REGION_ENERGY = 0.05
_SHARP_THRESHOLD, _SCAN_THRESHOLD = 0.55, 0.75
_DILATION_LOGIT_THRESHOLD = 3.0
_SCRATCH_KERNEL = np.ones((5, 5), np.uint8)
_MIN_SCRATCH_CONTRAST, _MAX_SCRATCH_LOGIT = 64, 4


def build_detector_input(channels: Array) -> Array:
    """Return the three opponent channels and high-pass luminance, which shows faint defects."""
    maps = np.zeros((4, *channels.shape[1:]), np.float32)
    maps[: len(channels)] = channels
    detail = (maps[0] - cv2.GaussianBlur(maps[0], (0, 0), 3)) / 8
    maps[0] = (maps[0] / 64 - 2).clip(-3, 3)
    maps[1:3] /= 24
    # This is `np.arcsinh`, which is several times slower without AVX-512.
    np.copysign(np.log(np.abs(detail) + np.sqrt(detail * detail + 1)), detail, out=maps[3])
    return maps.clip(-5, 5, out=maps)


def compute_defect_logits(model: ModelFile, channels: Array) -> tuple[Array, float]:
    """Return the (H, W) defect logits of `channels`, and the probability that they are a scan.

    `channels` are in working units. Where the logits are uncertain, they are the mean of two
    augmentations, whose errors differ.
    """
    inputs = build_detector_input(channels)
    outputs = _predict_outputs(model, inputs, 0)
    # Smooth regions are ambiguous, so the whole input is classified as sharp or scanned.
    scan_probability = float(np.mean(np.tanh(outputs[2, ::3, ::3] / 2))) / 2 + 0.5
    scan_weight = compute_scan_weight(scan_probability)
    first_logits = _blend_heads(outputs, scan_weight)
    logits, bounds = first_logits.copy(), Rect.from_shape(first_logits.shape)
    for region in _find_uncertain_regions(first_logits, inputs[3]):
        window = region.expand_by(_REGION_MARGIN).intersect_with(bounds)
        outputs = _predict_outputs(model, inputs[:, *window.slices], _SECOND_AUGMENTATION)
        second_logits = _blend_heads(outputs, scan_weight)[region.relative_to(window).slices]
        logits[region.slices] = (first_logits[region.slices] + second_logits) / 2
    if scan_weight > 0.5:  # Scan defects are blurred; an unmasked edge would bleed into the fill.
        boosted = logits + _compute_scratch_logits(channels[0])
        logits = np.maximum(logits, np.minimum(boosted, _MAX_SCRATCH_LOGIT))
        is_boundary = cv2.dilate(logits, np.ones((3, 3), np.uint8)) > _DILATION_LOGIT_THRESHOLD
        logits = np.where(is_boundary, np.maximum(logits, 0), logits)
    return logits, scan_probability


def compute_scan_weight(scan_probability: float) -> float:
    """Return the weight, from 0 to 1, of the network's head for scans."""
    return float(np.interp(scan_probability, (_SHARP_THRESHOLD, _SCAN_THRESHOLD), (0, 1)))


def _compute_scratch_logits(luminance: Array) -> Array:
    """Return the added evidence of thin, very bright lines, which the network underrates."""
    contrast = cv2.morphologyEx(luminance, cv2.MORPH_TOPHAT, _SCRATCH_KERNEL)
    logits = (cv2.dilate(contrast, np.ones((3, 3), np.uint8)) - _MIN_SCRATCH_CONTRAST) / 16
    return logits.clip(0, _MAX_SCRATCH_LOGIT)


def _find_uncertain_regions(logits: Array, detail: Array) -> Iterator[Rect]:
    """Yield the squares with the most contrast at uncertain `logits`, in descending order."""
    is_uncertain = (logits > _UNCERTAIN_LOGITS[0]) & (logits < _UNCERTAIN_LOGITS[1])
    energy = pad_to_multiple(_CELL_SIZE, (detail * detail * is_uncertain)[None])[0]
    factor = 1 / _CELL_SIZE
    cells = cv2.resize(energy, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    taps = np.pad(np.ones(2 * _REGION_RADIUS_CELLS - 1), 1, constant_values=0.7)
    for _ in range(_MAX_REGION_COUNT):
        sums = cv2.sepFilter2D(cells, -1, taps, taps, borderType=cv2.BORDER_CONSTANT)
        _, max_sum, _, (column, row) = cv2.minMaxLoc(sums)
        if max_sum < _MIN_REGION_ENERGY:
            return
        region = Rect(row, column, row + 1, column + 1).expand_by(_REGION_RADIUS_CELLS)
        cells[region.intersect_with(Rect.from_shape(cells.shape)).slices] = 0
        yield Rect(*(_CELL_SIZE * edge for edge in region)).intersect_with(
            Rect.from_shape(logits.shape)
        )


def _blend_heads(outputs: Array, scan_weight: float) -> Array:
    logits: Array = cv2.addWeighted(outputs[0], 1 - scan_weight, outputs[1], scan_weight, 0)
    return logits


def _predict_outputs(model: ModelFile, inputs: Array, augmentation: int) -> Array:
    """Return the logits of a defect in a sharp image, of a defect in a scan, and of a scan."""
    network = load_result_network(model, "scores")
    results = apply_augmented(lambda x: network(picture=x), inputs, SIZE_MULTIPLE, augmentation)
    return results[0]
