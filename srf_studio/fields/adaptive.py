"""Inference in the adaptive denoising field, defined in `learn.networks.denoising_field`."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from srf_studio.analysis.color import convert_from_opponent
from srf_studio.analysis.noise import PlaneNoise
from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.fields.adaptive_inputs import (
    CONTEXT_STEP,
    SIZE_MULTIPLE,
    compute_context_maps,
    describe_noise,
)
from srf_studio.fields.model_file import ModelFile
from srf_studio.fields.runtime import (
    apply_augmented,
    load_network,
    load_result_network,
    pad_to_multiple,
)

CHANNELS_HEADING = "Channels"
"""On the card of a model that has no chrominance filters, it is "gray"."""
_CLIP_TOLERANCE = 2e-3
_MAX_RESIDUAL_SIGMAS = 8


class Stage(NamedTuple):
    estimate: Array
    smoothing: Array
    """The directional smoothing strength: the tensor (xx, xy, yy), (3, H, W)."""


class AdaptiveField:
    """The denoiser for one `noise`, in working units. Input samples were clipped at `limits`."""

    def __init__(self, model: ModelFile, noise: PlaneNoise, limits: tuple[float, float]) -> None:
        if noise.channels > 1 and model.card.get(CHANNELS_HEADING) == "gray":
            raise InvalidInputError(
                "The model denoises only gray images, but this image is in color. "
                "Use the bundled model, or one that was trained on color images."
            )
        self._model, self._noise, self._limits = model, noise, limits
        self._unit, self._descriptor = describe_noise(noise)
        # Next to a star 10⁶ times the noise level, even a near-zero weight causes a large error.
        self._max_residual = (
            _MAX_RESIDUAL_SIGMAS * max(self._unit, noise.sigma) * max(1, *noise.factors)
        )

    @property
    def receptive_radius(self) -> int:
        """The distance in pixels beyond which input changes the result by under one 8-bit level."""
        return 48 if self._model.card.get("Size") == "best" else 32

    @property
    def stage_count(self) -> int:
        return load_network(self._model, "stages").output_count // 2

    def compute_estimate(self, noisy: Array, augmentation: int = 0) -> Array:
        """Return the last stage's estimate. `augmentation` selects a rotation, flip and shift."""

        def predict_residual(augmented: Array) -> list[Array]:
            inputs = self._build_inputs(augmented)
            (estimate,) = load_result_network(self._model, "result")(**inputs)
            return [self._compute_residual(inputs["noisy"], estimate, len(noisy))]

        (result,) = apply_augmented(predict_residual, noisy, SIZE_MULTIPLE, augmentation)
        result += noisy
        return result

    def iterate_stages(self, noisy: Array) -> Iterator[Stage]:
        height, width = noisy.shape[1:]
        inputs = self._build_inputs(pad_to_multiple(SIZE_MULTIPLE, noisy))
        outputs = load_network(self._model, "stages")(**inputs)
        # The result must not depend on whether the stages are shown.
        if (network := load_result_network(self._model, "result")).graph != "result":
            (outputs[-2],) = network(**inputs)
        for estimate, smoothing in zip(outputs[::2], outputs[1::2], strict=True):
            residual = self._compute_residual(inputs["noisy"], estimate, len(noisy))
            upsampled = np.array([cv2.resize(part, estimate.shape[:0:-1]) for part in smoothing])
            yield Stage(noisy + residual[:, :height, :width], upsampled[:, :height, :width])

    def _build_inputs(self, noisy: Array) -> dict[str, Array]:
        noisy = np.ascontiguousarray(noisy)
        scaled = np.empty((3, *noisy.shape[1:]), np.float32)
        scaled[len(noisy) :] = 0
        np.multiply(noisy, 1 / self._unit, out=scaled[: len(noisy)])
        context = compute_context_maps(noisy[0], self._compute_clipping_map(noisy), self._noise)
        return {"noisy": scaled, "context": context, "descriptor": self._descriptor}

    def _compute_clipping_map(self, noisy: Array) -> Array:
        """Return the map for `compute_context_maps`, with its rows already averaged."""
        channel_count, height, width = noisy.shape
        clipped = np.zeros((height // CONTEXT_STEP, width * channel_count), np.int8)
        signed_limits = [
            pair for pair in zip((-1, 1), self._limits, strict=True) if np.isfinite(pair[1])
        ]
        if signed_limits:
            samples = convert_from_opponent(noisy).reshape(len(clipped), CONTEXT_STEP, -1)
            for sign, limit in signed_limits:
                is_clipped = samples >= limit - _CLIP_TOLERANCE
                is_clipped &= samples <= limit + _CLIP_TOLERANCE
                clipped += sign * is_clipped.view(np.int8).sum(axis=1, dtype=np.int8)
        return clipped.reshape(-1, width, channel_count) * np.float32(1 / CONTEXT_STEP)

    def _compute_residual(self, scaled: Array, estimate: Array, channels: int) -> Array:
        """Return the change in working units, overwriting `estimate`."""
        residual: Array = estimate[:channels]
        residual -= scaled[:channels]
        residual *= self._unit
        return np.clip(residual, -self._max_residual, self._max_residual, out=residual)
