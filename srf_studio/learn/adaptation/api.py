"""`adapt_model`, and the generator behind it. This module loads without torch.

Random tiles are sampled from all images, and a quarter are held out (`tiles`). Each channel's noise
is fitted as stationary and Gaussian (`spectrum`). The network is fine-tuned on that noise, with
static frames as each other's targets (`task`), and is kept only if it significantly lowers the
error on the held-out tiles (`validation`).
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import mode
from typing import NamedTuple, cast

import numpy as np
from pydantic import Field

from srf_studio.core.arrays import Array
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.parameters import Parameters
from srf_studio.core.picture import ImageLike, Picture
from srf_studio.core.threads import exhaust_generator
from srf_studio.fields.model_file import ADAPTATION_HEADING, ModelFile, load_model
from srf_studio.learn.adaptation.spectrum import PATCH_SIZE
from srf_studio.learn.adaptation.tiles import NoisyTile, collect_tiles
from srf_studio.learn.adaptation.validation import (
    denoise_tile,
    estimate_block_risks,
    measure_risk_reduction,
)
from srf_studio.learn.training import TrainingUpdate, get_adaptation_unavailable_reason
from srf_studio.pipeline.axes import wrap_image

_LEARNING_RATE = 0.3
_WARM_UP_STEPS = 8
_PHASE_ENDS = (0.4, 1.0)  # After the first phase, the user's denoised images become scenes.
_MAX_DENOISED_TILE_COUNT, _MAX_VALIDATION_TILE_COUNT = 24, 16
_PROGRESS_TICKS = 1000
_TRAINING_STAGE = "Adapting"


class AdaptationSettings(Parameters):
    max_seconds: float = Field(default=60.0, gt=0)
    max_steps: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0)


class AdaptationResult(NamedTuple):
    model: ModelFile
    message: str


def adapt_model(
    noisy_images: ImageLike | Iterable[ImageLike],
    max_seconds: float = 60,
    *,
    max_steps: int | None = None,
    axes: str | None = None,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
) -> ModelFile:
    """Fine-tune the bundled denoiser on noisy images, without clean ones.

    Parameters
    ----------
    noisy_images : Picture, ndarray, or an iterable of them
        Images or stacks from one camera and setting, of at least 128 × 64 pixels. An array of shape
        (N, H, W) or (N, H, W, C) is a series of images. They are not modified.
    max_seconds : float, default 60
        The time limit for training and validation.
    max_steps : int, optional
        A limit on the optimization steps, which also makes the result reproducible. The time limit
        still applies.
    axes : str, optional
        The axes of each array, as in `denoise`.
    seed : int, default 0
        The seed of all random choices.
    progress : callable, optional
        `progress(completed_count, total_count)` is called after each optimization step.

    Returns
    -------
    ModelFile
        A model for `denoise(model=...)`, with a method `save(path)`. It is the bundled model unless
        the adapted one is better on held-out tiles; then its `is_adapted` is True.

    Raises
    ------
    InvalidInputError
        If an argument is invalid, or PyTorch is not installed.

    Examples
    --------
    >>> model = adapt_model(frames, max_seconds=120)
    >>> denoise(frames[0], model=model)
    """
    settings = AdaptationSettings(max_seconds=max_seconds, max_steps=max_steps, seed=seed)

    def report_update(update: TrainingUpdate) -> None:
        if progress and update.stage == _TRAINING_STAGE:
            progress(update.completed_count, update.total_count)

    return exhaust_generator(
        run_adaptation(_wrap_images(noisy_images, axes), settings), report_update
    ).model


def run_adaptation(
    pictures: Iterable[Picture], settings: AdaptationSettings
) -> Generator[TrainingUpdate, None, AdaptationResult]:
    """Adapt the bundled denoiser to `pictures`, yielding progress. Stop iterating to cancel."""
    if reason := get_adaptation_unavailable_reason():
        raise InvalidInputError(reason)
    training, validation, image_count = yield from collect_tiles(
        pictures, np.random.default_rng(settings.seed)
    )
    contents = [tile.solver.model_content for tile in (*training, *validation)] or ["color"]
    # Only the color model can denoise every tile.
    bundled = load_model(
        None, "adaptive", content="color" if "color" in contents else mode(contents)
    )
    if not (training and validation):
        return AdaptationResult(bundled, "The images have no measurable noise.")
    validation = validation[:_MAX_VALIDATION_TILE_COUNT]
    # A quantized graph has its own copy of the weights, which training would not update.
    initial = replace(
        bundled,
        arrays={name: value for name, value in bundled.arrays.items() if "quantized" not in name},
    )
    start_time = time.monotonic()
    risks_before = yield from _estimate_risks(validation, initial)
    # The adapted model's validation will take as long.
    end_time = start_time + settings.max_seconds - (time.monotonic() - start_time)
    adapted, step_count = yield from _fine_tune_model(initial, training, settings, end_time)
    if step_count == 0:
        return AdaptationResult(bundled, "The time limit was reached before training began.")
    risks_after = yield from _estimate_risks(validation, adapted)
    reduction = measure_risk_reduction(risks_before, risks_after)
    if reduction is None:
        message = "Adaptation was no better than the bundled model on held-out tiles."
        return AdaptationResult(bundled, message)
    message = (
        f"On held-out tiles, the estimated error fell by {reduction:.0%} of the noise variance."
    )
    recipe = (
        f"{step_count} self-supervised steps on {image_count} noisy image{'s' * (image_count > 1)}."
    )
    card = {name: text for name, text in adapted.card.items() if name != "Figures"}
    return AdaptationResult(
        replace(adapted, card=card | {ADAPTATION_HEADING: f"{recipe} {message}"}), message
    )


def _wrap_images(images: ImageLike | Iterable[ImageLike], axes: str | None) -> Iterator[Picture]:
    if isinstance(images, np.ndarray) and axes is None:
        # No image has as many channels as the minimum width.
        is_series = images.ndim > 3 or (images.ndim == 3 and images.shape[2] >= PATCH_SIZE)
    else:
        is_series = isinstance(images, Iterable) and not isinstance(images, str | np.ndarray)
    if is_series:
        for image in cast(Iterable[ImageLike], images):
            yield from _wrap_images(image, axes)
    else:
        yield wrap_image(cast(ImageLike, images), axes)[0]


def _estimate_risks(
    tiles: Sequence[NoisyTile], model: ModelFile
) -> Generator[TrainingUpdate, None, list[Array]]:
    risks = []
    for index, tile in enumerate(tiles):
        risks.append(estimate_block_risks(tile, model, index))
        yield TrainingUpdate(index + 1, len(tiles), "Validating")
    return risks


def _fine_tune_model(
    model: ModelFile, tiles: Sequence[NoisyTile], settings: AdaptationSettings, end_time: float
) -> Generator[TrainingUpdate, None, tuple[ModelFile, int]]:
    """Return the fine-tuned `model` and the step count. `end_time` is a `time.monotonic` value."""
    from srf_studio.learn.adaptation.task import create_task
    from srf_studio.learn.networks.denoising_task import load_denoising_field
    from srf_studio.learn.networks.export import export_weights, extract_weights
    from srf_studio.learn.networks.trainer import Trainer

    network = load_denoising_field(extract_weights(model))
    start_time, step_count = time.monotonic(), 0

    def get_completed_fraction() -> float:
        if (now := time.monotonic()) >= end_time:
            return 1
        if settings.max_steps:
            return step_count / settings.max_steps
        return (now - start_time) / (end_time - start_time)

    for phase, phase_end in enumerate(_PHASE_ENDS):
        if get_completed_fraction() >= 1:
            break
        denoised_tiles = [
            denoise_tile(tile, model) for tile in tiles[: phase * _MAX_DENOISED_TILE_COUNT]
        ]
        trainer = Trainer(create_task(network, tiles, denoised_tiles), [settings.seed, phase])
        first_step = step_count
        while (fraction := get_completed_fraction()) < phase_end:
            step_count += 1
            warm_up = min((step_count - first_step) / _WARM_UP_STEPS, 1)
            trainer.run_step(
                _LEARNING_RATE * (1 - fraction) * warm_up,
                late=fraction > 0.7,
                freeze_batch_norm=True,
            )
            yield TrainingUpdate(
                int(fraction * _PROGRESS_TICKS) + 1, _PROGRESS_TICKS, _TRAINING_STAGE
            )
        # The graphs refer to the weights by name, so they need no export.
        card = model.card | {ADAPTATION_HEADING: ""}
        model = ModelFile(model.kind, card, model.arrays | export_weights(network))
    return model, step_count
